"""The Telegram gateway. It uses the Bot API by long polling, so no port is opened."""
