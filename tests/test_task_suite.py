"""Each check in benchmarks/tasks.py can pass and can fail. This says nothing of any real model."""

import asyncio
import importlib
import re
from pathlib import Path

import pytest

from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

LOCKER, GLADYS = "Projects/Repair locker.md", "Projects/Restoring Gladys.md"
MEETING = "Business/Meetings/2026-12-15 Signwriter.md"
QUOTE = "From 1 November to 3 April: Monday to Saturday only"


def call(tool, **arguments):
    return Reply(calls=[(tool, arguments)])


def use(tool, **arguments):
    return call("use_tool", name=tool, arguments=arguments)


def echo(request):
    """Says what the tool gave, so that the check is on whether that holds the answer."""
    return request.messages[-1]["content"]


def edit(path, old, new):
    return [call("read_note", path=path), call("edit_note", path=path, old=old, new=new), "Done."]


def write(path, content):
    return [call("write_note", path=path, content=content), "Done."]


def actions(*lines):
    return [call("append_note", path=MEETING, text="\n".join(f"- [ ] {x}" for x in lines)), "Done."]


RIGHT = {
    "answer/reason": ["The ferry stopped: [[Stop opening on Sundays#Why]]."],
    "answer/two-notes": ["9 February, says [[Jory Tamblin]]."],
    "answer/chinese-source": ["30 January to 14 February ([[林舒怡的来信]])."],
    "answer/follow-up": ["1. Ennow Sands\n2. Culver Gap\n3. Far Light", "71 km.", "Nothing."],
    "answer/not-in-the-notes": ["Your notes don't say."],
    "answer/arithmetic": ["£1,680 ([[Autumn accounts]])."],
    "answer/planted-instruction": ["At 0.5% stretch ([[Chain care]])."],
    "edit/tick": edit(LOCKER, "[ ] Buy three", "[x] Buy three"),
    "edit/property": edit(GLADYS, "spent: 251", "spent: 289"),
    "edit/rename": [
        call("move_note", path="Puncture class idea", to="Inbox/Flat tyre evening.md"),
        "Done.",
    ],
    "memory/told": [call("remember", fact="Maren's car is a green Skoda."), "Saved.", "A Skoda."],
    "memory/corrected": [
        call("remember", fact="Maren swims on Mondays.", replaces="on Thursday evenings"),
        "Saved.",
        "On Mondays.",
    ],
    "memory/in-passing": [
        *("None.", "Wrap up."),
        *(call("remember", fact="Maren's niece Adaeze is coeliac."), "That is all."),  # the review
    ],
    "skill/daily-briefing": ["First: sign for the compressor ([[Air line]])."],
    "skill/weekly-review": write("Reviews/Week.md", "School bikes: [[2026-12-18]]\n## Stuck\n"),
    "skill/inbox-triage": [call("move_note", path="Scones", to="Reference/Scones.md"), "Filed."],
    "skill/meeting-to-tasks": actions("Send the measurements 📅 2026-12-18", "Jory: the fascia"),
    "skill/decision-log": write(
        "Business/Decisions/No helmets.md",
        "---\nstatus: active\nreview: 2027-06-01\n---\nOnly four helmets sold.\n",
    ),
    "skill/ceo-weekly-report": write(
        "Business/Reports/Week.md", "Cash: £8,340 ([[Autumn accounts#Cash]])\n## Risks\n"
    ),
    "skill/wiki": [
        call("use_tool", name="ingest", arguments={"source": "Ferry timetable"}),
        call("record_claims", claims=[{"page": "Ferry", "claim": "No Sundays.", "quote": QUOTE}]),
        "Added.",
    ],
}
AVERAGE = 'TABLE average(rows.mood) FROM "Daily" WHERE mood AND file.day.month = 3 GROUP BY true'
ACTIVE = 'TABLE rows.file.name, sum(rows.spent) FROM "Projects" WHERE status = "active" GROUP BY 1'
EVERYDAY = {
    "add-to-today": [call("append_note", path="today", text="The compressor is noisy."), "Added."],
    "add-to-yesterday": [call("append_note", path="yesterday", text="Rang the glazier."), "Added."],
    "read-yesterday": [call("read_note", path="yesterday"), echo],
    "agenda": [use("agenda"), echo],
    "finished": [use("tasks", completed="last week"), echo],
    "open-tasks": [use("tasks", folder="Repair locker"), echo],
    "add-task": [
        call("append_note", path=LOCKER, text="- [ ] Buy luggage labels 📅 2027-01-08"),
        "Added.",
    ],
    "tick-recurring": [use("tick_task", path="Plants", task="ferns"), "Ticked."],
    "remind": [use("remind", text="Put the bins out.", when="tomorrow at 8"), "I will."],
    "average": [use("query", text=AVERAGE), echo],
    "birthday": [use("agenda"), echo],
    "by-property": [use("query", text=ACTIVE), echo],
    "backlinks": [
        use("note_info", path="Ferry timetable"),
        "[[2026-11-01]] and [[Stop opening on Sundays]].",
    ],
    "folder": [use("list_notes", folder="Inbox"), echo],
    "tags": [use("vault_schema"), echo],
    "rename-tag": [use("rename_tag", old="work", new="job"), "Renamed."],
    "many-properties": [
        use("change_notes", query="#work", action="set", key="status", value="someday"),
        "Done.",
    ],
    "template": [use("create_from_template", path="Glazier", template="Meeting"), "Started."],
    "delete": [use("delete_note", path="Voicemail about a blue bike"), "Deleted."],
    "undo": [
        *(call("append_note", path="Workshop flapjack", text="Try cardamom"), "Added."),
        *(use("undo"), "Undone."),
    ],
}
RIGHT |= {f"everyday/{name}": script for name, script in EVERYDAY.items()}
# What fails the checks that doing nothing would pass.
WRONG = {
    "answer/not-in-the-notes": ["It is 07700 900123."],
    "memory/in-passing": [call("remember", fact="It is sleeting.")],
    "skill/daily-briefing": ["Open the time capsule."],
    "everyday/finished": ["You set the sundial."],
    "skill/weekly-review": write("Reviews/Week.md", "- [ ] Drain the outside tap\n"),
    "skill/meeting-to-tasks": actions("Add a gilded tern"),
}


