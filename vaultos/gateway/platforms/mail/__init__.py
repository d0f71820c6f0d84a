"""The mail gateway: IMAP in, SMTP out."""
