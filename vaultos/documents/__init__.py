"""Reads the text of PDFs, Office files, books, mail, calendars and pictures: see `reader`."""
