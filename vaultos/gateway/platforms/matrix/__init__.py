"""The Matrix gateway."""
