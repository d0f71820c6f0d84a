"""`vaultos chat`, the interactive conversation."""
