"""Transcripts: conversations stored as notes. `markup` is the format, and `store` the files."""
