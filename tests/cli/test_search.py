import json
import os
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from tests.index.service.helpers import without_a_model
from tests.warm import vaultos_command
from vaultos.cli.quick import for_typer, split_search
from vaultos.cli.search import print_hits
from vaultos.index import local
from vaultos.index.connect import open_index
from vaultos.index.service import control
from vaultos.index.types import Hit, SearchRequest

NOTES = {
    "Tea.md": "# Tea\n\n## Brewing\n\nSteep the oolong\tfor \x1b[31mthree minutes.\n",
    "Work/2026-03-02.md": "Order oolong and nuts for the office.\n",
    "Work/2026-05-09.md": "The oolong ran out. 明天下午修理自行车\n",
}
KEYWORD = ("--mode", "keyword")


@pytest.fixture
def vault(make_vault):
    return make_vault(NOTES)


def paths(result):
    return sorted(hit["path"] for hit in json.loads(result.stdout))


def on_a_terminal(vault, *arguments):
    ours, theirs = pytest.importorskip("pty").openpty()
    environment = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": ""}
    command = [*vaultos_command(), *arguments, "--vault", str(vault.root)]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def test_json_has_the_contracts_fields(vault, cli):
    (hit,) = json.loads(cli(vault, "search", "steep", "minutes", "--json", *KEYWORD).stdout)
    assert list(hit) == ["path", "title", "heading", "line", "score", "snippet", "url"]
    assert (hit["path"], hit["title"], hit["heading"]) == ("Tea.md", "Tea", "Brewing")
    assert hit["url"] == "obsidian://open?vault=vault&file=Tea%23Brewing"


def test_a_pdf_adds_its_page(capsys):
    hit = Hit("Manual.pdf", "Manual", "", 1, 0.5, "torque", "obsidian://open", page=7)
    print_hits([hit], as_json=True)
    assert json.loads(capsys.readouterr().out)[0]["page"] == 7
    print_hits([hit], as_json=False)
    assert capsys.readouterr().out == "Manual.pdf:7: torque\n"


def test_a_pipe_gets_one_plain_line_a_hit(vault, cli):
    lines = cli(vault, "search", "oolong", *KEYWORD).stdout.splitlines()
    assert sorted(line.partition(":")[0] for line in lines) == sorted(NOTES)
    assert all(line.isprintable() for line in lines)
    nothing = cli(vault, "search", "zeppelin", *KEYWORD)
    assert (nothing.stdout, nothing.stderr) == ("", "No notes found.\n")


def test_a_terminal_gets_highlights_and_links_but_no_codes_from_notes(vault):
    shown = on_a_terminal(vault, "search", "steep", *KEYWORD)
    assert "\x1b]8;;obsidian://open?vault=vault&file=Tea%23Brewing\x1b\\" in shown
    assert "\x1b[1;33mSteep\x1b[0m" in shown
    assert "\x1b[31m" not in shown


def test_a_query_may_start_with_a_dash(vault, cli):
    for query in (["-nuts", "oolong"], ["-nuts oolong"]):
        result = cli(vault, "search", *query, "--json", *KEYWORD)
        assert paths(result) == ["Tea.md", "Work/2026-05-09.md"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a -n5 b", "-n 5 -- a b"),
        ("-n -3 -dinner --json", "-n -3 --json -- -dinner"),
        ("--mode keyword --vault=x=y a", "--mode=keyword --vault=x=y -- a"),
        ("a -- --json -n", "-- a --json -n"),
        ("--- --jsno", "--jsno -- ---"),
        ("a --vault", "--vault"),
        ("-h", "--help --"),
    ],
)
def test_words_are_told_from_options(typed, meant):
    assert for_typer(*split_search(typed.split())) == meant.split()


def test_a_query_survives_an_ascii_locale(vault, cli):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = cli(vault, "search", "自行车", "--json", *KEYWORD, env=ascii_only)
    assert paths(result) == ["Work/2026-05-09.md"]


