"""Every command, with its arguments, flags and short forms."""

import json
import re

import pytest
import typer

from tests.public.conftest import write

# `--flag=` takes a value, and `--flag=a|b` one of those. Every command also takes `--vault=`.
COMMANDS = {
    "": "--version --install-completion --show-completion",
    "init": "--model= --json",
    "ask": "[TEXT...] --profile= --model= -c --continue --session= --image= --dry-run --json",
    "capture": "[TEXT...] --heading= --attach= --lost --restore= --profile= --dry-run --json",
    "chat": "--profile= --model= -c --continue --session=",
    "open": "--port= --browser --no-browser",
    "search": (
        "[QUERY...] -n= --limit= --offset= --count --lines --mode=hybrid|keyword|semantic "
        "--since= --until= --rerank --stdin --profile= --json"
    ),
    "tasks": "--due= --overdue --done --cancelled --all --tag= --folder= --profile= --json",
    "base": "FILE --view= --this= --profile= --json",
    "lint": "--kind= --folder= -n= --limit= --profile= --json",
    "ingest": "SOURCE --focus= --again --profile= --model= --dry-run --json",
    "history": "[ID] -n= --limit= --diff --json",
    "undo": "[ID] --json",
    "serve": "",
    "mcp": "--profile= --read-only",
    "acp": "--profile= --model=",
    "index": "--keyword-only --json",
    "status": "--json",
    "stop": "",
    "doctor": "--online --json",
    "adopt": "NAME",
    "note read": "NOTE --heading= --profile= --json",
    "note new": "PATH [TEXT] --template= --profile= --dry-run --yes --json",
    "note append": "NOTE TEXT --heading= --profile= --dry-run --yes --json",
    "note set": "NOTE KEY VALUE --profile= --dry-run --yes --json",
    "note unset": "NOTE KEY --profile= --dry-run --yes --json",
    "note replace": "NOTE NEW... --heading= --all --profile= --dry-run --yes --json",
    "note tick": "NOTE TASK --untick --profile= --dry-run --yes --json",
    "note move": "NOTE PATH --profile= --dry-run --yes --json",
    "note delete": "NOTE --profile= --dry-run --yes --json",
    "note info": "NOTE --profile= --json",
    "note related": "NOTE -n= --limit= --profile= --json",
    "proposal list": "--all --json",
    "proposal show": "ID --json",
    "proposal accept": "ID --json",
    "proposal reject": "ID --json",
    "profile list": "--json",
    "profile new": "NAME --from= --description= --dry-run --json",
    "profile use": "NAME --json",
    "profile show": "[NAME] --json",
    "memory list": "[TEXT] --all --profile= --json",
    "memory add": "FACT --replaces= --pin= --profile= --json",
    "memory forget": "FACT --all --profile= --json",
    "memory review": "--profile= --model= --json",
    "skill list": "--profile= --json",
    "skill show": "NAME --profile= --json",
    "skill new": "NAME --description= --profile= --json",
    "skill add": "SOURCE --only= --yes --profile= --json",
    "skill check": "[NAME] --profile= --json",
    "skill curate": "--json",
    "session list": "-n= --limit= --all --profile= --json",
    "session show": "[NAME] --profile= --json",
    "session search": "[QUERY...] -n= --limit= --since= --until= --profile= --json",
    "session export": "[NAME] --format=markdown|json --profile= --json",
    "job list": "--profile= --json",
    "job new": (
        "NAME [PROMPT] --schedule= --timezone= --deliver= --skill= --watch= --query= "
        "--catch-up= --time-limit= --device= --paused --profile= --json"
    ),
    "job run": "NAME --profile= --json",
    "job pause": "NAME --profile= --json",
    "job resume": "NAME --profile= --json",
    "plugin list": "--json",
    "plugin enable": "NAME",
    "plugin disable": "NAME",
    "import hermes": "HOME --as= --dry-run --json",
    "service install": "--print",
    "service uninstall": "",
    "pair list": "--json",
    "pair approve": "CODE",
    "pair revoke": "ID --gateway=",
}
SLASH_COMMANDS = [
    *("help", "new", "resume", "branch", "retry", "undo", "model", "profile", "skills", "learn"),
    *("compact", "context", "usage", "stop"),
]


def options(command):
    for parameter in command.params:
        if parameter.param_type_name == "option":
            label, _ = parameter.get_help_record(typer.Context(command)) or ("", "")
            choices = re.findall(r"\w+", label.partition("<")[2])
            for name in (*parameter.opts, *parameter.secondary_opts):
                yield name if parameter.is_flag else f"{name}="
                yield from (f"{name}={choice}" for choice in choices)


def lacks(command, pinned):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    offered, words = set(options(command)), pinned.split()
    for word in (word for word in words if word.startswith("-")):
        name, equals, choices = word.partition("=")
        yield from {name + equals + choice for choice in choices.split("|")} - offered
    for word in (word for word in words if not word.startswith("-")):
        found = arguments.pop(0) if arguments else None
        if not found or ("[" in word and found.required) or ("..." in word and found.nargs != -1):
            yield word
    yield from (f"newly required: {each.name}" for each in arguments if each.required)


def test_every_command_takes_what_it_did(run, monkeypatch):
    apps = []
    monkeypatch.setattr(typer.Typer, "__call__", lambda app, *_, **__: apps.append(app))
    run("--help")
    tree, lost = typer.main.get_command(apps[0]), []
    for name, pinned in COMMANDS.items():
        command = tree
        for word in name.split():
            command = command.get_command(typer.Context(command), word)
            assert command, f"There is no `vaultos {name}`."
        lost += [(name, word) for word in lacks(command, f"{pinned} --vault=" if name else pinned)]
    assert lost == []


@pytest.mark.parametrize(
    "flags",
    [
        "-n 1 --offset 0 --mode keyword --profile personal",
        "-n1 --lines",
        "--limit 1 --since 2000-01-01 --until 2999-01-01 --vault vault",
    ],
)
def test_search_does_not_take_its_flags_for_words(root, run, flags):
    write(root, {"2026-05-01.md": "Quinces keep."})
    hits = run(f"search quinces {flags} --json").json
    assert [hit["path"] for hit in hits] == ["2026-05-01.md"]


def test_search_answers_each_line_of_stdin_with_an_array(run):
    lines = run("search --stdin --mode keyword", stdin="oolong\n\n").out.splitlines()
    assert [[hit["path"] for hit in json.loads(line)] for line in lines] == [["Tea.md"], []]


def test_the_short_form_of_help_for_search(run):
    assert "Usage" in run("search -h").out


def test_the_exit_codes(run):
    lines = ["search quince --mode keyword", "note read Quince", "note read"]
    assert [run(line, code=None).code for line in lines] == [0, 1, 2]


def test_every_slash_command_is_listed_and_known(run, model):
    model.respond = lambda request: "Noted."
    listed = re.findall(r"/(\w+)", run("chat", stdin="/help\n").out)
    assert [name for name in SLASH_COMMANDS if name not in listed] == []

    unknown = run("chat", stdin="/quince\n", code=1).err.strip().splitlines()[0]
    told = run("chat", "Hello\n" + "".join(f"/{name}\n" for name in SLASH_COMMANDS), None).err
    assert [name for name in SLASH_COMMANDS if unknown.replace("quince", name) in told] == []


def test_quit_leaves_a_chat(run, model):
    run("chat", stdin="/quit\nHello\n")
    assert model.requests == []
