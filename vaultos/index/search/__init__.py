"""Answering a query: filter, score by keywords and by vectors, rank, and build the hits."""
