"""The examples in docs/reference/python.md and docs/reference/plugins.md, run as they stand."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vaultos
from tests.plugins.test_hooks import KEYWORDS
from tests.runtime.commands.running import run_command
from vaultos.testing.model_server import Reply

DOCS = Path(__file__).parent.parent / "docs/reference"
DELETE = ("use_tool", {"name": "delete_note", "arguments": {"path": "Home"}})
# For each example: the model's replies, and what the example then prints.
EXAMPLES = [
    (["The ferry: [[Ferry timetable]].", "You did."], ["The ferry", "Ferry timetable.md"]),
    (
        [Reply(calls=[("append_note", {"path": "Home", "text": "- [ ] Call Ines"})]), "Added."],
        ["[append_note]", "+- [ ] Call Ines", "Added."],
    ),
    ([Reply(calls=[DELETE, ("in_stock", {"part": "chain"})])], ["Declined: Delete", "12 in stock"]),
    ([], ["Reference/Oolong.md {'rating': 4} Oolong steeps for three minutes.\n\n"]),
    ([], ["+status: done", "Sunday"]),
]


def blocks(page, languages, heading=None):
    text = (DOCS / page).read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("code", "example"),
    list(zip(blocks("python.md", "python"), EXAMPLES, strict=True)),
    ids=["asking", "events", "tools", "notes", "lower level"],
)
def test_an_example_runs(example_vault, model, monkeypatch, capsys, code, example):
    replies, expected = example
    model.script(*replies)
    model.respond = lambda request: request.messages[-1]["content"]
    monkeypatch.chdir(example_vault.root.parent)
    before = {note.path: note.text for note in example_vault.notes()}
    exec(code, {})
    printed = capsys.readouterr().out
    assert [text for text in expected if text not in printed] == [] and "milk" not in printed
    after = {n.path: n.text for n in example_vault.notes() if "Sessions" not in n.path}
    assert (after == before) != ("Journal(" in code)


def test_the_example_plugin_runs(make_vault, model, config):
    for block in blocks("plugins.md", "python|yaml|toml", "Writing one"):
        file = config.folder / block.partition("\n")[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as stream:
            stream.write(block)
    vault = make_vault({"Home.md": "Three short words"})
    model.script(Reply(calls=[("count_words", {"note": "Home"}), DELETE]), "Done.")

    async def talk():
        async with vaultos.Agent(vault.root) as agent:
            await agent.ask("Count, then delete")
            return await run_command(agent, "/motto")

    assert asyncio.run(talk()).text == "Write it down."
    results = [message["content"] for message in model.requests[-1].messages[-2:]]
    assert results == ["3 words", "Nothing is deleted in this house."]
    page = (DOCS / "plugins.md").read_text(encoding="utf-8")
    assert [hook for hook in KEYWORDS if f"| `{hook}` |" not in page] == []


def test_names_load_on_first_use():
    code = "import sys, vaultos; print(*(name for name in sys.modules if 'vaultos' in name))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["vaultos"]
    assert [getattr(vaultos, name).__name__ for name in vaultos.__all__] == vaultos.__all__
    assert not hasattr(vaultos, "Nothing")
