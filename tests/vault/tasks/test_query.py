from datetime import date
from unicodedata import normalize

import pytest

from tests.vault.tasks.plugin import plugin, statuses
from vaultos.vault.scope import Scope
from vaultos.vault.tasks import run_query
from vaultos.vault.tasks.statements import QueryError

TODAY = date(2031, 4, 9)
FILES = {
    "Home/Garden.md": """\
---
area: shed
---
# Beds
- [ ] weed #garden 📅 2031-04-08
  - [ ] hoe ⏫ ⏳ 2031-04-09 🆔 hoe
  - a remark
- [/] sow 🔁 every monday 🛫 2031-04-20 ⛔ hoe #garden #seed
# Shed
- [x] oil ➕ 2031-03-01 ✅ 2031-04-02
- [-] paint ❌ 2031-04-03
""",
    "Work/Café/List 2.md": "- [!] pay [priority:: low] [due:: 2031-04-16]\n"
    "- [ ] bill 📅 2031-02-30\n",
}


def ask(vault, text, this=""):
    return run_query(vault, text, this, today=TODAY)


def names(vault, text, this=""):
    return " ".join(task.description.split()[0] for task in ask(vault, text, this).tasks)


def check(vault, table, this=""):
    assert {text: names(vault, text, this) for text in table} == table


@pytest.mark.parametrize("variant", ["clean", "BOM, CRLF and NFD"])
def test_filters(make_vault, variant):
    files = FILES
    if variant != "clean":
        files = {normalize("NFD", k): "\ufeff" + v.replace("\n", "\r\n") for k, v in FILES.items()}
    table = {
        "": "sow weed hoe pay bill oil paint",
        "not done": "sow weed hoe pay bill",
        "DONE": "oil paint",
        "done last week": "oil",
        "cancelled in 2031-04": "paint",
        "created before this month": "oil",
        "due before today": "weed",
        "due in one week": "pay",
        "due on or before next week": "weed pay",
        "due in or after 2031-04-09 2031-04-10": "pay",
        "scheduled today": "hoe",
        "starts before today\nnot done": "weed hoe pay bill",
        "happens this week": "weed hoe",
        "no happens date": "bill oil paint",
        "has due date": "weed pay bill",
        "due date is invalid": "bill",
        "status.type is in_progress": "sow",
        "status.name includes unknown": "pay",
        "priority is above none": "hoe",
        "priority below none": "pay",
        "is recurring": "sow",
        "recurrence includes every week on Monday": "sow",
        "is blocked": "sow",
        "is blocking": "hoe",
        "has depends on": "sow",
        "id includes HOE": "hoe",
        "tags include seed": "sow",
        "tag regex matches /^#garden$/": "sow weed",
        "no tags\nnot done\nexclude sub-items": "pay bill",
        "heading includes shed": "oil paint",
        "path includes café/": "pay bill",
        "root includes work/\nfolder regex matches /Café\\/$/\nfilename includes 2.md": "pay bill",
        "description regex does not match /[EO]/i": "pay bill paint",
        "(is blocked) OR (has id) AND (done)": "sow",
        "((is blocked) OR (has id)) AND NOT (has tags)": "hoe",
        "(heading includes (a) and b (c) d) OR (has id)": "hoe",
        "(has tags) XOR (has due date)": "sow pay bill",
        "NOT [not done] AND [description regex matches /(oil)/]": "oil",
        '"has id" OR "is blocked"': "sow hoe",
        "# {{anything}}\n(has id) \\\n  OR (is blocked) {{! why }}": "sow hoe",
    }
    check(make_vault(files), table)


def test_sorting_and_limits(make_vault):
    vault = make_vault(FILES)
    table = {
        "sort by description": "bill hoe oil paint pay sow weed",
        "not done\nsort by due": "bill weed pay sow hoe",
        "not done\nsort by priority reverse\nsort by path reverse": "pay bill sow weed hoe",
        "sort by tag 2\nlimit to 2 tasks": "sow weed",
        "sort by happens\nlimit 3": "weed hoe pay",
    }
    check(vault, table)
    assert str(ask(vault, "limit 1")).endswith("\n1 of 7 tasks")
    urgencies = [round(task.urgency, 2) for task in ask(vault, "not done").tasks]
    assert urgencies == [-1.05, 11.21, 11.0, 5.6, 1.95]


def test_groups_say_what_their_limit_leaves_out(make_vault):
    result = ask(
        make_vault(FILES), "not done\ngroup by root\ngroup by tags reverse\nlimit groups 1"
    )
    assert [line for line in str(result).splitlines() if line[0] != "-"] == [
        *("#### Home/", "##### #seed", "##### #garden (1 of 2)", "##### (No tags)"),
        *("#### Work/", "##### (No tags) (1 of 2)", "3 of 5 tasks"),
    ]
    assert result.to_json()[0]["groups"] == [("Home/", "#seed"), ("Home/", "#garden")]
    assert dict(zip(result.columns, result.rows[0], strict=True))["depends_on"] == ("hoe",)


