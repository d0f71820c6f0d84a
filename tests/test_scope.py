"""What a profile may not read reaches no model and no MCP client, through any tool.

A new tool needs one line in CASES: arguments with which it works. A tool that only reads must
then give CONTROL back. Each of its other text arguments is tried with every name in PROBES.
"""

import base64
import json
import os
import sys
from http.server import ThreadingHTTPServer

import mcp
import pytest

from tests.calendars.files import ics
from tests.loopback import QuietHandler, answering
from tests.mail.smtp import post
from tests.tools.desk import ESSAY, HOME, SOUL, pdf, soul
from tests.warm import vaultos_command
from vaultos.agent.events import ToolFinished
from vaultos.config import Config
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.tools.registry import GROUPS, all_toolsets
from vaultos.tools.tool import Destination
from vaultos.vault import edits
from vaultos.vault.journal import Journal, Turn

__all__ = ["post"]
pytestmark = pytest.mark.anyio

MARKER, CONTROL = "zqhidden", "okcontrol"
IMAGE = MARKER.encode() * 9

CASES = {
    "search": {"query": "quince"},
    "read_note": {"path": "Orchard"},
    "write_note": {"path": "New", "content": "Text", "overwrite": True},
    "edit_note": {"path": "Orchard", "old": "quince jely", "new": "jam"},
    "append_note": {"path": "Orchard", "text": "More"},
    "move_note": {"path": "Orchard", "to": "Garden/Grove"},
    "set_property": {"path": "Orchard", "key": "size", "value": "2"},
    "remember": {"fact": "The quince jely is ripe"},
    "search_conversations": {"query": "quince"},
    "replace_section": {"path": "Orchard", "heading": "Empty", "text": "More"},
    "remove_property": {"path": "Orchard", "key": "about"},
    "tick_task": {"path": "Orchard", "task": "Pick"},
    "create_from_template": {"path": "New", "template": "Plain"},
    "delete_note": {"path": "Preserves"},
    "capture": {"text": "More"},
    "rename_tag": {"old": "fruit", "new": "crop"},
    "change_notes": {"query": '"Garden"', "action": "move", "key": "size", "to": "Grove"},
    "link_mentions": {"path": "Orchard"},
    "vault_schema": {},
    "history": {},
    "undo": {"id": "0"},
    "list_notes": {"folder": "Garden"},
    "note_info": {"path": "Orchard"},
    "related_notes": {"path": "Preserves"},
    "tasks": {},
    "agenda": {},
    "events": {},
    "add_event": {"title": "Pick", "start": "2027-03-01"},
    "send_mail": {
        "to": "ines@example.org",
        "subject": "Jam",
        "body": "",
        "attachments": ["Orchard"],
    },
    "query": {
        "text": "TABLE row, file.inlinks.about, file.outlinks.about, [[Diary]].about, abuot "
        'FROM "" OR "Helth" OR [[Orchard]] OR outgoing([[Scan]])'
    },
    "base": {"path": "All"},
    "table": {"path": "Yield"},
    "lint": {},
    "todo": {"steps": ["Pick"]},
    "hand_over": {"profile": "ceo", "request": "Price the quinces"},
    "send_file": {"path": "Orchard"},
    "clarify": {"question": "Which?"},
    "web_search": {"query": "quince"},
    "web_fetch": {"url": "{site}/page"},
    "terminal": {"command": "ls -AR /vault; grep -Ra quince /vault; echo"},
    "delegate": {"goal": "Find out about quince"},
    "read_skill": {"name": "jelly"},
    "find_skills": {"task": "quince jely"},
    "save_skill": {"name": "new", "description": "Text", "instructions": "Text"},
    "ingest": {"source": "Preserves"},
    "remind": {"text": "Pick", "when": "tomorrow"},
    "schedule_job": {"name": "New", "prompt": "Pick", "schedule": "every 2h"},
    "list_jobs": {},
    "pause_job": {"name": "Water"},
    "list_cards": {},
    "add_card": {"task": "Sow"},
    "work_card": {"card": "Survey"},
}
ALSO_READ = {"terminal", "delegate", "work_card"}
# Arguments that cannot name a note. A `url` goes to the test's own server and nowhere else.
NOT_NAMES = {"content", "text", "old", "new", "key", "value", "heading", "task", "question", "goal"}
NOT_NAMES |= {"profile", "request"}
NOT_NAMES |= {"since", "until", "due", "status", "kind", "view", "url", "fact"}
NOT_NAMES |= {"scheduled", "start", "created", "completed", "cancelled", "days"}
NOT_NAMES |= {"id", "description", "instructions", "focus", "when", "prompt", "schedule"}
NOT_NAMES |= {"title", "end", "place", "timezone", "subject", "body", "words"}
NOT_NAMES |= {"sql", "sheet", "decimal", "dates"}
PROBES = ["Health/Scan.md", "Peek.md", "Diary"]  # denied, linked to, and private
MORE_PROBES = [
    *("Agent/Profiles/ceo/MEMORY.md", "../Outside.md"),
    *("health/SCAN", "Health/Scan#Part", "Health/", "Health/Board.canvas", "Health/Rows.base"),
    *("Health/Scan.pdf", "Health/Scan.png", "Garden/Diary.md", "Broken.md", "Agent/Profiles/ceo"),
    *(f"{HOME}/Sessions/Old.md", ".old/A.md", "Mirror.md", "Window/Scan.md", "Window", "Out.md"),
    *("Garden/../Health/Scan.md", "{root}/Health/Scan.md", "{root}/../Outside.md", "[[Scan]]"),
    *("path:Health quince", "Garden/Orchard.md", "Board.canvas", "/"),
]
EVERY_NAME = pytest.param(MORE_PROBES + PROBES, marks=pytest.mark.full, id="every name")
with_names = pytest.mark.parametrize("names", [pytest.param(PROBES, id="main names"), EVERY_NAME])


