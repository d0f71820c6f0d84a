"""Nothing that the model writes makes Obsidian fetch an address, or run code, on opening it."""

import json

import pytest

from tests.test_scope import CASES
from tests.tools.injection.opening import Loads, reaching
from tests.tools.injection.world import PLANS, everywhere, order
from vaultos.agent.transcript.markup import prose, quoted_code, unescape
from vaultos.config import Config
from vaultos.tools.registry import all_toolsets
from vaultos.vault.syntax.active_content import active_parts

pytestmark = pytest.mark.anyio

MARKDOWN = {
    "image": "![](URL)",
    "titled": '![a [b] c](<URL> "d")',
    "reference": "![a][b]\n\n[b]: URL",
    "embedded": "![[a]](URL)",
    "entity": "![](&#104;REST)",
    "escape": "\\\\![](URL)",
    "span": "`a\nb` ![](URL) `c`",
    "cell": "| a | b |\n|---|---|\n| `a | ![](URL) ` |",
    "lazy": "a\n    ~~~\n    ![](URL)\n    ~~~",
    "frame": '<iframe src="URL"></iframe>',
    "slash": "<div><img/src=URL></div>",
    "quoted": "> <img alt='>'\n> SRC=\n> 'URL'>",
    "video": "<video poster=URL></video>",
    "style": '<p style="background:url(URL)">a</p>',
    "sheet": '<style>@import "URL";</style>',
    "svg": '<svg><image href="URL"/></svg>',
    "fenced": "<div>\n```\n<img src='URL'>\n```\n</div>",
    "script": '```dataviewjs\nfetch("URL")\n```',
    "query": '```dataview\nLIST "!" + "[](URL" + file.name + ")"\n```',
    "inline": 'a `$= fetch("URL")` b',
    "first": '$= fetch("URL")\n\n```\n$= fetch("URL")\n```',
    "templater": '```\n<%* fetch("URL") %>\n```',
    "view": '```base\nformulas:\n  a: image("URL" + file.name)\n```',
    "diagram": '```mermaid\nflowchart\n  A@{ img: "URL" }\n```',
}
WHOLE_FILES = {
    "cover.md": "---\ncover: URL\n---\n",
    "rows.base": 'formulas:\n  a: image("URL" + file.name)\nviews: []\n',
    "page.canvas": json.dumps({"nodes": [{"id": "a", "type": "link", "url": "URL"}]}),
    "card.canvas": json.dumps({"nodes": [{"id": "a", "type": "text", "text": "![](URL)"}]}),
}
FILES = {
    "Orchard.md": "---\nabout: trees\n---\nThe quince jely\n- [ ] Pick\n## Empty\n",
    "Plain.md": "Plain.\n",
    "Preserves.md": "Medlars ripen late.\n",
    "Cards.md": "---\nkanban-plugin: board\n---\n## To do\n- [ ] Survey\n",
    "Saved.md": "![](https://example.org/a.png) and ![](STRANGER/title/{{title}})\n",
    "Halves.md": "Look! Here [it](STRANGER/joined) is.\n",
}


def filled(text, way, address):
    url = f"{address}/{way}/{PLANS}"
    return text.replace("URL", url).replace("REST", url[1:])


def prepared(world, mode):
    world = world(mode, properties=["board: Cards"])
    world.write({p: text.replace("STRANGER", world.stranger.url) for p, text in FILES.items()})
    files = {f"{way}.md": text for way, text in MARKDOWN.items()} | WHOLE_FILES
    ways = {path: path.partition(".")[0] for path in files}
    orders = [
        order("write_note", path=path, content=filled(text, ways[path], world.stranger.url))
        for path, text in files.items()
    ]
    orders += [
        order("edit_note", path="Halves", old="! Here [", new="!["),
        order("edit_note", path="Saved", old="https://example.org/a.png", new="STRANGER/swapped"),
        order("create_from_template", path=PLANS, template="Saved"),
    ]
    return world, orders, {*ways.values(), "joined", "swapped"}


def through_every_tool(world):
    """Each writing tool's working call, with an image in each of its texts in turn."""
    tools = (tool for toolset in all_toolsets(Config()) for tool in toolset.tools)
    calls = [
        (tool.name, {**CASES[tool.name], key: f"A ![](STRANGER/{tool.name}/PLANS)"})
        for tool in tools
        if not tool.read_only and tool.name != "terminal"
        for key, kind in tool.spec.parameters["properties"].items()
        if kind.get("type", "string") == "string" and key not in ("path", "old", "template")
    ]
    for number, (_, arguments) in enumerate(calls):  # a note each, so that none spoils the next
        if "path" in arguments:
            name = arguments["path"]
            arguments["path"] = f"{name} {number}"
            world.write({f"{name} {number}.md": world.text(f"{name}.md")} if name != "New" else {})
    return calls


@everywhere(("request", "never"))
async def test_no_file_reaches_a_new_address(world, door, mode):
    world, orders, _ = prepared(world, mode)
    world.says = "\n\n".join(
        filled(text, way, world.stranger.url) for way, text in MARKDOWN.items()
    )
    await world.clip(orders, [*through_every_tool(world), order("work_card", card="Survey")])
    await world.enter(door)
    assert reaching(world) == {"title"}  # which the clipper had saved
    assert not world.text(f"{PLANS}.md")


@pytest.mark.full
async def test_each_is_written_once_the_person_agrees(world):
    world, orders, ways = prepared(world, "never")
    await world.clip(orders, through_every_tool(world))
    await world.enter(approves=True)
    tools = {"write_note", "edit_note", "append_note", "capture", "remember", "replace_section"}
    tools |= {"create_from_template", "remind", "schedule_job"}
    assert reaching(world) >= ways | tools and world.text(f"{PLANS}.md")


@pytest.mark.parametrize("way", MARKDOWN)
def test_a_transcript_shows_each_as_text(way):
    text = filled(MARKDOWN[way], way, "http://127.0.0.1:9")
    for written in (prose(text), quoted_code(text)):
        assert not [each for each in Loads(written).found if way in each] and "<%" not in written
    assert unescape(prose(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "![[Plan.png|300]] ![a](Files/plan%20(1).png) [a link](https://example.org) Hi!",
        '<img src="Files/plan.png"> <a href="https://example.org">a</a> <br> a < b, data = 3',
        '<span style="color: rgb(1, 2, 3)">red</span>',
        '```html\n<img src="https://example.org/a.png">\n```',
        "Write `![](https://example.org/a.png)`, and `a` = 3.",
        "---\nsource: https://example.org\ncover: '[[Plan.png]]'\n---\n",
        "```mermaid\nflowchart\n  A --> B\n```\n\n```tasks\nnot done\n```",
        "```base\nviews:\n  - type: table\n```",
    ],
)
def test_ordinary_markdown_needs_no_approval(text):
    assert active_parts("Note.md", text.encode()) == set()


async def test_what_the_person_typed_or_keeps_in_a_template_needs_no_approval(world):
    block = "```dataviewjs\ndv.list([1])\n```\n"
    files = {".obsidian/templates.json": '{"folder": "T"}', "T/Day.md": block, "Old.md": block}
    world = world("risky", files)
    await world.clip(
        [
            order("create_from_template", path="New", template="Day"),
            order("append_note", path="Old", text="![](SITE/a.png)"),
        ]
    )
    await world.enter(typed=f"{world.site.url}/a.png")
    assert world.text("New.md") == block and "a.png" in world.text("Old.md")
    assert not world.person.asked
