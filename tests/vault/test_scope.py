import pytest

from vaultos.errors import ConfigError, NotFound
from vaultos.vault.permissions import denied_anywhere, read_scope, strict_properties
from vaultos.vault.scope import Scope
from vaultos.vault.vault import MAX_NOTE_BYTES

PRIVATE = "---\nprivate: true\n---\nsecret"
SOUL = "Agent/Profiles/ceo/SOUL.md"
OPEN = ["Agent/Profiles/ceo/MEMORY.md", "Journalism/A.md", "Open.md"]
HIDDEN = {
    "Journal/Day.md": "secret",
    "Journal/photo.png": "secret",
    "Sante\u0301/Knee.md": "secret",
    "Pay.md": "secret",
    "Diary.md": PRIVATE,
    "Diary (Conflicted copy phone 203104090815).md": "secret",
    "Two blocks.md": "---\nkind: day\n---\n" + PRIVATE,
    "Late block.md": "\n" * 2000 + PRIVATE,
    "Latin.md": (PRIVATE + "é").encode("latin-1"),
    "Wide.md": PRIVATE.encode("utf-16"),
    "Agent/Profiles/personal/MEMORY.md": "secret",
    "Agent/Profiles/ceo/Sessions/2031-01/Chat.md": "secret",
    ".obsidian/app.json": "{}",
}


@pytest.fixture
def scoped(make_vault):
    vault = make_vault(HIDDEN | dict.fromkeys(OPEN, "open"))
    return vault.scoped(Scope("ceo", deny=("journal", "Santé", "Pay")))


def test_only_permitted_files_are_listed(scoped, caplog):
    assert list(scoped.files()) == [note.path for note in scoped.notes()] == OPEN
    assert caplog.text == ""


@pytest.mark.parametrize(
    "path",
    [*HIDDEN, "JOURNAL/day.md", "/Journal//./Day.md", "Journalism/../Pay.md", "Santé/Knee.md"],
)
def test_a_hidden_file_cannot_be_reached(scoped, path):
    assert not scoped.can_read(path)
    for reach in (scoped.read_bytes, scoped.find):
        with pytest.raises(NotFound):
            reach(path)


def test_hidden_looks_like_missing_even_when_too_large(scoped):
    def error(path):
        with pytest.raises(NotFound) as caught:
            scoped.read(path)
        return str(caught.value).replace(path, "")

    (scoped.root / "Huge.md").write_text(PRIVATE + "x" * MAX_NOTE_BYTES)
    assert error("Huge.md") == error("Diary.md") == error("Pay.md") == error("Never.md")


def test_symlinks_lead_nowhere_hidden(scoped, tmp_path):
    (tmp_path / "outside.md").write_text("secret")
    targets = {
        "a.md": "Pay.md",
        "b.txt": "Diary.md",
        "c.md": "../outside.md",
        "d": "Journal",
        "e.md": ".obsidian/app.json",
        "Fine.md": "Open.md",
    }
    for name, target in targets.items():
        (scoped.root / name).symlink_to(scoped.root / target)
    assert sorted(scoped.files()) == sorted([*OPEN, "Fine.md"])
    for path in ("a.md", "b.txt", "c.md", "d/Day.md", "e.md"):
        with pytest.raises(NotFound):
            scoped.read_bytes(path)
    assert not any(map(scoped.may_write, ("a.md", "c.md", "d/New.md")))


def test_a_note_is_hidden_as_soon_as_it_turns_private(scoped):
    assert scoped.can_read("Open.md")
    (scoped.root / "Open.md").write_text(PRIVATE)
    assert not scoped.can_read("Open.md")
    assert scoped.scoped(None).can_read("Open.md")


def test_a_name_resolves_to_the_namesake_that_is_visible(make_vault):
    vault = make_vault({"Plan.md": PRIVATE, "Work/Plan.md": ""})
    assert (vault.find("Plan"), vault.scoped(Scope("ceo")).find("Plan")) == (
        "Plan.md",
        "Work/Plan.md",
    )


def test_read_and_write_lists():
    scope = Scope("ceo", read=("Work",), write=(), deny=("Work/Pay",))
    readable = ["Work/A.md", "AGENTS.md", "Agent/Skills/x/SKILL.md", SOUL]
    assert all(map(scope.permits_reading, readable))
    assert not any(map(scope.permits_reading, ["Home.md", "Work/Pay.md", "Workshop/A.md"]))
    assert not scope.permits_writing("Work/A.md")


def scope_of(vault):
    return read_scope(vault, "ceo", strict_properties(vault.read(SOUL)))


@pytest.mark.parametrize(
    "deny", ["Life/Journal", "[/life/journal/]", "Life\\Journal", "Life/Journal/**", '"[[Day]]"']
)
def test_a_deny_entry_as_people_write_it(make_vault, deny):
    vault = make_vault({SOUL: f"---\nDeny: {deny}\n---\n", "Life/Journal/Day.md": ""})
    assert scope_of(vault).denies("Life/Journal/Day.md")
    denied = denied_anywhere(vault)
    assert (denied("Life/Journal/Day.md"), denied("Life/Other.md")) == (True, False)


@pytest.mark.parametrize(
    ("soul", "error"),
    [
        ("---\ndeny: [Renamed]\n---\n", "matches no folder"),
        ("---\ndeny: [../Journal]\n---\n", "leaves the vault"),
        ("---\ndeny: [[Day]]\n---\n", "in quotes"),
        ("---\ndeny: [Journal\n---\n", "line 2"),
        ("\n---\ndeny: [Journal]\n---\n", "very first line"),
    ],
)
def test_a_broken_soul_never_widens_access(make_vault, soul, error):
    vault = make_vault({SOUL: soul, "Journal/Day.md": ""})
    with pytest.raises(ConfigError, match=error):
        scope_of(vault)
    assert denied_anywhere(vault)("Anything.md")


def test_a_conflict_copy_of_a_denied_note_is_denied_too():
    scope = Scope("ceo", deny=("Money/Pay.md",))
    assert not scope.permits_reading("Money/Pay (Conflicted copy Phone 202704090815).md")
    assert not scope.permits_reading("Money/Pay.sync-conflict-20270409-081500-ABC1234.md")
    assert scope.permits_reading("Money/Payroll (Conflicted copy Phone 202704090815).md")


@pytest.mark.parametrize(
    "path", ["\u017fecrets/A.md", "Agent/Profile\u017f/ceo/SOUL.md", "Stra\u00dfe/A.md"]
)
def test_no_spelling_that_macos_takes_for_a_hidden_name_is_permitted(path):
    assert not Scope("personal", deny=("Secrets", "Strasse")).permits_reading(path)
