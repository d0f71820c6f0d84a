"""Plugins: Python code on the device that adds tools, hooks, commands and providers."""
