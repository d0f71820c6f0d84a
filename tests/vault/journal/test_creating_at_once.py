import os
from datetime import datetime

from vaultos.agent.transcript.store import Transcripts
from vaultos.vault.journal.files import remove_leftovers


def test_two_conversations_that_begin_at_once_get_a_transcript_each(make_vault, monkeypatch):
    vault, link, first = make_vault({"Note.md": ""}), os.link, []
    transcripts, now = Transcripts(vault, "personal", "desk"), datetime(2027, 1, 4)

    def overtaken(source, target):
        monkeypatch.setattr(os, "link", link)
        first.append(transcripts.create("Hi", now, {}).path)
        remove_leftovers(vault, first[0])  # as its turn does
        link(source, target)

    monkeypatch.setattr(os, "link", overtaken)
    second = transcripts.create("Hi", now, {}).path
    assert sorted(transcripts.paths()) == sorted({first[0], second}) and second != first[0]
