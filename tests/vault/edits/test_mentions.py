import json

import pytest

from vaultos.vault.edits.mentions import link_mentions
from vaultos.vault.scope import Scope

TEA = {"Ref/Tea.md": "---\naliases: [Camellia sinensis, thé, 緑茶, パン, 茶, ชา]\n---\nTea"}


def linked(make_vault, text, **more):
    plan = link_mentions(make_vault({**TEA, "In/N.md": text, "Green tea.md": "", **more}), "Tea")
    assert not plan.skipped
    return plan.changes[0].after.decode() if plan.changes else text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "\ufeffTea, tea's **TEA** _tea_\r\n",
            "\ufeff[[Tea]], [[Tea|tea]]'s **[[Tea|TEA]]** _[[Tea|tea]]_\r\n",
        ),
        ("camellia sinensis; the\u0301.", "[[Tea|camellia sinensis]]; [[Tea|the\u0301]]."),
        ("- [ ] Buy tea ^a", "- [ ] Buy [[Tea|tea]] ^a"),
        ("| a |\n|---|\n| tea |", "| a |\n|---|\n| [[Tea\\|tea]] |"),
        ("毎日緑茶を飲む。喝Tea了。", "毎日[[Tea|緑茶]]を飲む。喝[[Tea]]了。"),
        ("パンとパンダ、お茶と茶道", "[[Tea|パン]]とパンダ、お[[Tea|茶]]と茶道"),
        ("ดื่มชาร้อน", "ดื่ม[[Tea|ชา]]ร้อน"),
    ],
)
def test_the_wording_is_kept(make_vault, before, after):
    assert linked(make_vault, before) == after


def test_only_whole_words_in_plain_text_are_mentions(make_vault):
    text = """---
about: tea
---
# Tea

Tea
---

teapot steam tea_cup tea.example me@tea a/tea green tea !tea #tea #a/tea @tea `tea` $tea$ :tea:
[[Tea]] [[N|a tea]] ![tea](tea.png) [a tea](https://example.org/a "tea") [tea][1] [^tea] ^tea
https://example.org/?q=tea&a www.example.org/#tea <b title="a tea"> <a href="x">tea</a>
<!-- tea --> <% tea %> {{tea}} [drink:: tea] (drink:: tea)
tea:: black
drink:: tea

[1]: https://example.org "tea"

> [!tea]

%% a

tea %%

```
tea
```

- [ ] @agent make tea
"""
    assert linked(make_vault, text) == text


@pytest.mark.parametrize(
    ("settings", "link"),
    [
        ({"newLinkFormat": "absolute"}, "[[Ref/Tea|Tea]]"),
        ({"newLinkFormat": "relative"}, "[[../Ref/Tea|Tea]]"),
        ({"useMarkdownLinks": True}, "[Tea](Tea.md)"),
    ],
)
def test_the_vaults_link_style(make_vault, settings, link):
    assert linked(make_vault, "Tea", **{".obsidian/app.json": json.dumps(settings)}) == link


def test_which_notes_are_searched(make_desk):
    others = ["Old/Tea.md", "T/Day.md", "Agent/Memo.md", "Art.excalidraw.md", "Shut/B.md"]
    files = dict.fromkeys(["A.md", *others], "Tea or tea")
    desk = make_desk({**TEA, **files, ".obsidian/templates.json": '{"folder": "T"}'})
    before = desk.snapshot()
    plan = desk.scoped(Scope("p", write=("A",))).do(link_mentions, "Ref/Tea")
    assert plan.summary == "Link 2 mentions of Ref/Tea.md in 1 note"
    assert list(dict(plan.skipped)) == ["Shut/B.md"]
    assert desk["A.md"] == "[[Ref/Tea|Tea]] or [[Ref/Tea|tea]]"
    desk.journal.undo()
    assert desk.snapshot() == before


def test_a_bracket_after_a_mention_does_not_become_an_address(make_vault):
    assert linked(make_vault, "tea(s), tea (hot)") == "tea(s), [[Tea|tea]] (hot)"
