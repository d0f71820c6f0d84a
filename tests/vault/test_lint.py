import random

import pytest

from vaultos.errors import UsageError
from vaultos.vault import duplicates as copies
from vaultos.vault.lint import lint, report
from vaultos.vault.sync_copies import shingles
from vaultos.vault.syntax.note import Note


def prose(seed, length=150):
    chance = random.Random(seed)
    return " ".join(f"word{chance.randrange(500)}" for _ in range(length))


@pytest.mark.parametrize(
    ("link", "kind", "suggestion"),
    [
        ("[[Bike]]", "broken-link", "[[Bicycle|Bike]]"),
        ("![[bike#Brakes|mine]]", "broken-link", "![[Bicycle#Brakes|mine]]"),
        ("[[Bicylce]]", "broken-link", "[[Bicycle]]"),
        ("[it](Old/Bicycle.md)", "broken-link", "[[Bicycle|it]]"),
        ("[[green-tea]]", "broken-link", "[[Green tea]]"),
        ("[[2031-04-10]]", "broken-link", ""),
        ("[[Unwritten]]", "broken-link", ""),
        ("[[Bicycle#Breaks]]", "broken-anchor", "[[Bicycle#Brakes]]"),
        ("[[Bicycle#^pad]]", "broken-anchor", "[[Bicycle#^pads]]"),
        ("[[#Tpo heading]]", "broken-anchor", "[[#Top heading]]"),
        ("[[Bicycle#Saddle]]", "broken-anchor", ""),
    ],
)
def test_a_broken_link_and_its_likely_target(make_vault, link, kind, suggestion):
    sound = "[[Bicycle#brakes]] [[Bicycle#^pads]] [[a.pdf#page=2]] `[[Code]]` [[{{date}}]]"
    vault = make_vault(
        {
            "Shed/Bicycle.md": "---\naliases: [Bike]\n---\n# Brakes\nNew ^pads",
            "A.md": f"# Top heading\n{sound}\n{link}",
            **dict.fromkeys(("Green tea.md", "2031-04-09.md", "a.pdf"), ""),
        }
    )
    [problem] = lint(vault, ["broken-link", "broken-anchor"])
    assert (problem.kind, problem.path, problem.line) == (kind, "A.md", 3)
    assert problem.suggestion == suggestion


def test_a_canvas_node_does_not_follow_a_note_that_was_moved(make_vault):
    vault = make_vault({"Board.canvas": '{"nodes": [{"file": "Tea.md"}]}', "In/Tea.md": ""})
    [problem] = lint(vault, ["broken-link"])
    assert problem.sources == ["Board.canvas", "In/Tea.md"]


def test_orphans(make_vault):
    vault = make_vault(
        {
            ".obsidian/daily-notes.json": '{"folder": "Days", "template": "Form"}',
            "Board.canvas": '{"nodes": [{"file": "Pinned.md"}]}',
            "Agent/Profiles/ceo/Sessions/Chat.md": "[[Cited]] [[Nowhere]]",
            "Alone.md": "[[Alone]]",
            "From.md": "[[To]]",
            **dict.fromkeys(("To.md", "Pinned.md", "Cited.md", "Days/1.md", "Form.md"), ""),
        }
    )
    assert [(p.kind, p.path) for p in lint(vault)] == [
        ("orphan", "Alone.md"),
        ("orphan", "Cited.md"),
    ]


def test_invalid_and_unreadable_files(make_vault):
    vault = make_vault(
        {
            "Colon.md": "---\na: 1\ntitle: One: two\n---\n",
            "Late.md": "\n---\na: 1\n---\n",
            "Rule.md": "---\nJust a line.\n",
            "Template.md": "---\ntitle: {{title}} notes\n---\n",
            "Old.md": b"caf\xe9",
            "Bad.canvas": "{",
        }
    )
    assert [(p.kind, p.path, p.line) for p in lint(vault, ["front-matter", "unreadable"])] == [
        ("unreadable", "Bad.canvas", 0),
        ("unreadable", "Old.md", 0),
        ("front-matter", "Colon.md", 3),
        ("front-matter", "Late.md", 1),
    ]


@pytest.mark.parametrize(
    ("name", "service"),
    [
        ("Plan (Conflicted copy Pixel 8 203104090815).md", "Obsidian Sync"),
        ("Plan.sync-conflict-20310409-081500-ABC1234.md", "Syncthing"),
        ("Plan (Ada's conflicted copy 2031-04-09).md", "Dropbox"),
        ("Plan (conflicted copy 2031-04-09 081500).md", "Nextcloud"),
        ("Plan-DESKTOP-4F2K9QL.md", "OneDrive"),
        ("Plan-Study.md", "OneDrive"),
        ("Plan 2.md", "iCloud"),
        ("Plan (1).md", "Google Drive"),
    ],
)
def test_sync_conflicts(make_vault, name, service):
    vault = make_vault({"In/Plan.md": prose(1), f"In/{name}": prose(1) + " and a new line"})
    [problem] = lint(vault, ["sync-conflict", "duplicate"])
    assert problem.sources == [f"In/{name}", "In/Plan.md"]
    assert service in problem.message


def test_a_persons_own_numbered_names_are_no_conflicts(make_vault):
    names = ["Rocky", "Rocky 2", "Rocky-Balboa", "Rocky (1)", "Chapter 2", "Conflicted copy"]
    vault = make_vault({f"{name}.md": prose(name) for name in names})
    assert lint(vault, ["sync-conflict"]) == []


def test_near_duplicates(make_vault):
    chinese = "明天下午修理自行车，先换刹车片，再给链条上油，最后检查轮胎的气压是否合适。"
    vault = make_vault(
        {
            "A.md": "---\nkind: first\n---\n" + prose(1),
            "A again.md": prose(1).upper() + " with a few more words",
            "Half.md": prose(1, 75) + " " + prose(2, 75),
            "修车.md": chinese,
            "修车笔记.md": chinese + "好",
            **dict.fromkeys(("Stub.md", "Other stub.md"), "To do"),
        }
    )
    assert [problem.sources for problem in lint(vault, ["duplicate"])] == [
        ["A again.md", "A.md"],
        ["修车笔记.md", "修车.md"],
    ]


def test_duplicates_are_found_without_comparing_every_pair(monkeypatch):
    compared = []
    jaccard = copies._jaccard
    monkeypatch.setattr(copies, "_jaccard", lambda *two: compared.append(1) or jaccard(*two))
    notes = [Note(f"{n}.md", prose(n % 950) + f" ending {n}") for n in range(1000)]
    runs = {note.path: shingles(note.body) for note in notes}
    sketches = [(path, copies.sketch_of(own)) for path, own in runs.items()]
    found = [(copy, original) for copy, original, _ in copies.near_duplicates(sketches, runs.get)]
    assert found == [(f"{950 + n}.md", f"{n}.md") for n in range(50)]
    assert len(compared) < len(notes)


def test_a_report_is_cut_for_each_kind(make_vault):
    vault = make_vault({"In/A.md": "[[x]] [[y]] [[z]]", "B.md": ""})
    text = report(lint(vault), limit=2)
    assert "Broken links (3)" in text
    assert "1 more" in text
    assert "[[z]]" not in text
    assert {problem.path for problem in lint(vault, folder="in")} == {"In/A.md"}
    with pytest.raises(UsageError, match="broken-link"):
        lint(vault, ["links"])
