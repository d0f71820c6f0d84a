"""Profiles: each is one agent, with its own SOUL.md, scope, models and memory."""
