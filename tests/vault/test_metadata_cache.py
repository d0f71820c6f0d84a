import os
import stat
import threading
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vaultos.config import Config
from vaultos.errors import Unreadable
from vaultos.vault import dataview, edits, hiding, lint, mount, paths
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.graph import Graph
from vaultos.vault.info import note_info
from vaultos.vault.metadata import cache, parts, shards
from vaultos.vault.scope import Scope
from vaultos.vault.syntax import blocks
from vaultos.vault.syntax.resolve import names_tried
from vaultos.vault.vault import Vault

RICH = """\
---
tags: [tea]
aliases: [Thé]
big: 123456789012345678901234567890
whole: 1.0
nested: {a: [1, null, true, "x\\ny"]}
up: "[[B]]"
---
# Head
mood:: 3 ^id

- one [[B#Part|shown]] #inline
  - [x] two [p:: 1] 📅 2027-01-04
"""
PIECES = (
    *("[[", "]]", "[", "](", ")", "(", "<", ">", "[[a]]", "[x](b%20c.md)", "a", "../", "/", "#"),
    *("|", "\\", "`", "$", "!", " ", "\n", "\n\n", "```\n", '---\nk: "[[\\x64]]"\n---\n'),
)
EVERY_PART = (
    *("properties", "properties_error", "aliases", "tags", "property_tags"),
    *("links", "headings", "items", "tasks", "fields"),
)


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    """A file settles at once, so the tests call `tick` before they change one."""
    monkeypatch.setattr(paths, "SETTLE_NS", -(10**8))


@pytest.fixture
def opened(make_vault, config):
    def make(files):
        vault = make_vault(files)
        mount.track_folder(vault.root, config)
        return vault

    return make


@pytest.fixture
def parsed(monkeypatch):
    """The paths of the notes that are parsed."""
    found, parse = [], blocks.parse
    monkeypatch.setattr(blocks, "parse", lambda *given: found.append(given[2]) or parse(*given))
    return found


def tick():
    time.sleep(0.012)  # longer than a tick of the clock that the kernel stamps files with


def everything(vault):
    graph = Graph(vault)
    found = filter(None, map(graph.metadata, graph.files))
    return {each.path: repr([getattr(each, name) for name in EVERY_PART]) for each in found}


def tags(vault, path="A.md"):
    return Graph(vault).metadata(path).tags


def folder_of(vault):
    return Config().index_folder(vault.root) / cache.FOLDER


def stored(vault):
    return b"".join(file.read_bytes() for file in folder_of(vault).iterdir())


def test_a_note_is_parsed_once_and_reads_the_same_from_the_cache(make_vault, config, parsed):
    vault = make_vault({"A.md": RICH, "B.md": "[[A]]", "Cafe\u0301.md": "\ufeff#a\r\n- b\r\n"})
    fresh = everything(vault)
    assert not (config.home / "cache").exists()  # a Vault that no Config has opened keeps nothing
    mount.track_folder(vault.root, config)
    parsed.clear()
    assert lint.lint(vault) == lint.lint(vault)
    assert everything(vault) == fresh
    assert note_info(vault, "A").backlinks == ["B.md"]
    assert sorted(parsed) == ["A.md", "B.md", "B.md", "B.md", "Café.md"]  # B: its broken anchor


def test_tasks_and_fields_parse_only_the_notes_that_may_have_some(opened, parsed):
    notes = {"Cites.md": "- as [1] and [[a]] say", "Task.md": "> 1) [ ] tea"}
    graph = Graph(opened(notes | {"Field.md": "a:: 1", "Dated.md": "- tea 📅 2027-01-04"}))
    assert [path for path in sorted(graph.files) if graph.metadata(path).tasks] == ["Task.md"]
    with_fields = [path for path in sorted(graph.files) if graph.metadata(path).fields]
    assert with_fields == ["Dated.md", "Field.md"]
    assert sorted(parsed) == ["Dated.md", "Field.md", "Task.md"]


def test_a_move_opens_only_the_notes_that_name_the_file(opened, parsed):
    vault = opened({"Tea.md": "", "A.md": "[[tea]]", "B.md": "Tea is [[A]]"})
    everything(vault)
    parsed.clear()
    assert [change.path for change in move(vault, "Tea", "Chai").changes] == ["Chai.md", "A.md"]
    assert "B.md" not in parsed


