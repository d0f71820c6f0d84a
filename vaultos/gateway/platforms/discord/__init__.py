"""The Discord gateway, built on discord.py."""
