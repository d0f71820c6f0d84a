"""One adapter for each chat platform, and the helpers that several of them share."""
