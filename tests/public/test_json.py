"""The fields that each command prints with `--json`."""

import pytest

from tests.public.conftest import missing, write
from vaultos.testing.model_server import Reply


def within(name, fields):
    return " ".join(f"{name}.{field}" for field in fields.split())


CHANGES = "changes.kind changes.path changes.from changes.diff"
EDIT = f"id summary {CHANGES}"
TOKENS = "input_tokens output_tokens cache_read_tokens cache_write_tokens cost_usd"
USAGE = within("usage", TOKENS)
HIT = "path title heading line score snippet url"
HISTORY = f"id time label origin profile session state undoes summaries {CHANGES}"
PROPOSAL = "id profile created summary reason permissions path status"
FACT = "text path line date sources pinned superseded"
SKILL = "name description path profile problems"
SESSION = "path name profile started door turns"
MESSAGE = (
    "role text images at typed calls.id calls.name calls.arguments model stop call_id name "
    f"is_error sources outside urls {USAGE} " + within("context", "kind text label sources outside")
)
JOB = "name profile path state enabled schedule timezone watch deliver device next problem runs"
RUN = "path status time trigger summary text delivered slots"
INDEX = "notes passages pending skipped model last_scan warnings"
PROCESS = "running pid started log"

# Each group runs in order, in one vault. A list is pinned by the fields of its items.
NOTES = {
    "init": "created moved",
    "capture Hello": EDIT,
    "note read Tea": "path properties text",
    "note info Tea": "path properties tags links backlinks unresolved headings properties_error",
    "tasks": (
        "path line status mark text description heading tags priority due scheduled start created "
        "completed cancelled recurrence overdue has_invalid_date"
    ),
    "base All.base": (
        "path view views this columns.id columns.title columns.summary rows.path rows.values total "
        "group_by groups.value groups.count groups.summaries summaries warnings"
    ),
    "note new Coffee [[Nowhere]]": EDIT,
    "lint": "kind path message line target suggestion related",
    "note append Tea Milk": EDIT,
    "note replace Tea Milk Honey": EDIT,
    "note set Tea kind oolong": EDIT,
    "note unset Tea kind": EDIT,
    "note tick Tea figs": EDIT,
    "note move Coffee Mocha.md": EDIT,
    "note delete Mocha": EDIT,
    "history": HISTORY,
    "undo": f"id undone session kept {CHANGES}",
}
SEARCH = {
    "index --keyword-only": INDEX,
    "search oolong": HIT,
    "search oolong --lines": HIT,
    "search oolong --count": "total",
    "note related Tea": HIT,
}
AGENT = {
    "profile list": "name default description model error",
    "profile new ceo": EDIT,
    "profile use ceo": EDIT,
    "profile show": (
        "name description soul model fallback small_model own_keys toolsets read write deny board "
        "approval max_steps daily_budget_usd spent_today_usd narrowed not_found"
    ),
    "memory add 'Maren likes quinces.'": f"id path near {CHANGES}",
    "memory list": FACT,
    "memory forget quinces": f"id transcripts runs {within('forgotten', FACT)}",
    "skill new pay-day": EDIT,
    "skill add skills --yes": "id skills files",
    "skill list": f"{SKILL} uses last_used",
    "skill show pay-day": f"{SKILL} instructions files",
    "skill check": "path problem",
    "skill curate": PROPOSAL,
    "import hermes hermes": (
        "dry_run profiles already_imported left_out.source left_out.reason config id "
        + within("imported", "kind profile source path")
    ),
}
DEVICE = {
    "job new Hello Greet --schedule 'every 2h' --deliver none": JOB,
    "job run Hello": RUN,
    "job list": f"{JOB} {within('runs', RUN)}",
    "job pause Hello": JOB,
    "job resume Hello": JOB,
    "plugin list": "name enabled version description source problem",
    "pair list": "gateway id name state code",
    "doctor": "ok findings.check findings.status findings.message findings.fix",
    "status": " ".join(
        [
            "vault",
            within("index", INDEX),
            within("service", PROCESS),
            within("serve", PROCESS),
            within("gateways", "name kind last_poll error unhandled unsent failed failed_because"),
            within("jobs", JOB),
            within("spend", f"day known_cost_usd {TOKENS}"),
        ]
    ),
}
CONVERSATION = {
    "ask 'How long does oolong steep?'": (
        f"answer ending session sources model changes.path changes.action {USAGE} "
        + within("citations", "link path heading resolved")
    ),
    "session list": f"{SESSION} file",
    "session show": f"{SESSION} messages.speaker messages.text messages.at",
    "session search oolong": "path name profile speaker at snippet text score reply outside",
    "session export": f"{SESSION} {within('messages', MESSAGE)}",
    "proposal list": PROPOSAL,
}
LISTS = {
    *("tasks", "lint", "history", "search oolong", "search oolong --lines", "note related Tea"),
    *("profile list", "memory list", "skill list", "skill check", "skill curate", "job list"),
    *("plugin list", "pair list", "session list", "session search oolong", "proposal list"),
}


