"""The Python names that a release's docs show, at the paths that they give."""

import dataclasses
import inspect
from contextlib import closing
from importlib import import_module

import pytest

import vaultos
from tests.public.conftest import write
from vaultos.testing.model_server import Reply

HOMES = {
    "vaultos.agent.model": ["Model", "ModelError", "Request"],
    "vaultos.config": ["Config"],
    "vaultos.gateway.adapter": [
        "Adapter",
        "Gateway",
        "RetryLater",
        "Undeliverable",
        "LARGEST_ATTACHMENT",
        "read_attachment",
    ],
    "vaultos.gateway.mcp": ["build_server"],
    "vaultos.gateway.messages": ["Chat", "Incoming"],
    "vaultos.index.connect": ["open_index"],
    "vaultos.index.types": ["SearchRequest"],
    "vaultos.testing.model_server": ["ModelServer", "Reply"],
    "vaultos.tools.web.fetch": ["fetch_page"],
    "vaultos.vault.bases": ["evaluate_base"],
    "vaultos.vault.edits": ["Plan", "set_property"],
    "vaultos.vault.info": ["note_info"],
    "vaultos.vault.journal": ["Journal", "Turn"],
    "vaultos.vault.lint": ["lint"],
    "vaultos.vault.tasks": ["find_tasks"],
    "vaultos.vault.vault": ["Vault"],
}
EXPORTED = """
    Agent Answer Approval Config Extensions Notes Notice Output ReasoningDelta Recalled Retrying
    TextDelta ToolContext ToolFinished ToolStarted Toolset VaultosError tool
""".split()  # noqa: SIM905

# Those before a `*` are given by position too, so their order is pinned.
PARAMETERS = {
    "Agent": "vault * profile model toolsets person extensions dry_run typed config",
    "Agent.ask": "text emit",
    "Agent.resume": "name",
    "Agent.new": "",
    "Agent.steer": "text",
    "Agent.interrupt": "",
    "Agent.wait_for_report": "",
    "Config": "home",
    "Extensions": "* toolsets hooks",
    "Notes": "vault",
    "Notes.search": "query * mode",
    "Notes.read": "note",
    "Notes.create": "path content",
    "Notes.append": "note text",
    "Notes.replace": "note old new",
    "Notes.set": "note key value",
    "Notes.move": "note to",
    "Notes.delete": "note",
    "Notes.undo": "id",
    "Output": "text * sources outside",
    "Toolset": "name description tools * on_demand",
    "tool": "* read_only",
    "Adapter": "link",
    "Adapter.run": "",
    "Adapter.send": "message",
    "Adapter.fetch": "attachment",
    "Adapter.typing": "chat",
    "Adapter.draft": "chat id text",
    "Adapter.close": "",
    "Chat": "id topic",
    "Incoming": "id sender chat text * time sender_name attachments forwarded quoted group",
    "build_server": "vault config index profile read_only * client_of",
    "open_index": "vault config * service",
    "SearchRequest": "query",
    "ModelServer.config": "api",
    "Reply": "text * calls fault",
    "fetch_page": "config url",
    "evaluate_base": "vault path view this",
    "set_property": "vault path key value",
    "note_info": "vault path",
    "Journal": "vault config",
    "Journal.apply": "plan turn",
    "Turn": "label origin",
    "lint": "vault kinds folder",
    "find_tasks": "vault * status due overdue tags folder",
    "Vault": "root",
}
ATTRIBUTES = {
    "Answer": "text sources citations changes usage warnings session ending",
    "Approval": "title",
    "ToolContext": "vault",
    "ToolFinished": "diff",
    "Incoming": "id sender chat text",
}


def named(name):
    first, _, method = name.partition(".")
    home = next((module for module, names in HOMES.items() if first in names), "vaultos")
    found = getattr(import_module(home), first)
    return getattr(found, method) if method else found


def absent(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


@pytest.mark.parametrize(
    ("module", "name"), [(module, name) for module, names in HOMES.items() for name in names]
)
def test_a_name_is_where_the_docs_say(module, name):
    assert hasattr(import_module(module), name)


def test_the_package_exports_its_api():
    assert [name for name in EXPORTED if not hasattr(vaultos, name)] == []


@pytest.mark.parametrize("name", PARAMETERS)
def test_it_takes_its_arguments(name):
    by_position, _, by_keyword = (part.split() for part in PARAMETERS[name].partition("*"))
    by_position = ["self"] * ("." in name) + by_position
    signature = inspect.signature(named(name))
    assert list(signature.parameters)[: len(by_position)] == by_position
    signature.bind(*by_position, **dict.fromkeys(by_keyword))


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_it_has_its_attributes(name):
    fields = {field.name for field in dataclasses.fields(named(name))}
    assert set(absent(named(name), ATTRIBUTES[name])) - fields == set()


@pytest.mark.anyio
async def test_an_agent_with_a_tool_and_events(root, model):
    @vaultos.tool(read_only=True)
    def count_words(context: vaultos.ToolContext, note: str) -> vaultos.Output:
        """Count the words in a note."""
        path = context.vault.find(note)
        count = len(context.vault.read(path).body.split())
        return vaultos.Output(f"{count} words", sources=(path,))

    shown = []

    def show(event):
        match event:
            case vaultos.TextDelta(text):
                shown.append(text)
            case vaultos.ToolStarted(call):
                shown.append(f"[{call.name}]")

    model.script(Reply(calls=[("count_words", {"note": "Tea"})]), "Twelve.")
    mine = vaultos.Extensions(toolsets=[vaultos.Toolset("count", "words", [count_words])])
    async with vaultos.Agent(str(root), extensions=mine) as agent:
        answer = await agent.ask("How many?", show)
    assert "".join(shown) == "[count_words]Twelve."
    assert (answer.text, answer.ending, list(answer.sources)) == ("Twelve.", "end", ["Tea.md"])
    assert "12 words" in model.requests[-1].raw


def test_notes_and_what_they_return(root):
    with vaultos.Notes(str(root)) as notes:
        notes.undo(notes.append("Tea", "Add milk."))
        hit = notes.search("oolong", mode="keyword")[0]
        assert absent(notes.read(hit.path), "path properties body") == []
        assert absent(notes.index, "update") == []


def test_a_plan_is_applied_and_the_index_finds_it(root):
    vault, config = named("Vault")(str(root)), vaultos.Config()
    plan = named("set_property")(vault, "Tea", "status", "done")
    assert "+status: done" in plan.diff()
    named("Journal")(vault, config).apply(plan, named("Turn")("Close it", "command"))
    with closing(named("open_index")(vault, config, service=False)) as index:
        write(root, {"Quince.md": "Quinces keep."})
        index.refresh(["Quince.md"])
        hit = index.search(named("SearchRequest")("quinces")).hits[0]
    assert (hit.path, hit.snippet) == ("Quince.md", "Quinces keep.")


@pytest.mark.anyio
async def test_a_fetched_page(config, site):
    config.path.write_text('web.allow_private = ["127.0.0.1"]')
    page = await named("fetch_page")(vaultos.Config(), f"{site}/page")
    assert absent(page, "url title markdown media_type author published description") == []
