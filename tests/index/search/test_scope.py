import errno
from pathlib import Path

import pytest

from tests.index.helpers import found, hits, write
from vaultos.agent.messages import AssistantMessage, Context, Text, UserMessage
from vaultos.agent.transcript.markup import render
from vaultos.errors import NotFound
from vaultos.index.types import SearchRequest
from vaultos.vault.scope import Scope

CEO = Scope("ceo", deny=("Journal",))
NOTES = {
    "Open.md": "plum tart",
    "Journal/Diary.md": "plum secret-diary, and [[Open|the affair]]",
    "Private.md": "---\nprivate: true\n---\nplum secret-private",
    "Broken.md": "---\nprivate: [\n---\nplum secret-broken",
    "Agent/Settings.md": "plum",
    "Agent/Profiles/ceo/SOUL.md": "---\ndeny: [Journal]\n---\nplum",
    "Agent/Profiles/ceo/Memory/Ours.md": "plum",
    "Agent/Profiles/ceo/Runs/Run.md": "plum",
    "Agent/Profiles/ceo/Sessions/2027-01/Talk.md": "## You\nplum secret-talk",
    "Agent/Profiles/personal/Memory/Theirs.md": "plum",
    "Agent/Profiles/personal/Sessions/2027-01/Chat.md": "## You\nplum secret-chat",
    ".trash/Old.md": "plum",
}


def test_each_reader_finds_only_its_own(indexed, endpoint):
    endpoint.configure(more="local = true")
    _, index = indexed(NOTES, vectors=True)
    for mode in ("keyword", "semantic", "hybrid"):
        everything = {"Open", "Diary", "Private", "Broken", "Ours", "Theirs"}
        assert set(found(index, "plum", mode)) == everything
        assert set(found(index, "plum", mode, scope=CEO)) == {"Open", "Ours"}
        assert set(found(index, "plum", mode, transcripts=True)) == {"Talk", "Chat"}
        assert found(index, "plum", mode, transcripts=True, scope=CEO) == ["Talk"]
    assert [hit.title for hit in index.related("Open", scope=CEO).hits] == ["Ours"]
    with pytest.raises(NotFound):
        index.related("Diary", scope=CEO)


def test_hidden_notes_lend_no_link_text_and_no_spelling(indexed):
    vault, index = indexed(NOTES | {"Later.md": "[[Open|pudding]]", "Note.md": "my diary"})
    assert "Open" in found(index, "affair")
    assert found(index, "affair", scope=CEO) == []
    assert "Note" in found(index, "diarx")
    assert found(index, "diarx", scope=CEO) == []
    assert "Open" in found(index, "pudding", scope=CEO)
    write(vault, "Later.md", "---\nprivate: true\n---\n[[Open|pudding]]")
    assert found(index, "pudding", scope=CEO) == []


def test_hits_are_checked_against_the_files_as_they_are_now(indexed):
    vault, index = indexed({f"{name}.md": "plum old" for name in ("Edited", "Hidden", "Gone")})
    write(vault, "Edited.md", "plum new")
    write(vault, "Hidden.md", "---\nprivate: true\n---\nplum old")
    (vault.root / "Gone.md").unlink()
    assert [hit.text for hit in hits(index, "plum", scope=CEO)] == ["plum new"]


def test_a_profile_gets_no_unreadable_note_and_no_file_names(indexed, monkeypatch):
    vault, index = indexed(NOTES)
    (vault.root / "Journal/Latin.md").write_bytes(b"caf\xe9")
    index.refresh()
    read = Path.read_bytes

    def failing(file):
        if file.name == "Open.md":
            raise OSError(errno.EIO, "Input/output error")
        return read(file)

    monkeypatch.setattr(Path, "read_bytes", failing)
    results = index.search(SearchRequest("tart", mode="keyword", scope=CEO))
    assert (results.hits, results.warnings) == ([], [])


