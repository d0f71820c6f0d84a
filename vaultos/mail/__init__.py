"""Sending mail: the SMTP transport, which the mail gateway shares, and the `send_mail` tool."""
