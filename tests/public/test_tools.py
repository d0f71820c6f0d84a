"""Toolsets, their tools and the tools' arguments, as a model and an MCP client are told them."""

import json

import pytest

from tests.public.conftest import SOUL, write
from vaultos import Agent
from vaultos.testing.model_server import Reply

# `name?` may be left out.
TOOLSETS = {
    "read": {"search": "query limit? offset? since? until? lines?", "read_note": "path page?"},
    "write": {
        "write_note": "path content overwrite?",
        "edit_note": "path old new",
        "append_note": "path text heading?",
        "move_note": "path to",
        "set_property": "path key value",
    },
    "organize": {
        "replace_section": "path heading text",
        "remove_property": "path key",
        "tick_task": "path task done?",
        "create_from_template": "path template content?",
        "delete_note": "path",
        "capture": "text heading?",
        "history": "page?",
        "undo": "id?",
    },
    "query": {
        "list_notes": "folder? page?",
        "note_info": "path page?",
        "related_notes": "path",
        "tasks": "status? due? overdue? tag? folder? page?",
        "base": "path view? this? page?",
        "lint": "kind? folder? page?",
    },
    "memory": {
        "remember": "fact replaces? pin?",
        "search_conversations": "query since? until? offset?",
    },
    "skills": {"read_skill": "name file? page?"},
    "learn": {"find_skills": "task", "save_skill": "name description instructions"},
    "wiki": {"ingest": "source focus? again?"},
    "jobs": {
        "remind": "text when",
        "schedule_job": "name prompt schedule? watch? skills?",
        "list_jobs": "page?",
        "pause_job": "name paused?",
    },
    "todo": {"todo": "steps"},
    "clarify": {"clarify": "question choices?"},
    "web": {"web_search": "query count?", "web_fetch": "url start? whole?"},
    "shell": {"terminal": "command timeout?"},
    "delegate": {"delegate": "goal toolsets? background?"},
    "board": {"list_cards": "", "add_card": "task", "work_card": "card"},
}
ON_DEMAND = {"list_tools": "toolset", "use_tool": "name arguments"}
NOTE_TOOLS = TOOLSETS["read"] | TOOLSETS["write"] | TOOLSETS["organize"] | TOOLSETS["query"]
MCP_TOOLS = NOTE_TOOLS | {"remember": TOOLSETS["memory"]["remember"]}


def broken(pinned, schemas):
    """What would make a call that worked fail."""
    found = [name for name in pinned if name not in schemas]
    for name in pinned.keys() & schemas.keys():
        words, schema = pinned[name].split(), schemas[name]
        lost = {word.rstrip("?") for word in words} - schema["properties"].keys()
        newly_required = set(schema.get("required", ())) - set(words)
        found += [f"{name}({argument})" for argument in lost | newly_required]
    return found


@pytest.fixture
def offered(root, config, model, site):
    """The schemas of the tools that a profile with only this toolset can reach."""

    class Person:
        async def approve(self, request):
            return False

        async def answer(self, question, choices):
            return ""

    async def offered(toolset):
        device = '[profiles.personal]\ntools = ["default", "shell"]\n'
        device += f'[web.search]\nservice = "searxng"\nbase_url = "{site}"\n'
        config.path.write_text(model.config("chat", context_window=100_000) + device)
        soul = f"---\ntools: [{toolset}]\nboard: Board\n---\nYou help.\n"
        write(root, {SOUL: soul, "Agent/Skills/pay/SKILL.md": "---\ndescription: Pay.\n---\nPay."})
        names = ["organize", "query"] if toolset == "notes" else [toolset]
        model.script(Reply(calls=[("list_tools", {"toolset": name}) for name in names]), "Done.")
        async with Agent(root, person=Person()) as agent:
            await agent.ask("Hello")
        request = model.requests[-1]
        tools = [tool["function"] for tool in request.body["tools"]]
        results = "\n".join(m["content"] for m in request.messages if m["role"] == "tool")
        tools += [json.loads(line) for line in results.splitlines() if line.startswith("{")]
        return {tool["name"]: tool["parameters"] for tool in tools}

    return offered


@pytest.mark.anyio
@pytest.mark.parametrize("toolset", TOOLSETS)
async def test_a_toolset_has_its_tools(offered, toolset):
    assert broken(TOOLSETS[toolset], await offered(toolset)) == []


@pytest.mark.anyio
async def test_the_group_notes_stands_for_four_toolsets(offered):
    assert broken(NOTE_TOOLS | ON_DEMAND, await offered("notes")) == []


@pytest.mark.parametrize("route", ["/mcp", "/mcp/personal"])
def test_mcp_offers_the_note_tools(served, route):
    headers = {"Accept": "application/json, text/event-stream"}

    def post(method, **rest):
        body = {"jsonrpc": "2.0", "method": method, **rest}
        return served.http.post(route, json=body, headers=headers).raise_for_status()

    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    headers["Mcp-Session-Id"] = post("initialize", id=1, params=hello).headers["Mcp-Session-Id"]
    post("notifications/initialized")
    text = post("tools/list", id=2).text
    tools = json.loads(text[text.index("{") :])["result"]["tools"]
    assert broken(MCP_TOOLS, {tool["name"]: tool["inputSchema"] for tool in tools}) == []
    assert all({"readOnlyHint", "destructiveHint"} <= tool["annotations"].keys() for tool in tools)
    assert served.http.delete(route, headers=headers).is_success
