"""Making the index: notes become passages, kept in a catalog and in keyword indexes."""