def test_an_edit_that_keeps_size_and_mtime_is_seen(opened):
    vault = opened({"A.md": "#old"})
    file = vault.root / "A.md"
    before = file.stat()
    assert tags(vault) == ["old"]
    tick()
    file.write_text("#new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tags(vault) == ["new"]


def test_a_link_that_is_turned_to_a_twin_file_is_seen(opened):
    vault = opened({".one/A.md": "#one", ".two/A.md": "#two"})
    for name in ("one", "two"):
        os.utime(vault.root / f".{name}/A.md", (1, 1))
    for name in ("one", "two", "one"):
        (vault.root / "A.md").unlink(missing_ok=True)
        (vault.root / "A.md").symlink_to(f".{name}/A.md")
        assert tags(vault) == [name]


def test_a_file_just_written_is_not_kept(opened, monkeypatch):
    monkeypatch.setattr(paths, "SETTLE_NS", 60 * 10**9)
    vault = opened({"A.md": "#recent"})
    os.utime(vault.root / "A.md", (1, 1))
    assert tags(vault) == ["recent"]
    assert not folder_of(vault).exists() or not stored(vault)


def test_a_note_made_private_after_the_listing_is_not_read(opened):
    vault = opened({"A.md": "#open"})
    graph = Graph(vault.scoped(Scope("personal")))
    tick()
    (vault.root / "A.md").write_text("---\nprivate: true\n---\n#hidden")
    metadata = graph.metadata("A.md")
    assert metadata is None or metadata.tags == []


def test_a_deleted_or_edited_note_is_forgotten(opened):
    vault = opened({"A.md": "- quince", "B.md": "- medlar", "C.md": ""})
    everything(vault)
    assert b"quince" in stored(vault)
    tick()
    (vault.root / "A.md").unlink()
    (vault.root / "B.md").write_text("")
    Graph(vault.scoped(Scope("personal", read=("C",))))
    assert not any(word in stored(vault) for word in (b"quince", b"A.md", b"medlar"))


def test_any_damaged_byte_is_noticed_and_mended(opened):
    vault = opened({"A.md": "---\na: 1\n---\n- [ ] b #c"})
    right = everything(vault)
    (file,) = folder_of(vault).iterdir()
    whole = file.read_bytes()
    for at in range(0, len(whole), 41):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert everything(vault) == right
    file.write_bytes(b"")
    everything(vault)
    assert file.read_bytes() == whole


def test_what_another_version_wrote_is_not_used(opened, monkeypatch):
    vault = opened({"A.md": "#right"})
    with monkeypatch.context() as other:
        other.setattr(cache, "_code_version", lambda: "other")
        other.setattr(parts.TAGS, "make", lambda source: ["wrong"])
        assert tags(vault) == ["wrong"]
    assert tags(vault) == ["right"]


def test_the_version_covers_the_code_of_every_part():
    package = Path(lint.__file__).parent
    covered = {str(file) for pattern in cache.PARSERS for file in package.glob(pattern)}
    definers = (file for file in package.parent.rglob("*.py") if " Part(" in file.read_text())
    assert set(map(str, definers)) <= covered
    assert hiding.__file__ in covered


@pytest.mark.parametrize("fault", ["a file in its place", "a full disk"])
def test_a_cache_that_cannot_be_written_changes_no_answer(opened, monkeypatch, fault):
    def refuse(*given):
        raise OSError(28, "No space left on device")

    vault = opened({"A.md": "#a [[B]]", "B.md": ""})
    if fault == "a full disk":
        monkeypatch.setattr(shards, "_replace", refuse)
    else:
        folder_of(vault).write_text("")
    assert (tags(vault), note_info(vault, "B").backlinks) == (["a"], ["A.md"])


def test_only_its_owner_can_read_the_cache(opened):
    vault = opened({"A.md": "#a"})
    tags(vault)
    files = [folder_of(vault), *folder_of(vault).iterdir()]
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o700, 0o600]


def test_no_secret_is_kept_nor_words_that_the_index_leaves_out(opened, monkeypatch):
    monkeypatch.setenv("VAULTOS_TOKEN", secret := "zq81-Kx77-pw03-Lm55")
    vault = opened(
        {
            "Keys.md": f"---\nkey: {secret}\n---\n- [ ] [[{secret}]] [k:: {secret}]",
            "Archive/Diary.md": "---\nprivate: true\nwho: quince\n---\n# quince\n![[quince.png]]",
            "Agent/Profiles/personal/Runs/Run.md": "- medlar\n\nfruit:: medlar",
            "Open.md": "- damson",
            ".obsidian/app.json": '{"userIgnoreFilters": ["Archive/"]}',
        }
    )
    first = everything(vault)
    lint.lint(vault)
    assert everything(vault) == first
    assert all(word in str(first) for word in (secret, "quince", "medlar"))
    assert not any(word.encode() in stored(vault).lower() for word in ("zq81", "quince", "medlar"))
    assert b"damson" in stored(vault)


