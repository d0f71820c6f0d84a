import json

import pytest

from vaultos.errors import EditRefused
from vaultos.vault import edits

TYPES = {"n": "number", "ok": "checkbox", "due": "date", "zip": "text", "with": "multitext"}


def block(source):
    return f"---\n{source}---\nBody\n"


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_one_block_holds_both_keys(make_desk, bom, newline):
    desk = make_desk({"Soup.md": bom + block("kind: recipe\n").replace("\n", newline)})
    desk.do(edits.set_property, "Soup", "serves", "4")
    assert desk["Soup.md"] == bom + block("kind: recipe\nserves: 4\n").replace("\n", newline)


def test_other_values_keep_their_bytes(make_desk):
    source = 'sown: 2027-04-09\nat: 12:30\nfrost: no  # yet\nbed: "[[North]]"\n'
    desk = make_desk({"Bed.md": block(source)})
    desk.do(edits.set_property, "Bed", "done", "true")
    assert desk["Bed.md"] == block(source + "done: true\n")


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("K:   'x'  # why\nz: 1\n", "y", "K: y  # why\nz: 1\n"),
        ("é: 🙂\nk:\nz: 1\n", "y", "é: 🙂\nk: y\nz: 1\n"),
        ("k: # why\n", "y", "k: y # why\n"),
        ("k: x\n", None, "k:\n"),
        ("k: 1\n", True, "k: true\n"),
        ("k: |\n  a\n  b\n\n# about z\nz: 1\n", "y", "k: y\n\n# about z\nz: 1\n"),
        ("k: [a, b] # why\n", ["a", "c, d"], 'k: [a, "c, d"] # why\n'),
        ("k: x # why\n", ["a"], "k: # why\n  - a\n"),
        ("k:\n# first\n- 'a' # A\n- b\n", ["a", "c"], "k:\n# first\n- 'a' # A\n- c\n"),
        ("k:\n  - a\n# about z\nz: 1\n", [], "k: []\n# about z\nz: 1\n"),
        ("  z: 1\n", ["a"], "  z: 1\n  k:\n    - a\n"),
        ("", "a\n---\nb: 2", 'k: "a\\n---\\nb: 2"\n'),
        ('{"z": 1}\n', "y", '{"z": 1, "k": "y"}\n'),
        ('{\n  "k": [1],\n  "z": 1\n}\n', [2], '{\n  "k": [2],\n  "z": 1\n}\n'),
    ],
)
def test_setting(make_desk, before, value, after):
    desk = make_desk({"N.md": block(before)})
    desk.do(edits.set_property, "N", "k", value)
    assert desk["N.md"] == block(after)
    assert not edits.set_property(desk.vault, "N", "k", value).changes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (block("a: 1\nk:\n  - x\n# about z\nz: 1\n"), block("a: 1\n# about z\nz: 1\n")),
        (block('{"k": 1, "z": 2}\n'), block('{"z": 2}\n')),
        (block('{"z": 2, "k": 1}\n'), block('{"z": 2}\n')),
        (block("k: 1\n"), "Body\n"),
        ("---\nk: 1\n---\n---\nx\n---\n", "---\n---\n---\nx\n---\n"),
    ],
)
def test_removing(make_desk, before, after):
    desk = make_desk({"N.md": before})
    desk.do(edits.remove_property, "N", "K")
    assert desk["N.md"] == after


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("tags", '["bread", "rye"]', ["bread", "rye"]),
        ("tags", "#bread, rye", ["bread", "rye"]),
        ("tags", "[#bread, #rye]", ["bread", "rye"]),
        ("aliases", "Okafor, Maren", ["Okafor, Maren"]),
        ("with", "[[Al]]", ["[[Al]]"]),
        ("with", "[[Al]], [[Bo]]", ["[[Al]]", "[[Bo]]"]),
        ("n", "1.50", 1.5),
        ("ok", "Yes", True),
        ("zip", "123", "123"),
        ("due", "2027-04-09", "2027-04-09"),
        ("other", "007", "007"),
        ("other", "[[Al]]", "[[Al]]"),
        ("other", "[a, 2]", ["a", 2]),
        ("other", "a: b # c", "a: b # c"),
    ],
)
def test_text_follows_the_vaults_types(make_desk, key, text, value):
    desk = make_desk({"N.md": "", ".obsidian/types.json": json.dumps({"types": TYPES})})
    desk.do(edits.set_property, "N", key, text)
    assert desk.vault.read("N.md").properties == {key: value}


@pytest.mark.parametrize(
    ("key", "value"),
    [("n", "four"), ("ok", "maybe"), ("due", "Friday"), ("tags", "2031"), ("", "x"), ("k", {1})],
)
def test_a_value_of_the_wrong_type_is_refused(make_desk, key, value):
    desk = make_desk({"N.md": "", ".obsidian/types.json": json.dumps({"types": TYPES})})
    with pytest.raises(EditRefused):
        edits.set_property(desk.vault, "N", key, value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (block("a: 1\nb: [\n"), "invalid YAML front matter, line"),
        (block("a: 1\na: 2\n"), "appears twice"),
        ("\n---\nprivate: true\n---\n", "very first line"),
        (block("k: &x 1\nz: *x\n"), "cannot be changed"),
    ],
)
def test_what_cannot_be_edited_exactly_is_refused(make_desk, text, reason):
    with pytest.raises(EditRefused, match=reason):
        edits.set_property(make_desk({"N.md": text}).vault, "N", "k", "2")
