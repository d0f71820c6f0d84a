"""Properties of edits, merges and undo over generated notes."""

import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.sizes import sizes
from tests.vault.conftest import Desk
from vaultos.config import Config
from vaultos.errors import EditRefused, NotFound
from vaultos.vault import edits
from vaultos.vault.edits.daily import capture
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.merge import merge, split_lines, with_newline
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

ENDS = st.sampled_from(["\n", "\n", "\r\n"])
YAML = ["a: 1 # c", "b:\n  - x\n  - 'y'", "# note", "c: [1, é]", "d: |\n  t", "e:", 'f: "[[A]]"']
BODY = ["", "# H", "## K", "text", "é 🙂", "- item", "- [ ] task", "[[A]] [b](../D/B.md)", "---"]
MARKS = ["# ", "- ", "> ", "1. ", "---", "===", "```", "~~~", "$$", "%%", "<!--", "\n", "\t", "a"]
PATHS = ["A.md", "B.md", "D/A.md", "D/B.md", "E/D/B.md", "E/C c.md"]
LINKS = ["[[A]]", "[[B]]", "[[D/B]]", "[[./A]]", "[[../A|x]]", "[x](C%20c.md)", "[x](D/B.md#h)"]
VALUES = st.one_of(st.text(), st.integers(-9, 9), st.booleans(), st.lists(st.text(), max_size=3))


@st.composite
def notes(draw):
    front = draw(st.lists(st.sampled_from(YAML), unique=True))
    lines = ["---", *"\n".join(front).split("\n"), "---"] if front else ["first"]
    lines += draw(st.lists(st.sampled_from(BODY), max_size=8))
    text = "".join(line + draw(ENDS) for line in lines)
    return draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from([text, text.rstrip()]))


NAME = st.sampled_from(["A", "B", "D/B"])
TEXT = st.lists(st.sampled_from(BODY), min_size=1, max_size=3).map("\n".join)
STEPS = st.one_of(
    st.tuples(st.just(edits.append), NAME, TEXT, st.sampled_from(["", "H", "K"])),
    st.tuples(st.just(edits.replace_text), NAME, TEXT, TEXT),
    st.tuples(st.just(edits.replace_section), NAME, st.sampled_from("HK"), TEXT),
    st.tuples(st.just(edits.set_property), NAME, st.sampled_from("abcz"), VALUES),
    st.tuples(st.just(edits.remove_property), NAME, st.sampled_from("abcdef")),
    st.tuples(st.just(edits.tick_task), NAME, st.just("task")),
    st.tuples(st.just(edits.create), NAME, TEXT),
    st.tuples(st.just(edits.delete), NAME),
    st.tuples(st.just(move), NAME, st.sampled_from(PATHS)),
)


@contextmanager
def desk_with(files):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "vault")
        settings = {".obsidian/app.json": '{"trashOption": "local"}', ".trash/Old.md": ""}
        for path, text in (settings | files).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text.encode())
        yield Desk(Vault(root), Config(Path(scratch, "home")))


@sizes("examples", 8, 25)
def test_undo_restores_every_byte_and_a_draft_agrees_with_the_disk(examples):
    @settings(max_examples=examples)
    @given(notes(), notes(), st.lists(STEPS, min_size=3, max_size=8))
    def check(one, other, steps):
        with desk_with({"A.md": one, "D/B.md": other}) as desk:
            draft, states = Draft(desk.vault.root), []
            for planner, *arguments in steps:
                with suppress(EditRefused, NotFound):
                    draft.apply(planner(draft, *arguments))
            drafted = {path: draft.read_bytes(path) for path in draft.files()}
            for planner, *arguments in steps:
                before = desk.snapshot()
                with suppress(EditRefused, NotFound):
                    states += [before] if desk.do(planner, *arguments).changes else []
            assert {path: desk.vault.read_bytes(path) for path in desk.vault.files()} == drafted
            for state in reversed(states):
                assert not desk.journal.undo().kept
                assert desk.snapshot() == state

    check()


