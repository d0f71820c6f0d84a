"""Obsidian's conventions: its settings, its templates and its date formats."""