def test_a_secret_that_is_set_after_its_note_was_cached_reaches_no_profile(opened, monkeypatch):
    secret = "zq81-Kx77-pw03-Lm55"
    vault = opened({"Keys.md": f"---\nkey: {secret}\n---\nold:: {secret}"})
    query = "TABLE upper(key), upper(old)"
    assert "ZQ81" in str(dataview.run_query(vault, query)) and b"zq81" in stored(vault)
    monkeypatch.setenv("VAULTOS_TOKEN", secret)
    mount.track_folder(vault.root, Config())  # as each turn does
    assert "ZQ81" not in str(dataview.run_query(vault.scoped(Scope("personal")), query))


def test_a_draft_sees_its_own_edits_and_leaves_none_in_the_cache(opened):
    vault = opened({"A.md": "#old [[B]]", "B.md": ""})
    before = asdict(note_info(vault, "A"))
    draft = Draft(vault.root)
    draft.apply(edits.rewrite(draft, "A.md", "#new [[B]]", b"#old [[B]]"))
    draft.apply(move(draft, "B", "Drafted"))
    assert (tags(draft), note_info(draft, "Drafted").backlinks) == (["new"], ["A.md"])
    assert b"rafted" not in stored(vault)
    assert asdict(note_info(vault, "A")) == before


def test_a_query_of_a_few_notes_does_not_wait_for_the_whole_vault(opened, monkeypatch, parsed):
    monkeypatch.setattr(cache, "FEW_NOTES", 3)
    vault = opened({f"{name}.md": "#a" for name in "ABCDEFGH"})
    assert (tags(vault), parsed) == (["a"], ["A.md"])
    assert (tags(vault), parsed) == (["a"], ["A.md"])
    everything(vault)
    everything(vault)
    assert sorted(parsed) == [f"{name}.md" for name in "ABCDEFGH"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_a_notes_link_names_omit_none_of_its_links(text):
    source = parts.Source("In/A.md", text.encode())
    named = parts.LINK_NAMES.make(source).split("/")
    for link in source.note.links:
        assert set(names_tried(link.target, "In/A.md")) <= set(named)


def test_filling_the_cache_does_not_count_against_a_querys_time(opened, monkeypatch):
    def slow_properties(source):
        clock.now += 100
        return source.note.properties

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, time_ns=time.time_ns)
    monkeypatch.setattr(cache, "time", clock)
    monkeypatch.setattr(cache, "_filling", threading.local())
    monkeypatch.setattr(cache, "FEW_NOTES", 0)
    monkeypatch.setattr(parts.PROPERTIES, "make", slow_properties)
    vault = opened({f"{name}.md": "---\nn: 1\n---\n" for name in "ABC"})
    assert dataview.run_query(vault, "LIST WHERE n = 1").total == 3
    assert clock.now >= 300


def test_a_note_with_too_many_blocks_is_named_and_the_rest_are_answered(opened, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 10)
    vault = opened({"A.md": "[[C]]\n" + "- a\n" * 50, "B.md": "[[C]]", "C.md": ""})
    for _ in range(2):
        assert note_info(vault, "C").backlinks == ["B.md"]
        assert [each.path for each in lint.lint(vault, ["unreadable"])] == ["A.md"]
        with pytest.raises(Unreadable, match="more than 10 blocks"):
            note_info(vault, "A")


def test_threads_that_share_one_file_of_the_cache_get_right_answers(opened, monkeypatch):
    monkeypatch.setattr(shards, "COUNT", 1)
    vault = opened({f"{n}.md": "#t0" for n in range(4)})
    wrong = []

    def edit_and_ask(path):
        for turn in range(1, 8):
            (vault.root / path).write_text(f"#t{turn}" + " " * turn)
            if (found := tags(Vault(vault.root), path)) != [f"t{turn}"]:
                wrong.append(found)
        wrong.append("done")

    threads = [threading.Thread(target=edit_and_ask, args=(f"{n}.md",)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == ["done"] * 4
