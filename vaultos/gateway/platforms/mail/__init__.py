"""The mail gateway, which reads by IMAP and sends by SMTP."""
