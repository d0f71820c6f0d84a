import asyncio
import json

import pytest

from tests.gateway.contract import Platform
from tests.gateway.platforms.mail.letters import (
    AGENT,
    AUTHSERV,
    OWNER,
    STRANGER,
    answer,
    letter,
    words_of,
)


class MailPlatform(Platform):
    owner, stranger, limit = OWNER, STRANGER, None

    def __init__(self, provider):
        self.provider, self._latest = provider, None
        self.values = {
            "kind": "mail",
            "address": AGENT,
            "user": provider.user,
            "imap_host": "127.0.0.1",
            "imap_port": provider.imap.port,
            "smtp_host": "127.0.0.1",
            "smtp_port": provider.tls_port,
            "ca_file": str(provider.imap.ca_file),
            "authserv_id": AUTHSERV,
            "poll_seconds": 0.2,
        }

    def settings(self):
        return "\n".join(f"{key} = {json.dumps(value)}" for key, value in self.values.items())

    async def post(self, mail, really_from=None):
        self._latest = mail
        await asyncio.to_thread(self.provider.post, mail, really_from)
        return mail

    async def say(self, person, text):
        """Even a stranger answers in the owner's thread."""
        earlier = self.provider.to(OWNER)
        await self.post(answer(earlier[-1], text, person) if earlier else letter(text, person))

    async def reply(self, words, text):
        parent = next(mail for mail in reversed(self.provider.to(OWNER)) if words in words_of(mail))
        await self.post(answer(parent, text, OWNER))

    async def redeliver(self):
        await self.post(self._latest)

    async def received_files(self):
        parts = (part for mail in self.provider.to(OWNER) for part in mail.iter_attachments())
        return [(part.get_filename(), part.get_content()) for part in parts]

    async def received(self, person):
        return [words_of(mail) for mail in self.provider.to(person)]


@pytest.fixture(scope="session")
def imap():
    from tests.gateway.platforms.mail.servers import dovecot

    with dovecot() as server:
        yield server


@pytest.fixture
def provider(imap, monkeypatch):
    from tests.gateway.platforms.mail.servers import PASSWORD, Provider

    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    with Provider(imap) as provider:
        yield provider


@pytest.fixture
def platform(provider):
    return MailPlatform(provider)