def test_dates_filter(vault, cli):
    dates = ("--since", "2026-03-03", "--until", "2026-05-09")
    result = cli(vault, "search", "oolong", "--json", *dates, *KEYWORD)
    assert paths(result) == ["Work/2026-05-09.md"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([" "], "a query"),
        (["tea", "--stdin"], "either"),
        (["tea", "-n", "0"], "-n"),
        (["tea", "--since", "2026-02-30"], "a date such as"),
        (["tea", "--since", "2026-02-02", "--until", "2026-01-01"], "is after"),
    ],
)
def test_bad_usage_exits_with_2(vault, cli, arguments, reason):
    assert reason in cli(vault, "search", *arguments, code=2).stderr


def test_stdin_answers_every_line_in_step(vault, cli):
    lines = "\ufeffsteep\r\n\nzeppelin\n修理"
    answers = cli(vault, "search", "--stdin", *KEYWORD, stdin=lines).stdout.splitlines()
    found = [[hit["path"] for hit in json.loads(answer)] for answer in answers]
    assert found == [["Tea.md"], [], [], ["Work/2026-05-09.md"]]


def test_a_profile_sees_only_its_scope(make_vault, cli):
    vault = make_vault({**NOTES, "Agent/Profiles/ceo/SOUL.md": "---\nread: [Work]\n---\nBe brief."})
    result = cli(vault, "search", "oolong", "--profile", "ceo", "--json", *KEYWORD)
    assert paths(result) == ["Work/2026-03-02.md", "Work/2026-05-09.md"]


def test_in_process_a_small_vault_is_hybrid_and_a_large_one_says_so(vault, config, monkeypatch):
    with closing(open_index(vault, config)) as index:
        results = index.search(SearchRequest("preparing a hot drink"))
        assert (results.hits[0].path, results.warnings) == ("Tea.md", [])
        assert results.hits[0].similarity

        monkeypatch.setattr(local, "FEW_PASSAGES", 1)
        for name in ("Quince", "Medlar"):
            (vault.root / f"{name}.md").write_text(f"{name} jelly")
        results = index.search(SearchRequest("medlar"))
        assert results.hits[0].path == "Medlar.md"
        assert ["vaultos index" in warning for warning in results.warnings] == [True]
        assert index.status().pending == 2

        warnings = index.search(SearchRequest("medlar", since="2020-01-01")).warnings
        assert "no date" in warnings[0] and "vaultos index" in warnings[1]
        assert len(index.search(SearchRequest("tea", mode="semantic")).warnings) == 1


def test_skills_are_related_only_to_each_other(make_vault, config):
    skills = ["Agent/Skills/a/SKILL.md", "Agent/Skills/b/SKILL.md"]
    vault = make_vault(dict.fromkeys(["A.md", "B.md", *skills], "Quince jelly"))
    with closing(open_index(vault, config)) as index:
        assert [hit.path for hit in index.related("A.md").hits] == ["B.md"]
        assert skills[1] in [hit.path for hit in index.related(skills[0]).hits]


def test_the_quick_way_prints_the_same_and_imports_little(vault, config, cli, monkeypatch):
    without_a_model(config)
    searches = [
        ("search", "-nuts", "oolong", "-n", "1", *KEYWORD, *more) for more in ([], ["--json"])
    ]
    usual = [cli(vault, *search).stdout for search in searches]
    monkeypatch.delenv("VAULTOS_NO_SERVICE")
    try:
        control.ensure_running(vault.root, config)
        quick = [cli(vault, *search, env={"PYTHONPROFILEIMPORTTIME": "1"}) for search in searches]
    finally:
        control.stop(vault.root, config)
    assert [result.stdout for result in quick] == usual != ["", "[]\n"]
    imported = {line.rpartition("|")[2].strip() for line in quick[0].stderr.splitlines()}
    assert "vaultos.cli.quick" in imported
    assert not imported & {"typer", "rich", "dataclasses", "filelock", "vaultos.vault.vault"}
    assert not imported & {"pydantic", "tomllib", "webencodings"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sea", "search"), ("search --rer", "--rerank"), ("search tea --mode sem", "semantic")],
)
def test_the_shell_can_complete(typed, offered):
    asked = {
        "_VAULTOS_COMPLETE": "complete_bash",
        "COMP_WORDS": f"vaultos {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    command = [sys.executable, "-m", "vaultos"]
    assert subprocess.check_output(command, env=os.environ | asked, text=True).split() == [offered]
