"""The adapter of each chat platform."""
