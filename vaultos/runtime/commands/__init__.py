"""Slash commands, shared by every door. `table.py` lists them."""