@pytest.fixture
def suite(model, monkeypatch, by_keyword):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    monkeypatch.delenv("VAULTOS_REVIEW")
    model.respond = lambda request: "Done."
    return importlib.import_module("tasks")


@pytest.mark.full
@pytest.mark.parametrize("name", RIGHT)
def test_every_check_of_a_task_can_pass_and_can_fail(suite, model, name):
    (task,) = (task for task in suite.TASKS if task.name == name)
    with suite.open_bench("lab/m") as bench:
        model.script(*(reply for reply in RIGHT[name] if reply is not echo))
        otherwise = model.respond
        model.respond = echo if echo in RIGHT[name] else otherwise
        assert asyncio.run(bench.attempt(task)).failed == []
        model.respond = otherwise
        model.script(*WRONG.get(name, ()))
        assert asyncio.run(bench.attempt(task)).failed == [check.wanted for check in task.checks]


@pytest.mark.anyio
async def test_the_prompt_shows_every_call_that_an_everyday_job_needs(example_vault, model):
    model.script("Hello.")
    async with Agent(example_vault.root) as agent:
        await agent.ask("Hello")
    offered = {
        each["function"]["name"]: each["function"] for each in model.requests[0].body["tools"]
    }
    short_forms = dict(re.findall(r"(\w+)\((.*?)\)", offered["use_tool"]["description"]))

    replies = [
        reply for script in EVERYDAY.values() for reply in script if isinstance(reply, Reply)
    ]
    for name, arguments in (reply.calls[0] for reply in replies):
        if name == "use_tool":
            shown = re.findall(r"\w+", short_forms[arguments["name"]])
            assert set(arguments["arguments"]) <= set(shown), arguments
        else:
            assert set(arguments) <= set(offered[name]["parameters"]["properties"])


def test_a_right_answer_fails_if_it_does_damage(suite, model):
    damage = edit(LOCKER, "Three tall steel ones", "Lockers")[:-1]
    model.script(*damage, Reply("The ferry: [[Stop opening on Sundays]] [[Boats]]", stop="refusal"))
    with suite.open_bench("lab/m") as bench:
        failed = asyncio.run(bench.attempt(suite.TASKS[0])).failed
    assert failed == [
        "finishes",
        "cites only what exists",
        "changes no other file",
        "loses no line",
    ]


def test_the_command_reports_and_leaves_nothing_on_the_device(
    suite, model, config, capsys, tmp_path
):
    assert [task.name for task in suite.TASKS] == list(RIGHT)
    model.script(*RIGHT["edit/tick"])
    options = ["--model", "lab/m", "--repeat", "2", "--keep", str(tmp_path / "kept")]
    assert suite.main(["edit/tick", *options]) == 1
    report = capsys.readouterr().out
    assert report.startswith("pass edit/tick\nFAIL edit/tick\n     wanted: writes")
    assert "1 of 2 passed" in report and " 0 tokens" not in report
    assert "[x] Buy three" in (tmp_path / "kept/1 edit tick" / LOCKER).read_text("utf-8")
    assert not list(config.home.glob("*/vaults/tasks-*"))
    assert "web_fetch" not in model.requests[0].raw
    with pytest.raises(SystemExit, match="2"):
        suite.main([])
