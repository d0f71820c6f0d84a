import json

from vaultos.cli.dataview import query

NOTES = {
    "Ada.md": '---\nsay: "[bold]hi\\e[2J"\n---\nage:: 36',
    "Diary.md": "---\nprivate: true\n---\nage:: 1",
}


def test_rows_go_to_stdout_and_warnings_and_errors_to_stderr(command, make_vault):
    vault = make_vault(NOTES)
    text = 'TABLE age + this.age AS sum, aeg FROM "Ada"'
    done = command(vault, "query", text, "--this", "Diary", "--json")
    rows = [["[[Ada]]", 37, None]]
    assert json.loads(done.stdout) == {"columns": ["File", "sum", "aeg"], "rows": rows, "total": 1}
    assert "no note has the field `aeg`" in done.stderr
    assert command(vault, "query", "LIST age").stdout == "- [[Ada]]: 36\n- [[Diary]]: 1\n\n2 rows\n"
    assert "write TABLE for SELECT" in command(vault, "query", "SELECT age", code=1).stderr


def test_a_terminal_gets_a_table_in_which_text_stays_text(make_vault, monkeypatch, capsys):
    vault = make_vault(NOTES)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    query("TABLE say", vault_path=vault.root)
    shown = capsys.readouterr().out
    assert "─" in shown
    assert "[bold]hi[2J" in shown