def test_layout_and_explain(make_vault):
    text = "due before tomorrow\nshow tree\nhide tags\nhide due date\nshow urgency\nexplain"
    assert str(ask(make_vault(FILES), text)).splitlines() == [
        *("This query means:", "  due date is on or before 2031-04-09", ""),
        "- [ ] weed (urgency 11.21)  Home/Garden.md:5",
        *("  - [ ] hoe ⏫ ⏳ 2031-04-09 🆔 hoe", "  - a remark", "1 task"),
    ]


def test_placeholders_presets_and_the_notes_defaults(make_vault):
    defaults = "---\nTQ_extra_instructions: |\n  not done\n  has due date\n---\n"
    vault = make_vault({**FILES, "Work/Board.md": defaults})
    table = {
        "path includes {{query.file.path}}\ndone": "oil paint",
        "heading includes {{ query.file.property('Area') }}": "oil paint",
        "preset this_folder_only\npreset hide_everything\nhas due date": "weed",
        "NOT ({{preset.this_root}})": "pay bill",
    }
    check(vault, table, "Garden")
    assert names(vault, "", "Board") == "weed pay bill"
    assert ask(vault, "has id", "Board").sources == ["Work/Board.md"]


def test_the_plugins_settings(make_vault):
    settings = plugin(
        globalFilter="#task",
        globalQuery="path does not include Old",
        taskFormat="tasksPluginEmoji",
        presets={"waiting": "status.type is ON_HOLD", "loop": "preset loop"},
        statusSettings=statuses(("?", "Asked", "ON_HOLD", "x"), ("i", "Idea", "NON_TASK", "i")),
    )
    text = "- [?] a #task\n- [i] b #task #x\n- [ ] c\n- [ ] d #task [due:: 2031-01-01]"
    vault = make_vault({**settings, "A.md": text, "Old.md": "- [ ] e #task"})
    table = {
        "not done": "d a",
        "not done\nignore global query": "d e a",
        "preset waiting": "a",
        "has tags": "b",
        "description includes task": "",
        "has due date": "",
    }
    check(vault, table)
    assert ask(vault, "not done").count() == "2 tasks, within the global query"
    with pytest.raises(QueryError, match="nested"):
        ask(vault, "preset loop")


def test_a_task_whose_fields_the_plugin_cannot_see_is_named(make_vault):
    result = ask(make_vault({"A.md": "- [ ] a 📅 2031-04-09 and call"}), "due today")
    assert (result.total, result.sources) == (0, ["A.md"])
    assert "A.md:1" in result.warnings[0]


def test_what_is_not_done_as_written_is_named(make_vault):
    vault = make_vault(FILES)
    for text, expected in {
        "done\nsort by function 1": "Line 2, `sort by function 1`: this is JavaScript",
        "due in next 7 days": "due date is on 2031-04-16",
        "due date is before today": "Write `due before today`",
        "sort by due desc": "'desc' is ignored",
        'path includes "Home"': "quotes",
    }.items():
        assert expected in " ".join(ask(vault, text).warnings)
    unsorted = ask(vault, "sort by function task.lineNumber\nlimit 1")
    assert len(unsorted.tasks) == 7 and "limit was not applied" in unsorted.warnings[1]


def test_an_error_names_the_line_and_the_way_out(make_vault):
    vault = make_vault({**FILES, "Long.md": "- [ ] " + "a" * 60 + "!"})
    for text, expected in {
        "done\n\nfilter by function task.isDone": "Line 3, .*JavaScript",
        "(done) OR (filter by function true)": "JavaScript",
        "has no due date": "`no due date`",
        "due today\\nnot done": "real line break",
        "overdue": "due before today",
        "due someday": "'someday' is not a day",
        "due on 2031-02-30": "is not a day",
        "due <% tp.date.now() %>": "template",
        "due {{date}}": "template",
        "(done) or (has id)": "capitals",
        "done AND (due today)": "brackets",
        "((done) OR (has id)": "brackets",
        "priority is urgent": "highest, high",
        "sort by size": "Use one of",
        "hide all": "task count",
        "limit many": "limit 20",
        "preset none": "this_file",
        "path includes {{query.file.path}}": "needs `this`",
        "path regex matches Home": "/PATTERN/",
        "description regex matches /(a|aa)+$/": "Line 1, .*too slow",
        "(" * 500 + "done" + ")" * 500: "nested",
        "done\n" * 9000: "longer than",
        "group by tags\n" * 11: "levels",
    }.items():
        with pytest.raises(QueryError, match=expected):
            ask(vault, text)


def test_a_hidden_task_blocks_nothing_and_is_not_counted(make_vault):
    vault = make_vault({"A.md": "- [ ] a ⛔ b", "Health/B.md": "- [ ] b 🆔 b"})
    assert ask(vault, "is blocked").sources == ["A.md", "Health/B.md"]
    scoped = vault.scoped(Scope("personal", deny=("Health",)))
    assert (names(scoped, "is blocked"), ask(scoped, "").total) == ("", 1)