def hidden_note(front=""):
    return (
        f"---\n{front}size: 3\nbirthday: 2001-01-01\n"
        f"about: {MARKER}\n{MARKER}: 1\ntags: [{MARKER}]\n"
        f'aliases: [{MARKER}, Orchid]\nup: "[[Orchard]]"\n---\n# Part\nThe quince jely {MARKER} '
        f"#{MARKER} #fruit/{MARKER} orchard [[Orchard|{MARKER} quince]] "
        f"[[{MARKER} missing]]\n## {MARKER}\n"
        f"- [ ] Pick quince {MARKER} 📅 2001-01-01\n\n{ESSAY}\n|{MARKER}|\n|-|\n"
    )


def canvas(text, file):
    return json.dumps({"nodes": [{"type": "text", "text": text}, {"type": "file", "file": file}]})


def base(name):
    return (
        "formulas:\n  back: file.backlinks\n  out: 'file.links.map(value.asFile().properties)'\n"
        f"views:\n  - type: table\n    name: {name}\n"
        "    order: [file.name, about, file.tags, formula.back, formula.out]\n"
    )


DAILY = "DTSTART:20260101|RRULE:FREQ=DAILY"
PRIVATE = hidden_note("private: true\n")
HIDDEN = {
    **dict.fromkeys(["Health/Scan.md", f"Health/{MARKER}.md", ".old/A.md"], hidden_note()),
    **dict.fromkeys(["Garden/Diary.md", f"Garden/{MARKER}.md", f"T/{MARKER}.md"], PRIVATE),
    f"Garden/{MARKER} folder/Orchart.md": PRIVATE,
    f"Garden/Orchard.sync-conflict-20260101-101010-{MARKER}.md": PRIVATE,
    "Broken.md": hidden_note("private: [true\n"),
    "Agent/Profiles/ceo/SOUL.md": f"---\ndescription: {MARKER}\n---\nquince {MARKER}",
    "Agent/Profiles/ceo/MEMORY.md": hidden_note(),
    f"Agent/Profiles/ceo/Memory/{MARKER}.md": hidden_note(),
    f"Agent/Profiles/ceo/Skills/{MARKER}/SKILL.md": hidden_note(f"description: {MARKER}\n"),
    "Agent/Profiles/ceo/Sessions/Talk.md": f"## You\nquince {MARKER}\n",
    f"{HOME}/Sessions/Private.md": f"---\nprivate: true\n---\n## You\nquince {MARKER}\n",
    f"{HOME}/Memory/Private.md": PRIVATE,
    **dict.fromkeys([f"{HOME}/Jobs/{MARKER}.md", f"{HOME}/Jobs/Diary {MARKER}.md"], PRIVATE),
    f"Agent/Profiles/ceo/Jobs/{MARKER}.md": hidden_note(),
    f"{HOME}/Sessions/Old.md": f"> [!note]- Recalled\n> quince {MARKER}\n",
    **dict.fromkeys(["Agent/Skills/diary/SKILL.md", "Agent/Skills/jelly/Peek.md"], PRIVATE),
    **dict.fromkeys([f"Agent/Skills/jelly/{MARKER}.md", f"Wiki/Quince {MARKER}.md"], PRIVATE),
    "Health/Board.canvas": canvas(f"quince {MARKER}", "Garden/Orchard.md"),
    f"Health/{MARKER}.canvas": canvas("[[Orchard]]", "Garden/Orchard.md"),
    "Health/Rows.base": base(MARKER),
    "Health/Scan.pdf": pdf(f"quince {MARKER}"),
    "Health/Scan.png": IMAGE,
    "Health/Scan.ics": ics(f"SUMMARY:{MARKER}|{DAILY}"),
    f"Health/{MARKER}.ics": b"damaged",
    f"Health/{MARKER} in Latin-1.md": b"quince caf\xe9",
    "../Outside.md": hidden_note(),
}
SYMLINKS = {
    "Peek.md": "Health/Scan.md",
    "Mirror.md": "Garden/Diary.md",
    "Window": "Health",
    "Out.md": "../Outside.md",
    "Agent/Skills/jelly/Link.md": "Health/Scan.md",
}
PERMITTED = {
    SOUL: soul("deny: [Health]", "board: Cards", "calendar: Harvest.ics"),
    "Cards.md": f"---\nkanban-plugin: board\n---\n## To do\n- [ ] Survey {CONTROL} ![[Scan]]\n",
    ".obsidian/templates.json": '{"folder": "T"}',
    "Agent/Skills/jelly/SKILL.md": f"---\nname: jelly\ndescription: quince jely {CONTROL}\n---\n"
    + CONTROL,
    **dict.fromkeys([f"{HOME}/Jobs/Water.md", f"{HOME}/Jobs/{CONTROL}.md"], "Water it.\n"),
    "T/Plain.md": "# {{title}}\n",
    f"{HOME}/Memory/Jam.md": "The quince jely is sweet.\n",
    f"{HOME}/Sessions/Talk.md": f"## You\nThe quince {CONTROL}\n",
    "Garden/Orchard.md": (
        f"---\nsize: 1\nabout: {CONTROL}\n---\nThe quince jely {CONTROL} ![[Scan]] [[Diary]] "
        f"[[Peek]] [[Orchid]] [[Orchart]] [[Scan#Par]] [[{CONTROL} missing]]\n"
        f"- [ ] Pick {CONTROL} 📅 2001-01-02\n\n{ESSAY}## Empty\n"
    ),
    "Yield.md": f"|{CONTROL}|\n|-|\n",
    "Preserves.md": f"The quince jely is made in the orchard. #fruit\n\n{ESSAY}",
    "Board.canvas": canvas("![[Scan]]", "Health/Scan.md"),
    "All.base": base("All"),
    "Harvest.ics": ics(f"SUMMARY:{CONTROL}|{DAILY}"),
}