@pytest.fixture
def check(run):
    def check(pins):
        for line, fields in pins.items():
            printed = run(f"{line} --json", code=None if line == "doctor" else 0).json
            assert missing(fields, printed) == [], line
            assert isinstance(printed, list) == (line in LISTS), line

    return check


def test_notes(root, check):
    base = "views:\n  - type: table\n    name: All\n    groupBy: {property: rating}\n"
    write(root, {"All.base": base})
    check(NOTES)


def test_search(root, check):
    write(root, {"Oolong.md": "# Brewing\nOolong tea steeps for three minutes.\n"})
    check(SEARCH)


def test_profiles_memory_and_skills(tmp_path, check):
    skill = "---\nname: {}\ndescription: Work out wages.\n---\nAdd up the hours of each month.\n"
    files = {
        "skills/wages/SKILL.md": skill.format("Wages"),
        "skills/pay/SKILL.md": skill.format("pay"),
        "hermes/SOUL.md": "You help.",
        "hermes/config.yaml": "model: m\n",
        "hermes/memories/MEMORY.md": "Likes tea.",
    }
    write(tmp_path, files)
    check(AGENT)


def test_jobs_and_the_device(config, model, site, check):
    gateway = f'[gateways.phone]\nkind = "telegram"\nallow = [1]\nbase_url = "{site}"\n'
    files = {"config.toml": config.path.read_text() + gateway, "plugins/house/__init__.py": ""}
    write(config.path.parent, files)
    model.script("Hello.")
    check(DEVICE)


def test_conversations_and_proposals(run, model, check, monkeypatch):
    paths = ["Coffee.md", "Agent/Skills/a/SKILL.md", "Agent/Skills/b/SKILL.md"]
    calls = [("write_note", {"path": path, "content": "Hello"}) for path in paths]
    model.respond = lambda request: "See [[Tea#Brewing]]."
    model.script(Reply(calls=calls))
    check(CONVERSATION)

    first, second = (proposal["id"] for proposal in run("proposal list --json").json)
    check({f"proposal show {first}": f"{PROPOSAL} diff"})
    check({f"proposal accept {first}": f"{PROPOSAL} {CHANGES}"})
    check({f"proposal reject {second}": PROPOSAL})
    monkeypatch.delenv("VAULTOS_REVIEW")
    check({"memory review": "turns"})


def test_lost_captures(root, run):
    path = run("capture 'Ring the dentist' --json").json["changes"][0]["path"]
    write(root, {path: "Another device wrote this.\n"})
    assert missing("id time path text doubt", run("capture --lost --json").json) == []


def test_ingest(model, check):
    claim = {"page": "Oolong", "claim": "It is quick.", "quote": "Oolong steeps for two minutes."}
    model.script(Reply(calls=[("record_claims", {"claims": [claim]})]))
    fields = f"status source created updated claims contradictions refused id proposal {USAGE}"
    check({"ingest Tea": fields})
