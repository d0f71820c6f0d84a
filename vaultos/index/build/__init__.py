"""Building the index: files are split into passages, and stored in SQLite and in tantivy."""
