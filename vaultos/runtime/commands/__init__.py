"""Slash commands, shared by every door. A door calls `table.run_command`."""
