"""The agent's memory: saving facts, recalling them, and withholding what was forgotten."""
