import json

from tests.cli.test_search import on_a_terminal
from tests.index.service.helpers import without_a_model
from vaultos.index.service import control


def fingerprint(root):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (root, *root.rglob("*"))
    }


def test_index_and_search_leave_every_byte_and_mtime(example_vault, config, cli, monkeypatch):
    monkeypatch.delenv("VAULTOS_NO_SERVICE")
    before = fingerprint(example_vault.root)
    try:
        state = json.loads(cli(example_vault, "index", "--json").stdout)
        result = cli(example_vault, "search", "why did we stop opening on Sundays", "-n", "3")
    finally:
        control.stop(example_vault.root, config)
    assert state["notes"] > 40
    assert state["pending"] == 0
    assert "Stop opening on Sundays.md:" in result.stdout
    assert result.stderr.endswith("--offset 3.\n") and result.stderr.count("\n") == 1
    assert fingerprint(example_vault.root) == before


def test_status_tells_what_is_indexed_pending_and_skipped(make_vault, cli):
    vault = make_vault({"Tea.md": "oolong", "Old.md": "smörgås".encode("latin-1")})
    assert "Not built yet" in cli(vault, "status").stdout
    indexed = cli(vault, "index", "--keyword-only")
    assert indexed.stdout.startswith("1 note, 1 passage, 1 still without a vector.")
    assert "Old.md" in indexed.stderr

    state = json.loads(cli(vault, "status", "--json").stdout)
    assert (state["index"]["notes"], state["index"]["pending"]) == (1, 1)
    assert "UTF-8" in state["index"]["skipped"]["Old.md"]
    assert state["service"]["running"] is False
    shown = cli(vault, "status").stdout
    assert f"Last scan: {state['index']['last_scan']}" in shown
    assert shown.count("UTF-8") == state["index"]["skipped"]["Old.md"].count("UTF-8")


def test_without_its_model_index_says_so_and_keywords_work(make_vault, config, cli):
    without_a_model(config)
    vault = make_vault({"Tea.md": "oolong"})
    assert "cannot be used" in cli(vault, "index").stderr
    result = cli(vault, "search", "oolong")
    assert result.stdout == "Tea.md:1: oolong\n"
    assert "cannot be used" in result.stderr


def test_a_terminal_gets_a_progress_bar(make_vault):
    vault = make_vault({"Tea.md": "oolong"})
    assert "Reading notes" in on_a_terminal(vault, "index", "--keyword-only")
