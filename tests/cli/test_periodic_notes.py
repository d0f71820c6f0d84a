import json

from tests.vault.test_periodic import LEGACY, plugins


def test_commands_take_a_period(command, make_vault):
    settings = LEGACY | {"monthly": {"enabled": True, "template": "T"}}
    vault = make_vault(plugins(periodic_notes=settings) | {"T.md": "<% tp.user.quote() %>\n"})
    assert "no daily note" in command(vault, "note", "read", "2027-03-02", code=1).stderr
    command(vault, "capture", "[ ] Swim", "--day", "2027-03-02")
    command(vault, "note", "append", "2027-03-02", "- [ ] Dry")
    assert vault.read("Days/2027/03/2027-03-02.md").text == "- [ ] Swim\n- [ ] Dry\n"
    assert "tp.user.quote()" in command(vault, "note", "append", "last month", "Wet").stderr
    assert command(vault, "note", "read", "last month").stdout.endswith("Wet\n")
    assert "names no day" in command(vault, "capture", "x", "--day", "soon", code=2).stderr
    command(vault, "note", "new", "this week", "- [ ] Plan")
    command(vault, "note", "set", "this week", "mood", "4")
    assert [note.get("mood") for note in vault.notes("Weeks")] == [4]
    assert len(vault.files()) == 4


def test_search_and_move_know_the_plugins_daily_notes(command, make_vault, by_keyword):
    settings = {"daily": {"enabled": True, "folder": "Days", "format": "DD.MM.YY"}}
    notes = {"Days/02.03.27.md": "Swam\n", "Days/03.02.27.md": "Swam\n"}
    vault = make_vault(plugins(periodic_notes=settings) | notes)
    dates = ("--since", "2027-03-01", "--until", "2027-03-31")
    hits = json.loads(command(vault, "search", "swam", *dates, "--json").stdout)
    assert [hit["path"] for hit in hits] == ["Days/02.03.27.md"]
    assert "plugin still names Days" in command(vault, "note", "move", "Days", "Diary").stderr
