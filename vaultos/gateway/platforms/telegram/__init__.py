"""Telegram, through its Bot API and by long polling, so no port is opened."""
