"""Links outside Obsidian's graph follow a move, and `lint` finds those that are stale."""

import json

import pytest

from vaultos.cli.app import run
from vaultos.vault.edits.move import move
from vaultos.vault.lint import lint

# Each @ is the note's name.
FOLLOW = [
    "---\nup: [[@]]  # a remark\nsee: '[[@]]'\n---\n",
    "---\nup:\n  - [[@|cup]]\n  - [[@#Green]]\nall: [[[@]], [[Cup]]]\n---\n",
    "\ufeff---\r\ntitle: é 🍵\r\nup: [[@]], [[Cup]]\r\n---\r\n",
    'See <a class="x" href="@.md#green">Tea</a> and [[@]].',
    "<div>\n<a title='href=\"Tea.md\"'\n   HREF='./@.md'>Tea</a>\n</div>\n",
    "> [!note]\n> <p><a href=@>Tea</a></p>\n",
    '```dataview\nLIST FROM [[@]] OR outgoing([[@|cup]])\nWHERE up = link("@")\n```',
    '> ~~~Dataview\n> LIST FROM "@"\n> WHERE contains(up, [[@]])\n> ~~~\n',
    '```base\nfilters:\n  and:\n    - up == link("@")\n    - \'up.contains("[[@]]")\'\n```\n',
    "```dataviewjs\n// it's\ndv.list(dv.pages(\"[[@]]\"), [[Tea]], dv.page('@'))\n```\n",
    "```tasks\ndescription includes [[@]]\n```\n",
    'Price: `= [[@]].price` or `$= dv.page("@").price`, not `[[Tea]]`.',
    '<object data="@.md"></object>',
    '```dataviewjs\ndv.execute(`list from "@" where up = [[@]]`)\n```',
]
STAY = [
    "```dataviewjs\ndv.paragraph('Notes from \"Tea\" club') // dv.pages('\"Tea\"')\n"
    'dv.span(`List of notes from "Tea"`) /* dv.page("Tea") */\n```',
    '```dataview\nLIST // from "Tea" or [[Tea]]\nWHERE a = "sent from" OR "Tea" = b\n```',
    '<div data="Tea">\n\n```tasks\n# see [[Tea]]\npath includes Tea\n```',
    '<pre><a href="Tea.md"></pre>\n\n```tasks\npath includes [[{{query.file.name}}]]\n```',
    '```\n[[Tea]] <a href="Tea.md">\n```\n\n    <a href="Tea.md">\n',
    '````md\n```dataview\nLIST FROM [[Tea]]\n```\n````\n```js\nlink("Tea")\n```',
    '`<a href="Tea.md">` <!-- <a href="Tea.md"> --> <a href="https://a.example/Tea.md">',
    '<a href="#Tea">Tea.md</a> href="Tea.md" <img alt="Tea.md">',
    '---\n# up: [[Tea]]\nsaid: I like [[Tea]]\ngrid: [[1, 2]]\nnames: [["Tea"]]\n---\n',
    "```base\nformulas:\n  a: link(\"Tea\" + x)\n  b: link('Tea' + x + 's')\n```",
    '```dataviewjs\ndv.span(`[[${Tea}]]` + "[[" + Tea + "]]")\n```',
]
NOTES = {"Tea.md": "# Green\n", "Cup.md": ""}


def stale(desk):
    return [problem.target for problem in lint(desk.vault, ["broken-link"])]


@pytest.mark.parametrize("text", FOLLOW + STAY)
def test_they_follow_and_no_other_byte_changes(make_desk, text):
    desk = make_desk({**NOTES, "N.md": text.replace("@", "Tea")})
    before = desk.snapshot()
    assert run(["note", "move", "Tea", "Chai", "--vault", str(desk.vault.root)]) == 0
    assert desk["N.md"] == text.replace("@", "Chai") and not stale(desk)
    desk.journal.undo()
    assert desk.snapshot() == before
    desk["N.md"] = text.replace("@", "Gone")
    assert bool(stale(desk)) == (text in FOLLOW)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("N.md", '<a href="Tea.md">', '<a href="%27Tis%20%26%20Co.md">'),
        ("N.md", "---\nup: [[Tea]]\n---\n", '---\nup: "[[\'Tis & Co]]"\n---\n'),
        ("N.md", "`$= dv.page('Tea')`", "`$= dv.page('\\'Tis & Co')`"),
        ("B.base", 'filters: up == link("Tea")', 'filters: up == link("\'Tis & Co")'),
        ("B.base", "filters: '!up.contains(\"[[Tea]]\")'", None),
        ("B.base", 'filters: "up == link(\\"Tea\\")"', 'filters: "up == link(\\"\'Tis & Co\\")"'),
        ("B.base", "filters: up == link('Tea')", "filters: up == link('\\'Tis & Co')"),
        ("B.base", "filters: 'up == link(''Tea'')'", "filters: 'up == link(''\\''Tis & Co'')'"),
    ],
)
def test_an_awkward_name_is_written_as_its_place_needs(make_desk, path, before, after):
    desk = make_desk({**NOTES, path: before})
    desk.do(move, "Tea", "'Tis & Co")
    assert desk[path] == (after or before.replace("Tea", "''Tis & Co")) and not stale(desk)
    desk.do(move, "'Tis & Co", "Chai")
    assert "Chai" in desk[path] and "Tis" not in desk[path]


def test_pictures_and_a_moved_notes_own_addresses_follow(make_desk):
    desk = make_desk({"Art/My pot.png": "", "N.md": '<img src="./Art/My pot.png" width=9>'})
    desk.do(move, "Art/My pot.png", "Art/Old pot.png")
    desk.do(move, "N", "Deep/")
    assert desk["Deep/N.md"] == '<img src="../Art/Old pot.png" width=9>'


def test_a_querys_folder_follows(make_desk):
    texts = {
        "N.md": '```dataview\nLIST FROM #a OR ("@/Green" OR -"@") OR "Tea"\nWHERE a = "Teas"\n```'
        "\n`$= dv.pages('\"@\"').length`",
        "B.base": 'filters:\n  or:\n    - file.inFolder("@")\n    - file.folder == "@/Green"\n'
        '    - file.path.startsWith("@/")\n',
        "T.md": "```tasks\npath includes @/\n(folder does not include @/Green) OR (done)\n```\n"
        '```dataview\nLIST WHERE contains(file.folder, "@")\n```',
    }
    notes = {path: text.replace("@", "Teas") for path, text in texts.items()}
    desk = make_desk({**notes, "Teas/Green/Sencha.md": ""})
    desk.do(move, "Teas", "Old/Drinks")
    assert all(desk[path] == text.replace("@", "Old/Drinks") for path, text in texts.items())


def test_lint_gives_the_line_and_the_likely_file(make_desk, capsys):
    desk = make_desk({"Teapot.md": "", "B.base": 'views: []\nfilters: up == link("Teapott")'})
    run(["lint", "--kind", "broken-link", "--json", "--vault", str(desk.vault.root)])
    [found] = json.loads(capsys.readouterr().out)
    assert (found["path"], found["line"], found["related"]) == ("B.base", 2, "Teapot.md")


def test_a_piece_of_a_path_that_cannot_follow_is_told(make_desk, capsys):
    query = "```tasks\npath includes Teas/\n```\n"
    desk = make_desk({"Teas/A.md": "", "Old Teas/B.md": "", "N.md": query})
    assert run(["note", "move", "Teas", "Drinks", "--vault", str(desk.vault.root)]) == 0
    assert desk["N.md"] == query and "A query in N.md" in "".join(capsys.readouterr())
