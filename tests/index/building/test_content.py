"""The index holds what the person wrote, and not what programs and templates did."""

import json
import os
import time
from datetime import date, timedelta

import pytest

from tests.index.helpers import found, hits
from vaultos.errors import UsageError
from vaultos.index.types import SearchRequest
from vaultos.vault.scope import Scope

SHAPES = json.dumps({"elements": [{"roughness": 1, "strokeColor": "#1e1e1e"}]}, indent=1)
DRAWING = f"""---
excalidraw-plugin: parsed
tags: [excalidraw]
---
==⚠  Switch to EXCALIDRAW VIEW in the MORE OPTIONS menu of this document. ⚠==

# Excalidraw Data
## Text Elements
Greenhouse door ^a1B2c3D4

%%
## Drawing
```json
{SHAPES}
```
%%
"""
TEMPLATE = """## Morning
- [ ] Drink a glass of water and stretch for ten minutes
- [ ] Write down three things that I am grateful for
- [ ] Look through the calendar and choose the main task

## Evening
What went well today, and what would I do differently tomorrow?

## Notes
"""


def test_of_a_drawing_only_the_text_elements_are_found(indexed):
    _, index = indexed({"Plot.excalidraw.md": DRAWING, "Plan.md": DRAWING})
    assert not found(index, "roughness strokeColor a1B2c3D4 menu parsed")
    assert [(hit.line, hit.text) for hit in hits(index, "greenhouse")] == [
        (9, "Greenhouse door")
    ] * 2


@pytest.mark.parametrize(
    "data",
    [
        '%% kanban:settings\n```\n{"gizmo": true}\n```\n%%',
        "```compressed-json\ngizmo\n```",
        '<svg viewBox="0 0 1 1">\n<path class="gizmo"/>\n</svg>',
        "![](data:image/png;base64,AAAA/gizmo+AAAA)",
    ],
)
def test_machine_data_is_left_out_and_lines_keep_their_numbers(indexed, data):
    _, index = indexed({"Note.md": f"Before.\n\n{data}\n\n# Next\nQuince jam.\n"})
    assert not found(index, "gizmo") and found(index, "before")
    assert hits(index, "quince")[0].line == data.count("\n") + 6


def test_code_and_comments_that_a_person_wrote_are_found(indexed):
    text = '```json\n{"gizmo": 1}\n```\n```html\n<svg>widget</svg>\n```\n%% sprocket %%\n'
    _, index = indexed({"Note.md": f"{text}An unclosed <style tag, then a doodad.\n"})
    assert all(found(index, word) for word in ("gizmo", "widget", "sprocket", "doodad"))
    _, index = indexed({"Web.md": "I put <style> there.\n\nThe walrus is due.\n\nThen </style>."})
    assert found(index, "walrus")


def test_tool_folders_are_left_out_and_named(indexed, cli):
    places = ["node_modules/x/README.md", "App/node_modules/y/a.md", "logseq/bak/pages/Old.md"]
    vault, index = indexed(dict.fromkeys([*places, "My node_modules/Why.md"], "Quince."))
    assert found(index, "quince") == ["Why"]
    assert set(index.status().skipped) == {"node_modules", "App/node_modules", "logseq/bak"}
    assert "logseq/bak" in cli(vault, "status").stdout


def test_text_files_are_found_and_can_be_private(indexed):
    secret = "---\nprivate: true\n---\nQuince."
    _, index = indexed({"B.txt": "Quince.", "C.markdown": "Quince.", "D.markdown": secret})
    assert len(hits(index, "quince")) == 3
    scoped = hits(index, "quince", scope=Scope("personal"))
    assert {hit.path for hit in scoped} == {"B.txt", "C.markdown"}


@pytest.mark.parametrize("has_template", [True, False])
def test_daily_notes_are_related_by_what_was_written(indexed, has_template):
    written = ["Pruned the apple trees.", "Dentist at nine.", "Paid the rent.", "Flew to Oslo."]
    written += ["Rehearsed the quartet.", "Fixed the printer."]
    files = {f"Daily/2026-03-0{n}.md": TEMPLATE + text for n, text in enumerate(written, 1)}
    files["Orchard.md"] = "Apple and pear trees are pruned in late winter."
    if has_template:
        files |= {"T/Day.md": TEMPLATE, ".obsidian/daily-notes.json": '{"template": "T/Day"}'}
    _, index = indexed(files, vectors=True)
    assert index.related("Daily/2026-03-01.md").hits[0].path == "Orchard.md"
    assert len(found(index, "grateful path:Daily")) == 6  # a search for its words still finds it


def test_a_gibberish_query_finds_nothing(example_vault, open_index):
    index = open_index(example_vault)
    index.update()
    assert found(index, "velocipede repairs", "hybrid")
    for query in ("xqzvkj", "asdfgh qwrtzp", "jjkkllmm zzxxccvv"):
        assert not found(index, query, "hybrid"), query


def test_skills_and_jobs_come_after_notes_under_their_own_names(indexed):
    skill = "---\nname: weekly-review\ndescription: Review\n---\nReview the review. Review.\n"
    files = {"Agent/Skills/weekly-review/SKILL.md": skill, "Diary.md": "Rain. " * 50 + "A review."}
    files["Agent/Profiles/personal/Jobs/Review.md"] = "Review the review."
    first, *others = found(indexed(files, vectors=True)[1], "review", "hybrid")
    assert first == "Diary" and set(others) == {"weekly-review", "Review"}


def test_arithmetic_is_shown_as_written(indexed):
    _, index = indexed({"Sums.md": "A **byte** has 2**8 values, or 4**4, and a room 12 m^2"})
    assert hits(index, "byte")[0].snippet == "A byte has 2**8 values, or 4**4, and a room 12 m^2"


def test_notes_are_found_by_when_they_were_changed(make_vault, open_index):
    today = date.today()
    vault = make_vault({"2019-05-01.md": "Old day.", f"{today}.md": "Planned.", "Idea.md": "New."})
    long_ago = time.time() - 40 * 86400
    os.utime(vault.locate(f"{today}.md"), (long_ago, long_ago))
    index = open_index(vault)
    index.update(vectors=False)
    for query in (
        "What did I edit this week?",
        "modified:7d",
        f"modified:>={today - timedelta(1)}",
    ):
        results = index.search(SearchRequest(query, mode="keyword"))
        assert {hit.title for hit in results.hits} == {"2019-05-01", "Idea"}, query
        assert results.total == 2 and results.by_change
    assert found(index, f"modified:{today - timedelta(50)}..{today - timedelta(30)}") == [
        f"{today}"
    ]
    with pytest.raises(UsageError, match="-modified:7d"):
        found(index, "modified:>7d")
    assert found(index, "", since=str(today)) == [str(today)]