@given(notes(), st.sampled_from("abcdefz"), VALUES)
def test_a_property_edit_keeps_every_other_line(text, key, value):
    note = Note("N.md", text)
    changed = Note("N.md", properties.with_property(note, key, value))
    assert changed.properties == note.properties | {key: value}
    lines = split_lines(note.text)
    if entry := note.front_matter.document.entries.get(key):
        first, last = (
            note.line_at(note.front_matter.start + at) for at in (entry.start, entry.end - 1)
        )
        assert changed.text.startswith("".join(lines[: first - 1]))
        assert changed.text.endswith("".join(lines[last:]))
    else:
        assert properties.without_property(changed, key) == note.text


@sizes("examples", 25, 100)
def test_append_only_inserts(examples):
    @settings(max_examples=examples)
    @given(notes(), TEXT.filter(str.strip), st.sampled_from(["", "H", "K"]))
    def check(text, added, heading):
        with desk_with({"N.md": text}) as desk, suppress(EditRefused):
            after = edits.append(desk.vault, "N", added, heading).changes[0].after.decode()
            extra = len(after) - len(text)
            inserted = [
                after[at : at + extra]
                for at in range(len(text) + 1)
                if after[:at] + after[at + extra :] == text
            ]
            assert added.strip() in [with_newline(piece, "\n").strip() for piece in inserted]

    check()


@sizes("examples", 25, 100)
def test_no_capture_changes_the_structure(examples):
    @settings(max_examples=examples)
    @given(st.lists(st.sampled_from(MARKS), max_size=10).map("".join).filter(str.strip))
    @example("---- -")
    def check(text):
        files = {".obsidian/daily-notes.json": '{"format": "[N]"}', "N.md": "# Log\n\n# End\n"}
        with desk_with(files) as desk:
            for stamped in ("true", "false"):
                (desk.vault.root / "Agent").mkdir(exist_ok=True)
                desk["Agent/Settings.md"] = f"---\ncapture_time: {stamped}\n---\n"
                note = Note.from_bytes(
                    "", capture(desk.vault, text, heading="Log").changes[0].after
                )
                assert [block.kind for block in note.blocks] == ["heading", "list", "heading"]
                assert len(note.headings) == 2

    check()


@st.composite
def versions(draw, side, count):
    """The numbered lines of a base, with some dropped and some of this side's own added."""
    lines = []
    for number in range(count + 1):
        lines += [f"{side} {number}"] * draw(st.sampled_from([0, 0, 0, 1]))
        lines += [f"base {number}"] * (number < count and draw(st.sampled_from([1, 1, 1, 0])))
    return lines


@sizes("examples", 60, 300)
def test_a_merge_holds_exactly_what_both_sides_meant(examples):
    @settings(max_examples=examples)
    @given(versions("ours", 6), versions("theirs", 6), ENDS)
    @example([f"base {n}" for n in range(6)] + ["ours 6"], ["theirs 0", "base 5"], "\r\n")
    def check(ours, theirs, newline):
        base = [f"base {number}" for number in range(6)]
        texts = [
            end.join([*lines, ""]) for lines, end in ((base, "\n"), (ours, "\n"), (theirs, newline))
        ]
        if (merged := merge(*texts)) is None:
            assert not set(base) <= set(ours) & set(theirs)
            return
        lines = merged.split(newline if theirs else "\n")[:-1]
        dropped = set(base) - (set(ours) & set(theirs))
        assert sorted(lines) == sorted({*ours, *theirs} - dropped)
        for side in (ours, theirs):
            assert [line for line in lines if line in side] == [x for x in side if x not in dropped]

    check()


@sizes("examples", 20, 60)
def test_after_a_move_every_link_leads_where_it_did(examples):
    @settings(max_examples=examples)
    @given(
        st.dictionaries(
            st.sampled_from(PATHS), st.lists(st.sampled_from(LINKS)).map(" ".join), min_size=2
        ),
        st.sampled_from(["A.md", "D/A.md", "E/B.md", "F/G/C c.md", "New.md"]),
    )
    def check(files, to):
        source = next(iter(files))
        with desk_with(files) as desk:
            old, draft = Graph(desk.vault), Draft(desk.vault.root)
            if to not in files:
                draft.apply(move(draft, source, to))
                new, moved = Graph(draft), {source: to}
                for path in files:
                    for was, now in zip(
                        old.edges(path), new.edges(moved.get(path, path)), strict=True
                    ):
                        assert was.to is None or now.to == moved.get(was.to, was.to)

    check()
