"""Importing another agent's home folder into a vault. `hermes` is the entry point."""
