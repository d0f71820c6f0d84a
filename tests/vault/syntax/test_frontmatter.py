import pytest
from hypothesis import given
from hypothesis import strategies as st

from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note


def block(source):
    return Note("Note.md", f"---\n{source}\n---\nBody\n")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("no", "no"),
        ("on", "on"),
        ("12:30", "12:30"),
        ("2027-04-09", "2027-04-09"),
        ("1_000", "1_000"),
        ("True", True),
        ("", None),
        ("~", None),
        ("-12", -12),
        ("0x1F", 31),
        ("1.5e2", 150.0),
        ('"7"', "7"),
        ("!!str 7", "7"),
        ("[a, 1]", ["a", 1]),
        ("{{date}}", "{{date}}"),
        ("{{date:YYYY-MM-DD}}", "{{date:YYYY-MM-DD}}"),
        ("|\n  one\n  two", "one\ntwo\n"),
        ("!!python/name:os.getcwd text", "text"),
    ],
)
def test_scalars_follow_yaml_1_2(written, value):
    found = block(f"key: {written}").properties["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "properties", "body"),
    [
        ("---\na: 1\n---  \nBody", {"a": 1}, "Body"),
        ("---\na: 1\n---", {"a": 1}, ""),
        ("---\n---\nBody", {}, "Body"),
        ('---\n{"a": [1]}\n---\n', {"a": [1]}, ""),
        ("\n---\na: 1\n---\n", {}, "\n---\na: 1\n---\n"),
        ("---\na: 1\n", {}, "---\na: 1\n"),
    ],
)
def test_where_the_block_lies(text, properties, body):
    note = Note("Note.md", text)
    assert (note.properties, note.body, note.front_matter.error) == (properties, body, "")


BOMB = "a0: &a0 [x, x]\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 40))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("a: 1\nb: c: d", "line 3"),
        ('a: 1\nb: "open\nc: 2', "line 3"),
        ("a: 1\na: 2", "line 3: the key 'a' appears twice"),
        ("- a list", "key: value"),
        ("a: *missing", "names no anchor"),
        ("a: \0", "line 2"),
        pytest.param("a: " + "[" * 500 + "]" * 500, "nested more than", id="deep"),
        pytest.param(
            f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "nested", id="stacked"
        ),
        pytest.param(f"a: &a {'x' * 99_000}\nb: [{'*a, ' * 999}]", "aliases expand", id="texts"),
        pytest.param(BOMB, "aliases expand", id="aliases"),
        pytest.param("a: " + "x" * 300_000, "larger than 256 KB", id="large"),
    ],
)
def test_broken_yaml_gives_no_properties_and_keeps_the_body(source, error):
    note = block(source)
    assert error in note.front_matter.error
    assert (note.properties, note.body) == ({}, "Body\n")


def test_names_ignore_case_and_aliases_may_be_one_text():
    note = block("Status: open\naliases: Bike")
    assert (note.get("status"), note.get("missing"), note.aliases) == ("open", None, ["Bike"])


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("---\nprivate: true\n---\n", True),
        ("\ufeff---\r\nPrivate: yes\r\n---\r\n", True),
        ('---\n"private ": "true"\n---\n', True),
        ("---\nprivate: true\nbroken: [\n---\n", True),
        ("\n---\nprivate: true\n---\n", True),
        ("---\nprivate: true\nnever closed", True),
        ("---\nprivate: false\n---\n", False),
        ("---\nprivate:\n---\n", False),
        ("---\ntopic: private equity\n---\nprivate: true", False),
    ],
)
def test_privacy_fails_closed(text, private):
    assert Note("Note.md", text).private is private


TEXTS = st.text(max_size=12) | st.sampled_from(["no", "true", "1", "0x1F", "[[A]]", "#a", "---"])
VALUES = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | TEXTS | st.lists(TEXTS)


@given(st.dictionaries(TEXTS, VALUES, max_size=4))
def test_written_properties_read_back_the_same(values):
    assert Note("Note.md", frontmatter.format_block(values)).properties == values
