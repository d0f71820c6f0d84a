"""A profile's queries answer as if the notes hidden from it did not exist."""

import json
from datetime import UTC, datetime

from vaultos.errors import VaultosError
from vaultos.vault.bases import evaluate_base
from vaultos.vault.dataview import run_query
from vaultos.vault.info import note_info
from vaultos.vault.lint import lint
from vaultos.vault.scope import Scope
from vaultos.vault.tasks import find_tasks

SHARED = " ".join(f"word{n}" for n in range(400))
BASE = """
formulas:
  followed: file.links.map(value.asFile().properties)
  fetched: '[file("Diary").size, file("Journal/Day").tags, link("Diary").linksTo("Open")]'
  failing: number(code)
views:
  - order: [file.name, file.backlinks, formula.followed, formula.fetched, formula.failing]
    summaries: {file.size: Sum}
"""
VISIBLE = {
    "Open.md": "[[Diary#Gone]] [[Day]] ![[Journal/Own.base]] [[Nick]] [[Dairy]]\n"
    f"- [ ] CONTROL\n\n{SHARED}",
    "Lonely.md": "",
    "Diary again.md": SHARED.replace("word1", "other"),
    "All.base": BASE,
}
BODY = """aliases: [Nick]
code: MARKER
---
#MARKER [[Open]] [[Lonely]] [[MARKER]]
- [ ] MARKER 📅 2031-02-30

"""
HIDDEN = {
    "Diary.md": f"---\nprivate: true\n{BODY}{SHARED}",
    "Broken.md": "---\nprivate: true\nMARKER: [\n---\n",
    "Latin.md": b"---\nprivate: true\n---\n\xe9",
    "Journal/Day.md": f"---\n{BODY}{SHARED}",
    "Journal/Day (Conflicted copy Phone 203104090815).md": "",
    "Journal/Own.base": "views: [{name: MARKER}]",
    "Journal/Board.canvas": json.dumps({"nodes": [{"file": "Open.md"}]}),
    "Agent/Profiles/personal/MEMORY.md": f"---\n{BODY}",
    "Agent/Profiles/ceo/Sessions/Chat.md": f"---\n{BODY}",
}


def answers(vault, caplog):
    now = datetime(2031, 4, 9, tzinfo=UTC)
    queries = [
        lambda: note_info(vault, "Open"),
        lambda: note_info(vault, "Diary"),
        lambda: find_tasks(vault, status="all"),
        lambda: find_tasks(vault, folder="Journal"),
        lambda: lint(vault),
        lambda: lint(vault, folder="Journal"),
        lambda: evaluate_base(vault, "All", now=now),
        lambda: evaluate_base(vault, "All", this="Diary", now=now),
        lambda: evaluate_base(vault, "Own.base", now=now),
        lambda: evaluate_base(vault, "Open", now=now),
        lambda: run_query(vault, "TABLE file.inlinks, file.outlinks.code, [[Day]].code", now=now),
        lambda: run_query(vault, "LIST this.code", this="Diary"),
        lambda: run_query(vault, "TABLE code, cdoe"),
        lambda: run_query(vault, 'LIST FROM "Journl" OR outgoing([[Diary]]) OR #MARKER'),
        lambda: run_query(vault, "TASK"),
    ]
    found = []
    for query in queries:
        caplog.clear()
        try:
            found.append(repr(query()) + caplog.text)
        except VaultosError as error:
            found.append(repr(error))
    return found


def test_hidden_notes_change_no_answer(make_vault, caplog):
    scope = Scope("ceo", deny=("Journal",))
    without = answers(make_vault(VISIBLE).scoped(scope), caplog)
    whole = make_vault(HIDDEN)
    assert answers(whole.scoped(scope), caplog) == without
    assert "CONTROL" in "".join(without)
    for persons, profiles in zip(answers(whole, caplog), without, strict=True):
        assert persons != profiles
