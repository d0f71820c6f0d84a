"""A note's text as values, and values as text. Nothing here reads or writes a file."""
