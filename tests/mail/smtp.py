"""An SMTP server on loopback, for tests of `send_mail`."""

import asyncio
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from tests.gateway.daemons import free_port


class PostOffice:
    """It takes mail for everyone but nobody@, and answers each with `reply`."""

    def __init__(self):
        self.port, self.sent, self.reply = free_port(), [], "250 OK"
        self.is_silent = False  # it takes a mail, and never says so

    def table(self, name="mail.shop", extra=""):
        return (
            f'[{name}]\naddress = "maren@example.org"\nname = "Maren Ødegård"\n'
            f'smtp_host = "127.0.0.1"\nsmtp_port = {self.port}\nsmtp_security = "none"\n{extra}\n'
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such person"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not self.reply.startswith(("4", "5")):
            mail = message_from_bytes(envelope.content, policy=policy.SMTP)
            self.sent.append((envelope.rcpt_tos, mail))
        if self.is_silent:
            await asyncio.Future()
        if not self.reply:
            server.transport.abort()
        return self.reply


@pytest.fixture
def post(monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "k7Qp-x2Lm-9Zr4")
    office = PostOffice()
    server = Controller(office, "127.0.0.1", office.port, server_hostname="post", ready_timeout=60)
    server.start()
    yield office
    server.stop()
