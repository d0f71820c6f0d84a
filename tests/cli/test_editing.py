import json
from concurrent.futures import ThreadPoolExecutor

import pytest

LOCAL_TRASH = {".obsidian/app.json": '{"trashOption": "local"}'}


def test_a_note_from_creation_to_the_trash_and_back(command, make_vault):
    vault = make_vault(LOCAL_TRASH)
    command(vault, "note", "new", "Trip", "-", stdin="# Kit\n\n# Route\nNorth\n")
    command(vault, "note", "append", "Trip", "- [ ] tent", "--heading", "Kit")
    command(vault, "note", "tick", "Trip", "tent")
    command(vault, "note", "set", "Trip", "low", "-4")
    command(vault, "note", "replace", "Trip", "North", "East")
    command(vault, "note", "move", "Trip", "Plans/Tour")
    text = "---\nlow: -4\n---\n# Kit\n- [x] tent\n\n# Route\nEast\n"
    assert command(vault, "note", "read", "Tour").stdout == text
    command(vault, "note", "unset", "Tour", "low")
    command(vault, "note", "replace", "Tour", "West", "--heading", "Route")
    command(vault, "note", "delete", "Tour")
    assert not vault.files()
    assert "Brought back Plans/Tour.md" in command(vault, "undo").stdout
    read = json.loads(command(vault, "note", "read", "Tour", "--heading", "route", "--json").stdout)
    assert read == {"path": "Plans/Tour.md", "properties": {}, "text": "# Route\nWest\n"}


def test_history_and_an_undo_that_cannot(command, make_vault):
    vault = make_vault({"N.md": "- a\n"})
    id = json.loads(command(vault, "note", "append", "N", "- b", "--json").stdout)["id"]
    assert "+- b" in command(vault, "history", id[:5]).stdout
    [entry] = json.loads(command(vault, "history", "--json").stdout)
    assert (entry["id"], entry["origin"], entry["changes"][0]["path"]) == (id, "command", "N.md")
    (vault.root / "N.md").write_bytes(b"- a\n- b, and mine\n")
    assert "same lines have been edited" in command(vault, "undo", code=1).stderr
    assert vault.read("N.md").text == "- a\n- b, and mine\n"


def test_a_dry_run_shows_the_diff_and_writes_nothing(command, example_vault):
    before = example_vault.files()
    result = command(example_vault, "note", "new", "Call", "--template", "Meeting", "--dry-run")
    assert "+++ b/Inbox/Call.md" in result.stdout
    assert "+# Call" in result.stdout
    assert example_vault.files() == before


def test_captures_at_one_moment_are_all_kept(cli, make_vault):
    vault = make_vault({".obsidian/daily-notes.json": '{"format": "[Today]"}'})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cli(vault, "capture", "- [ ] milk"), range(4)))
    assert vault.read("Today.md").text == "- [ ] milk\n" * 4


def test_names_and_text_are_utf8_in_any_locale(cli, make_vault):
    vault = make_vault({"Ďalej ☀️.md": "sunny\n"})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli(vault, "note", "append", "Ďalej ☀️", "园艺", env=ascii_only)
    cli(vault, "note", "move", "Ďalej ☀️", "Žlté/Slnko ☀️", env=ascii_only)
    assert vault.read("Žlté/Slnko ☀️.md").text == "sunny\n\n园艺\n"


def test_leaving_a_denied_folder_takes_a_yes(command, make_vault):
    soul = {"Agent/Profiles/ceo/SOUL.md": "---\ndeny: [Journal]\n---\n"}
    vault = make_vault(soul | {"Journal/Day.md": ""})
    assert (
        "no note" in command(vault, "note", "move", "Day", "/", "--profile", "ceo", code=1).stderr
    )
    assert "--yes" in command(vault, "note", "move", "Day", "/", code=1).stderr
    assert "deny entry" in command(vault, "note", "move", "Day", "/", "--yes").stderr
    assert vault.can_read("Day.md")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("capture", "milk", "--dryrun"), 2),
        (("capture", " "), 2),
        (("note", "replace", "N", "only"), 2),
        (("note", "new", "n"), 1),
        (("undo",), 1),
    ],
)
def test_mistakes_write_nothing(command, make_vault, arguments, code):
    vault = make_vault({"N.md": "only"})
    assert "bug in vaultos" not in command(vault, *arguments, code=code).stderr
    assert [note.text for note in vault.notes()] == ["only"]
