from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from vaultos.vault.dataview import run_query

NOW = datetime(2031, 4, 9, 8, 15, tzinfo=ZoneInfo("Europe/Paris"))  # a Wednesday
BOOKMARKS = '{"items": [{"items": [{"type": "file", "path": "Books/Dune.md"}]}]}'

NOTES = {
    "Books/Dune.md": """---
author: "[[Herbert]]"
rating: 5
Date Read: 2031-03-02
genres: [scifi, classic]
tags: [book/novel]
aliases: [Arrakis]
size: {pages: 412}
---
**Reading Time**:: 9 hours
Lent to [lent:: [[Ada]]] and (lent:: [[Bo]]).

## Next: steps
- [ ] Reread #slow 📅 2031-04-20 [cost:: 4] ^again
  - [x] Find it, ask [[Ada]] ✅ 2031-04-01
  - on the shelf
- mood:: calm

%%
- [ ] Not a task
%%
""",
    "Books/Emma.md": "---\nrating: 3\ngenres: [classic]\n---\n#book\n- [x] Finish [rating:: 1]\n",
    "Books/atlas.md": "[[Dune]] [[Unwritten]]",
    "People/Herbert.md": "---\nbirthday: 1920-10-08\ncountry: US\n---\n",
    "People/Ada.md": "---\nbirthday: 1984-03-09\n---\n[[Dune#Next steps]]",
    "People/Bo.md": "birthday:: 1990-04-30",
    "Daily/2031-02-28.md": "mood:: 1",
    "Daily/2031-03-01.md": "mood:: 3",
    "Daily/2031-03-02.md": "- mood:: 4",
    "Daily/2031-03-03.md": "Nothing.",
    "Prices.csv": 'Item Name,price,day\ntea,2.5,2031-01-02\n"jam, red",4,\n',
    ".obsidian/bookmarks.json": BOOKMARKS,
}


@pytest.fixture
def run(make_vault):
    vault = make_vault(NOTES)
    return lambda text, this="": run_query(vault, text, this, now=NOW)
