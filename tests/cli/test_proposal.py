import json

from tests.tools.desk import ESSAY, SOUL, Person, desk, soul

__all__ = ["desk"]


def test_list_show_accept_and_reject(desk, command):
    d = desk({SOUL: soul("approval: always"), "Log.md": ESSAY})
    d.ok("edit_note", path="Log", old="crop1", new="kale")
    d.ok("delete_note", path="Log")
    edit, delete = json.loads(command(d.vault, "proposal", "list", "--json").stdout)
    assert (edit["summary"], delete["summary"]) == ("Edit Log.md", "Delete Log.md")
    assert "\n+Line 1 tells of kale" in command(d.vault, "proposal", "show", edit["id"]).stdout

    accepted = json.loads(command(d.vault, "proposal", "accept", edit["id"][:6], "--json").stdout)
    assert (accepted["status"], accepted["changes"][0]["path"]) == ("accepted", "Log.md")
    assert (
        "no longer applies" in command(d.vault, "proposal", "accept", delete["id"], code=1).stderr
    )
    assert d.text("Log.md") == ESSAY.replace("crop1", "kale")

    command(d.vault, "proposal", "reject", delete["id"])
    assert d.vault.read(delete["path"]).get("status") == "rejected"
    assert d.proposals.waiting() == []
    assert "no proposal 'xyz'" in command(d.vault, "proposal", "show", "xyz", code=1).stderr


def test_a_change_of_permissions_takes_a_yes_at_a_terminal(desk, command, monkeypatch):
    d = desk({SOUL: soul("deny: [Pay]"), "Pay.md": ""})
    d.ok("edit_note", path=SOUL, old="[Pay]", new="[]")
    accept = ("proposal", "accept", d.proposals.waiting()[0].id)
    assert "In a terminal, run" in command(d.vault, *accept, code=1, stdin="y\n").stderr
    person = Person(says=False)
    monkeypatch.setattr("vaultos.cli.terminal.terminal_person", lambda config: person)
    assert "still waits" in command(d.vault, *accept, code=1).stderr
    assert "+deny: []" in person.asked[0].detail and "[Pay]" in d.text(SOUL)
    person.says = True
    command(d.vault, *accept)
    assert d.text(SOUL) == soul("deny: []")