def test_a_symlink_is_no_way_around(make_vault, open_index, endpoint, tmp_path):
    vault = make_vault(NOTES)
    (tmp_path / "Outside.md").write_text("plum secret-outside")
    (vault.root / "Door.md").symlink_to(vault.root / "Journal/Diary.md")
    (vault.root / "Window.md").symlink_to(tmp_path / "Outside.md")
    index = open_index(vault)
    index.update()
    assert set(found(index, "plum", scope=CEO)) == {"Open", "Ours"}
    assert "secret" not in "".join(endpoint.texts)


def test_a_remote_embedder_is_sent_nothing_private_or_denied(indexed, endpoint):
    vault, index = indexed(NOTES | {"Soon.md": "plum secret-soon"})
    write(vault, "Soon.md", "---\nprivate: true\n---\nplum secret-soon")
    index.embed_pending(100)
    status = index.update()
    assert "tart" in "".join(endpoint.texts)
    assert "secret" not in "".join(endpoint.texts)
    assert status.pending == 0
    assert set(status.skipped) == {"Journal/Diary.md", "Private.md", "Broken.md", "Soon.md"}
    assert found(index, "diary", "hybrid")[0] == "Diary"


def test_a_remote_embedder_is_sent_no_conflict_copy_of_a_private_note(indexed, endpoint):
    mark = ".sync-conflict-20260101-101010-ABC.md"
    _, index = indexed(NOTES | {f"Private{mark}": "plum secret-copy", f"Open{mark}": "plum flan"})
    index.embed_pending(100)
    assert "flan" in "".join(endpoint.texts) and "secret" not in "".join(endpoint.texts)
    assert index.update().pending == 0


def test_a_memory_is_not_found_by_the_name_of_its_source(indexed):
    text = '---\nsource: "[[Which vehicle]]"\n---\nAda plays the oboe.'
    _, index = indexed({"Agent/Profiles/ceo/Memory/Fact.md": text, "Clip.md": text})
    assert set(found(index, "oboe")) == {"Fact", "Clip"}
    assert found(index, "vehicle") == ["Clip"]


def test_a_transcript_gives_only_what_was_said(indexed):
    recalled = Context(kind="recall", label="Diary", text="a quince secret")
    entries = [
        UserMessage("Is <b> a medlar?", context=(recalled,)),
        AssistantMessage((Text("It is a pear."),), model="lab/damson"),
    ]
    text = "".join(render(entry, entries[:at]) for at, entry in enumerate(entries))
    assert "quince" in text and "damson" in text
    _, index = indexed({"Agent/Profiles/ceo/Sessions/2027-01/Talk.md": text})
    assert [hit.text for hit in hits(index, "medlar", transcripts=True)] == ["Is <b> a medlar?"]
    assert [hit.heading for hit in hits(index, "pear", transcripts=True)] == ["agent"]
    assert found(index, "quince damson diary", transcripts=True) == []


def test_operators_that_read_the_files_keep_to_the_scope(indexed):
    talk = "Agent/Profiles/ceo/Sessions/2027-01/Talk.md"
    notes = {"Journal/Tagged.md": "#tart", talk: "## You\nplum\n\n> [!note]- recall\n> quoted"}
    vault, index = indexed(NOTES | notes)
    for query in ("/secret-/", "line:(plum secret)", "match-case:secret"):
        assert set(found(index, query)) == {"Diary", "Private", "Broken"}
        assert found(index, query, scope=CEO) == []
    assert found(index, "/pl.m/", transcripts=True, scope=CEO) == ["Talk"]
    assert found(index, "/quoted/", transcripts=True, scope=CEO) == []
    assert found(index, "#tart", scope=CEO) == ["Open"]  # a plain word: the tag is hidden
    write(vault, "Open.md", "---\nprivate: true\n---\nplum secret-new")
    assert found(index, "/secret-/", scope=CEO) == []
