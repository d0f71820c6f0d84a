"""A file that only hidden notes use is hidden with them."""

import json

import pytest

from tests.index.conftest import endpoint, indexed, open_index
from tests.tools.desk import pdf
from vaultos.index.types import SearchRequest
from vaultos.testing.model_server import Reply
from vaultos.tools.shell.backends import Workspace
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

__all__ = ["endpoint", "indexed", "open_index"]

SOUL = "Agent/Profiles/personal/SOUL.md"
SCOPE = Scope("personal", deny=("Journal",))
PRIVATE = "---\nprivate: true\n---\n"
SCAN = "Files/my scan.png"


def canvas(file):
    return json.dumps({"nodes": [{"type": "file", "file": file}]})


def sees(vault, path):
    scoped = vault.scoped(SCOPE)
    verdict = scoped.can_read(path)
    assert verdict == (path in scoped.files())
    return verdict


@pytest.mark.parametrize(
    "use",
    [
        "![[My Scan.png|200]]",
        "| [[Files/my scan.png\\|it]] |",
        '![](../Files/my%20scan.png "Knee")',
        "[it](<my scan.png#page=2>)",
        "![it][1]\n\n[1]: Files/my%20scan.png",
        '<img src="Files/my scan.png">',
        "---\ncover: my scan.png\n---",
        '---\nfiles:\n  - "[[my scan.png]]"\n---',
    ],
)
def test_every_way_of_using_a_file_counts(make_vault, use):
    vault = make_vault({SCAN: b"", "Journal/Knee.md": use})
    assert not sees(vault, SCAN)
    assert sees(make_vault({"Open/Knee.md": use}), SCAN)


@pytest.mark.parametrize(
    "others",
    [
        {"Open.md": "`![[my scan.png]]` %% [[my scan.png]] %% and my scan.png"},
        {"Knee 2.md": "![[my scan.png]]"},
        {"Day.md": "- [x] @personal why?\n  > [!answer] Pip\n  > See [[my scan.png]]."},
        {"Agent/Profiles/personal/Memory/Fact.md": "[[my scan.png]]"},
        {"Agent/Profiles/personal/Sessions/Talk.md": "[[my scan.png]]"},
        {"Other/Open.md": "![[my scan.png]]", "Other/my scan.png": b""},
        {"Board.canvas": canvas(SCAN), "Journal/Day.md": "![[Board.canvas]]"},
    ],
)
def test_what_is_no_open_use_opens_nothing(make_vault, others):
    assert not sees(make_vault({SCAN: b"", "Knee.md": f"{PRIVATE}![[{SCAN}]]", **others}), SCAN)


def test_any_kind_of_file_is_hidden_and_so_are_its_copies(make_vault):
    used = ["a.m4a", "b.txt", "c.csv", "d.excalidraw.md", "e.canvas"]
    hidden = {**dict.fromkeys([*used, "a 2.m4a", "in.png"], ""), "e.canvas": canvas("in.png")}
    note = PRIVATE + "".join(f"![[{name.removesuffix('.md')}]]" for name in used)
    cited = {"Agent/Profiles/personal/Sessions/Talk.md": "[[loose.png]]", "loose.png": ""}
    shown = {"Open.md": "![[a (1).m4a]] [[Linked]]", "a (1).m4a": "", "Linked.md": ""}
    vault = make_vault({"Knee.md": note + "[[Linked]]", **hidden, **cited, **shown})
    assert set(vault.scoped(SCOPE).files()) == {"loose.png", *shown}
    assert not any(map(vault.scoped(SCOPE).can_read, hidden))


def test_it_holds_at_once_and_an_ordinary_read_lists_nothing(make_vault, monkeypatch):
    vault = make_vault({SCAN: b"", "Knee.md": "![[my scan.png]]"})
    monkeypatch.setattr("vaultos.vault.paths.SETTLE_NS", -(10**8))  # as if written long ago
    assert sees(vault, SCAN)
    with monkeypatch.context() as patch:
        patch.setattr(Vault, "scan", None)
        assert all(map(vault.scoped(SCOPE).can_read, (SCAN, "Knee.md")))
    assert not sees(make_vault({"Knee.md": PRIVATE + "![[my scan.png]]"}), SCAN)
    assert sees(make_vault({"Knee.md": PRIVATE}), SCAN)
    assert not sees(make_vault({"Journal/New.md": "![[my scan.png]]"}), SCAN)


def test_search_totals_and_a_remote_embedder_leave_it_out(indexed, make_vault, endpoint):
    files = {"results.pdf": pdf("plum zqsecret"), "menu.pdf": pdf("plum tart")}
    _, index = indexed({**files, "Knee.md": "![[results.pdf]]", "Knee 2.md": "plum zqsecret"})
    request = SearchRequest("plum", mode="keyword", scope=SCOPE)
    assert index.search(request).total == 3
    make_vault({"Knee.md": PRIVATE + "![[results.pdf]]"})
    for _ in ("before the index knows", "after"):
        results = index.search(request)
        assert ([hit.path for hit in results.hits], results.total) == (["menu.pdf"], 1)
        index.embed_pending()
        assert index.update().pending == 0
    assert "tart" in "".join(endpoint.texts) and "zqsecret" not in "".join(endpoint.texts)
    assert index.search(SearchRequest("plum", mode="keyword")).total == 3


def test_the_shell_loses_it(make_vault):
    vault, workspace = make_vault({SCAN: b"", "Knee.md": "![[my scan.png]]"}), Workspace()
    try:
        workspace.refresh(vault.scoped(SCOPE))
        assert (workspace.view / SCAN).exists()
        workspace.refresh(make_vault({"Knee.md": PRIVATE + "![[my scan.png]]"}).scoped(SCOPE))
        assert not (workspace.view / SCAN).exists()
    finally:
        workspace.close()


@pytest.mark.usefixtures("by_keyword")
def test_the_model_gets_none_of_it_even_by_linking_to_it(make_vault, model, command):
    vault = make_vault(
        {
            SOUL: "You are Pip.",
            "Knee.md": PRIVATE + "![[results.pdf]]",
            "results.pdf": pdf("The meniscus cartilage is zqsecret."),
            "Open.md": "The meniscus cartilage is in the knee.",
        }
    )
    read = ("read_note", {"path": "results.pdf"})
    model.script(
        Reply(calls=[("search", {"query": "meniscus"}), read]),
        Reply(calls=[("append_note", {"path": "Open", "text": "![[results.pdf]]"})]),
        Reply(calls=[read]),
        "I cannot say.",
    )
    command(vault, "ask", "What about my meniscus cartilage?")
    last = model.requests[-1].raw
    assert "in the knee" in last and "waits as a proposal" in last and "zqsecret" not in last


@pytest.mark.parametrize("note, front", [("Notes/Knee.md", PRIVATE), ("Journal/Knee.md", "")])
def test_it_stays_hidden_while_its_note_is_in_the_trash(make_vault, command, note, front):
    soul = "---\ndeny: [Journal]\n---\nYou are Pip."
    files = {SOUL: soul, "Journal/Day.md": "", "pot.png": b"", ".trash/Tea.md": "![[pot.png]]"}
    vault = make_vault({**files, SCAN: b"", note: front + "![](../Files/my%20scan.png)"})
    command(vault, "note", "delete", note)
    assert not (vault.root / note).exists()
    assert not sees(vault, SCAN) and sees(vault, "pot.png")
    assert sees(make_vault({"Open.md": "![[my scan.png]]"}), SCAN)
    command(vault, "undo")
    assert (vault.root / note).exists() and not list(vault.root.glob(".trash/**/Knee.md"))
