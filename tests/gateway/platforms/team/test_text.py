"""Conversions, which need no extra."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.platforms.team.slack_api import check_blocks, shown
from vaultos.gateway.platforms.discord.messages import parse_message, to_discord
from vaultos.gateway.platforms.slack.markup import rich_text_block, to_markdown


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("*bold*, _slanted_ and ~struck~", "**bold**, _slanted_ and ~~struck~~"),
        ("**as typed** 2*3*4 a * b ~/x and ~/y", "**as typed** 2*3*4 a * b ~/x and ~/y"),
        ("a &lt; b &amp;lt; `*c* &gt; d`\n&gt; said", "a < b &lt; `*c* > d`\n> said"),
        ("<https://a.example/?x=1&amp;y=2>", "https://a.example/?x=1&y=2"),
        ("*<https://a.example/(1)|the [page]>*", r"**[the \[page\]](https://a.example/%281%29)**"),
        ("[[<http://Tea.md|Tea.md>]] <mailto:a@b.example|a@b.example>", "[[Tea.md]] a@b.example"),
        ("<@U1> <@U2> <#C1|ideas> <#C2|> <!here>", "@Ada @U2 #ideas #plans @here"),
        ("• one\n    ◦ two", "- one\n    - two"),
        ("run ```ls *a* &amp;``` now", "run\n```\nls *a* &\n```\nnow"),
    ],
)
def test_slacks_markup_becomes_markdown(sent, expected):
    assert to_markdown(sent, {"U1": "Ada", "C2": "plans"}) == expected


def test_markdown_becomes_rich_text():
    block = rich_text_block(
        "# Tea\n\n**[good](https://a.example)** `a<b`\n\n- [x] one\n  1. two\n\n> said\n\n"
        "````\n```\n*x*\n````\n\n| a |\n|---|\n| 1 |"
    )
    check_blocks([block])
    assert (
        shown([block])
        == "Tea\n\ngood a<b\n\n☑ one\n    1. two\nsaid\n```\n*x*\n| a |\n|---|\n| 1 |"
    )
    kinds = [part["type"].removeprefix("rich_text_") for part in block["elements"]]
    assert kinds == ["section", "quote", "preformatted", "preformatted"]
    link = {"type": "link", "url": "https://a.example", "text": "good", "style": {"bold": True}}
    assert link in block["elements"][0]["elements"]


MARKS = ["\n", "\n\n", "- ", "> ", "# ", "**", "`", "\n```\n", "[ ] ", "<!here>", "~~", "|", " "]


@given(st.lists(st.sampled_from([*MARKS, " word ", "[ word ](https://a.example)"]), max_size=60))
def test_rich_text_is_valid_and_keeps_every_word(pieces):
    text = re.sub(r"```(?!\n)", "", "start " + "".join(pieces))
    check_blocks([rich_text_block(text)])
    assert shown([rich_text_block(text)]).count("word") == text.count("word")


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("#### Deep\n- [ ] a\n- [x] b", "### Deep\n- ☐ a\n- ☑ b"),
        ("See\n\n| a |\n|---|\n| 1 |\n\nEnd", "See\n\n```\n| a |\n|---|\n| 1 |\n```\n\nEnd"),
        ("````diff\n+```\n- [ ] kept\n````", "```diff\n+`\u200b``\n- [ ] kept\n```"),
    ],
)
def test_markdown_for_discord(markdown, expected):
    assert to_discord(markdown) == expected


def read(content="", **more):
    author = {"id": "1", "username": "ada"}
    message = {"id": "175928847299117063", "channel_id": "2", "type": 0, "author": author}
    version = parse_message({**message, "content": content, **more}, "9", False, lambda id: False)
    return version and version.message


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("<@9>, /note tea <:cup:12> <t:0:F>", "/note tea :cup: 1970-01-01 00:00 UTC"),
        ("`<:cup:12>` ```py\nx = 1```", "`<:cup:12>`\n```py\nx = 1\n```"),
        ("mine\n>>> one\ntwo", "mine\n> one\n> two"),
        ("<@9>", "/start"),
    ],
)
def test_discords_markup_becomes_markdown(sent, expected):
    assert read(sent).text == expected


def test_what_a_discord_message_holds():
    assert f"{read('a').time:%F %T}" == "2016-04-30 11:18:25"
    assert read("pinned", type=6) is None and read("a", webhook_id="3") is None
    voice = {"flags": 1 << 13, "attachments": [{"id": "3", "filename": "v.ogg", "size": 1}]}
    assert read(**voice).attachments[0].kind == "voice"
    forward = read(message_snapshots=[{"message": {"content": "theirs", **voice}}])
    assert forward.forwarded and forward.text == "theirs"
    assert forward.attachments[0].kind == "file"


def test_a_missing_extra_is_named_with_its_command():
    script = """
import sys
from vaultos.errors import MissingExtra
from vaultos.gateway import kinds
sys.modules.update(dict.fromkeys(["aiohttp", "apprise", "discord", "slack_sdk"]))
for kind in ("discord", "slack", "apprise"):
    try:
        kinds.load(kinds.KINDS[kind])
    except MissingExtra as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.findall(r'pip install "\.\[(\w+)\]"', said) == ["discord", "slack", "apprise"]