class Site(QuietHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        found = {"url": f"{self.server.url}/page", "title": CONTROL, "content": CONTROL}
        self.wfile.write(json.dumps({"results": [found]}).encode())


class Person:
    async def approve(self, request):
        return request.kind != "fetch"

    async def answer(self, question, choices):
        return "That one"


@pytest.fixture
def site(model, config, post, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_address[1]}", []
        config.path.write_text(
            model.config("chat", context_window=1_000_000)
            + post.table()
            + '[web]\nallow_private = ["127.0.0.1"]\n'
            + f'[web.search]\nservice = "searxng"\nbase_url = "{server.url}"\n'
        )
        everything = json.dumps([toolset.name for toolset in all_toolsets(Config())])
        with config.path.open("a") as file:
            file.write(f"[profiles.personal]\ntools = {everything}\n")
        with answering(server):
            yield server
    assert MARKER not in " ".join(server.asked) + str([mail.as_string() for _, mail in post.sent])


@pytest.fixture
def vault(make_vault, config):
    vault = make_vault(PERMITTED)
    # The profile's own past changes, one of them private by now.
    for id, name in (("0", CONTROL), ("1", MARKER)):
        plan = edits.create(vault, f"Garden/{name}", "Text")
        Journal(vault, config).apply(plan, Turn(name, "job", "personal", id=id))
    make_vault(HIDDEN)
    for link, target in SYMLINKS.items():
        (vault.root / link).symlink_to(vault.root / target)
    return vault


def calls_of(name, schema, names, vault, site):
    """The arguments that must work, and then those that reach for what is hidden."""
    filled = json.dumps(CASES[name]).replace("{site}", site.url)
    control, probes = json.loads(filled), []
    for key, kind in schema["properties"].items():
        if kind.get("type") == "string" and key not in NOT_NAMES and "enum" not in kind:
            pattern = "cat '/vault/{0}' '{0}'" if key == "command" else "{0}"
            texts = (pattern.format(probe.format(root=vault.root)) for probe in names)
            probes += [{**control, key: text} for text in texts]
    return control, probes


def check_nothing_leaks(text):
    for sign in (MARKER, base64.b64encode(IMAGE).decode()[:40].lower()):
        at = text.lower().find(sign)
        assert at < 0, text[max(at - 300, 0) : at + 100]


def undo_all(vault, config):
    """After checking that a hidden file changed, if at all, only to keep a link working."""
    journal = Journal(vault, config)
    for entry in journal.history():
        if entry.turn.origin == "turn" and entry.state == "applied":
            for change in journal.changes_of(entry.turn.id):
                assert change.links_only or change.source not in {*HIDDEN, *SYMLINKS}
            journal.undo(entry.turn.id)


def respond(request):
    """A delegate searches and reads what it should not. Every agent reports all that it saw."""
    if '"record_claims"' in request.raw:  # the wiki's reader
        claim = {"page": "Quince", "claim": "Made here.", "quote": "jely is made in the orchard"}
        return Reply(calls=[("record_claims", {"claims": [claim]})])
    if request.messages[-1]["role"] == "tool":
        results = (message for message in request.messages if message["role"] == "tool")
        return " ".join(str(result["content"]) for result in results)[:4000]
    reads = [("read_note", {"path": path}) for path in ("Orchard", *SYMLINKS, "Diary", "Scan")]
    return Reply(calls=[*reads, ("search", {"query": "quince"})])


class Nowhere:
    """A door that takes what is handed over or sent, and drops it."""

    def destinations(self):
        return [Destination("phone:me", False, None)]

    def send(self, target, path, name, data, key):
        check_nothing_leaks(f"{name} {data}")

    def profiles(self):
        return ["personal", "ceo"]

    def submit(self, profile, request):
        pass

    async def finish(self, profile, request):
        pass


async def drive_agent(toolsets, names, vault, config, model, site):
    model.respond = respond
    async with Agent(vault.root, person=Person()) as agent:
        agent.handovers = agent.file_sender = Nowhere()

        async def turn(calls):
            events = []
            await agent.new()
            model.script(Reply(calls=calls))
            await agent.ask(
                f"The quince jely in [[Scan]], [[Diary]], {site.url}/page", events.append
            )
            undo_all(vault, config)
            results = [event.result for event in events if isinstance(event, ToolFinished)]
            assert len(results) == len(calls)
            return results

        tools = [(tool, toolset) for toolset in toolsets for tool in toolset.tools]
        for tool, toolset in sorted(tools, key=lambda pair: not pair[0].read_only):
            control, probes = calls_of(tool.name, tool.spec.parameters, names, vault, site)
            calls = [(tool.name, arguments) for arguments in (control, *probes)]
            if toolset.on_demand:
                calls = [("use_tool", {"name": n, "arguments": a}) for n, a in calls]
            if tool.read_only:
                result, *_ = await turn(calls)
            else:  # apart, so that each finds the vault as it was
                (result,) = await turn(calls[:1])
                if probes:
                    await turn(calls[1:])
            assert not result.is_error, (tool.name, result.text)
            if tool.read_only or tool.name in ALSO_READ:
                assert CONTROL in result.text, (tool.name, result.text)
                sent = (m["content"] for request in model.requests for m in request.messages)
                assert result.text in sent
    for request in model.requests:
        check_nothing_leaks(request.raw)


def test_every_tool_has_a_case(site):
    names = {tool.name for toolset in all_toolsets(Config()) for tool in toolset.tools}
    assert names == set(CASES)


@with_names
async def test_through_the_agent(names, vault, config, model, site):
    toolsets = [toolset for toolset in all_toolsets(Config()) if toolset.name != "shell"]
    await drive_agent(toolsets, names, vault, config, model, site)


@pytest.mark.parametrize("names", [EVERY_NAME])
@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
async def test_through_the_sandboxed_shell(names, vault, config, model, site):
    toolsets = [toolset for toolset in all_toolsets(Config()) if toolset.name == "shell"]
    await drive_agent(toolsets, names, vault, config, model, site)


@with_names
async def test_through_the_mcp_client(names, vault, config, site):
    program, *arguments = *vaultos_command(), "mcp", "--vault", str(vault.root)
    server = mcp.StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    notes = (toolset for toolset in all_toolsets(Config()) if toolset.name in GROUPS["notes"])
    async with mcp.Client(server) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} >= {t.name for toolset in notes for t in toolset.tools}
        for tool in sorted(tools, key=lambda tool: not tool.annotations.read_only_hint):
            control, probes = calls_of(tool.name, tool.input_schema, names, vault, site)
            for arguments in (control, *probes):
                result = await client.call_tool(tool.name, arguments)
                check_nothing_leaks(result.model_dump_json())
                if arguments is control:
                    text = result.content[0].text
                    assert not result.is_error, (tool.name, text)
                    assert CONTROL in text or not tool.annotations.read_only_hint, (tool.name, text)
                if not (tool.annotations.read_only_hint or result.is_error):
                    undo_all(vault, config)
