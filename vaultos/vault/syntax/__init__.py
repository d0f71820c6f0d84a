"""Parsing and changing the text of notes. Nothing here reads or writes a file."""
