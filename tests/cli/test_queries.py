import json

from vaultos.cli.queries import base


def snapshot(vault):
    files = (file for file in vault.root.rglob("*") if file.is_file())
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def test_each_query_prints_json_and_changes_nothing(command, example_vault):
    def ask(*arguments):
        return json.loads(command(example_vault, *arguments, "--json").stdout)

    (example_vault.root / "Loose.md").write_text("[[Wren]]")
    before = snapshot(example_vault)
    info = ask("note", "info", "Wren Halloway")
    assert (info["path"], info["tags"]) == ("People/Wren Halloway.md", ["person/staff"])
    assert "Home.md" in info["backlinks"]
    [task] = ask("tasks", "--folder", "Projects", "--due", "2026-12-21")
    assert (task["path"], task["priority"]) == ("Projects/Repair locker.md", "highest")
    assert ask("base", "Projects.base", "--view", "By status")["groups"][0]["value"] == "active"
    [problem] = ask("lint", "--kind", "broken-link", "--folder", "Loose")
    assert problem["suggestion"] == "[[Wren Halloway|Wren]]"
    assert snapshot(example_vault) == before


def test_a_profile_sees_only_its_scope(command, example_vault):
    (example_vault.root / "Journal/Plan.md").write_text("- [ ] Sell the shop")
    assert "Sell the shop" in command(example_vault, "tasks").stdout
    scoped = command(example_vault, "tasks", "--profile", "ceo").stdout
    assert "Sell the shop" not in scoped
    assert "Renew the shop insurance" in scoped


def test_exit_codes(command, make_vault):
    vault = make_vault({"A.md": "[[Gone]]", "B.base": "filters: teleport()"})
    assert "A.md:1: [[Gone]]" in command(vault, "lint").stdout
    assert "teleport()" in command(vault, "base", "B.base", code=1).stderr
    assert "only one" in command(vault, "tasks", "--done", "--all", code=2).stderr


def test_a_terminal_gets_a_table_in_which_text_stays_text(make_vault, monkeypatch, capsys):
    vault = make_vault(
        {"A.md": '---\nsay: "[bold]hi\\e[2J"\n---\n', "B.base": "views: [order: say]"}
    )
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    base("B.base", vault_path=vault.root)
    shown = capsys.readouterr().out
    assert "─" in shown
    assert "[bold]hi[2J" in shown
