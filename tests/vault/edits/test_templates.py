from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.vault.test_periodic import core, plugins
from vaultos.errors import EditRefused, Forbidden
from vaultos.vault import edits
from vaultos.vault.edits import daily
from vaultos.vault.obsidian.templater import commands
from vaultos.vault.scope import Scope

WHEN = datetime(2027, 1, 31, 9, 5, tzinfo=ZoneInfo("UTC"))
SETTINGS = {"Agent/Settings.md": "---\ntimezone: UTC\ncapture_heading: Log\n---\n"}
DAYS = core("YYYY-MM-DD", template="T") | SETTINGS
FOLDERS = {
    "trigger_on_file_creation": True,
    "templates_folder": "T",
    "folder_templates": [
        {"folder": "/", "template": "T/Any.md"},
        {"folder": "People", "template": "T/Person.md"},
        {"folder": "People/Old", "template": ""},
    ],
    "file_templates": [{"regex": "(", "template": "T/Any"}, {"regex": "n+", "template": "T/Any"}],
}
TEMPLATES = {"T/Any.md": "any\n", "T/Person.md": "---\nkind: person\n---\n# <% tp.file.title %>\n"}


def made(make_desk, template, path="A/B/2027-03-02"):
    desk = make_desk({"T.md": template})
    plan = desk.do(edits.create_from_template, path, "T", when=WHEN)
    return desk.vault.read(f"{path}.md"), " ".join(plan.warnings)


def test_dates_titles_and_cursors(make_desk):
    expected = {
        "<% tp.date.now() %> <%tp.date.now('Do MMM', -7)%>": "2027-01-31 24th Jan",
        '<% tp.date.now("MM-DD", "P1M") %> <% tp.date.now("YYYY", "P-1Y") %>': "02-28 2026",
        '<% tp.date.now("DD", +1, tp.file.title, "YYYY-MM-DD") %>': "03",
        '<% tp.date.tomorrow() %> <% tp.date.yesterday("ddd") %>': "2027-02-01 Sat",
        '<% tp.date.weekday("MM-DD", 7, tp.file.title, "YYYY-MM-DD") %>': "03-07",
        "<% tp.file.folder() %> <% tp.file.folder(true) %>": "B A/B",
        "<% tp.file.path(true) %>": "A/B/2027-03-02.md",
        "<% tp.file.creation_date() %>|<% tp.file.cursor(1) %>|": "2027-01-31 09:05||",
        "<% moment(tp.file.title).subtract(1, 'M').endOf('month').format('L') %>": "02/28/2027",
        "<% moment('2027-W09', 'YYYY-[W]WW').day(0).format('MM-DD') %>": "02-28",
        "<% moment('{{title}}').startOf('isoWeek').locale('de').format('dddd') %>": "Montag",
        "<% day = moment('2 mayo 2027', 'D MMMM YYYY', 'es').format('M') %>": "5",
        "a\n\n<%- 'b' -%>\n\nc \n <%_ 'd' _%> \n e": "a\nb\ncde",
    }
    note, _ = made(make_desk, "\n~".join(expected))
    assert dict(zip(expected, note.text.split("\n~"), strict=True)) == expected


def test_variables_are_worked_out_unless_a_script_needs_them(make_desk):
    template = "<%* let d = moment(tp.file.title)\nlet e = d.clone().add(1, 'd') -%>\n"
    note, warning = made(make_desk, template + "<%* tR += `${d.date()} ${e.format('DD')}` %>")
    assert (note.text, warning) == ("2 03", "")
    template += "<% tp.user.moon(d) %> <% e.date() %> "
    note, _ = made(make_desk, template + "<% tp.file.title %>", "2027-03-03")
    assert note.text == template + "2027-03-03"


@pytest.mark.parametrize(
    "front",
    [
        "mood: <% tp.system.prompt('Mood: #1') %>",
        "mood: <% x ? 'a' : \"b\" %>",
        'mood: "<% tp.system.prompt("How?") %>"',
        "moods:\n  - <% x ? 'a' : \"b\" %>",
        "moods: [a, <% f('a', \"]\") %>]",
        "<%* if (x) { -%>\nmood: 1\n<%* } -%>",
        "moods:\n  - a\n<%* tR += f({a: 1}) %>\n  - b",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_javascript_is_left_and_named_and_the_yaml_stays_valid(make_desk, front, newline):
    template = f"---\nday: <% tp.date.now() %>\n{front}\nlast: 1\n---\nText\n"
    note, warning = made(make_desk, template.replace("\n", newline))
    assert (str(note.get("day")), note.get("last")) == ("2027-01-31", 1)
    assert len(list(commands(note.text))) == front.count("<%")
    assert all(each.code in note.text and each.code.strip() in warning for each in commands(front))


@pytest.mark.parametrize("value", ["1", "<% name %>"])
def test_a_script_above_the_properties_does_not_make_a_private_note_public(make_desk, value):
    template = f"<%*\nconst name = await ask()\n-%>\n---\nprivate: true\nn: {value}\n---\nText\n"
    note, _ = made(make_desk, template)
    assert note.get("private") is True and "const name = await ask()" in note.text


def test_a_title_stays_text(make_desk):
    template = "---\nname: <% tp.file.title %>\n---\n<% f('{{title}}') %> <% open"
    note, _ = made(make_desk, template, "'); run(); ('")
    assert note.get("name") == "'); run(); ('"
    assert note.body == "<% f('{{title}}') %> <\u200b% open"


def test_runaway_commands_are_left_or_refused(make_desk):
    doubling = "".join(f"let a{n + 1} = a{n} + a{n};" for n in range(60))
    template = f"<%* let a0 = 'x';{doubling} %><% {'(' * 3000}1 %><% moment().add(999999999,'y') %>"
    assert made(make_desk, template)[0].text == template
    with pytest.raises(EditRefused, match="over 2000 commands"):
        made(make_desk, "<% 1 %>" * 2001)


def test_given_text_never_becomes_a_command(make_desk):
    script = "<%* tR += `\n\n## Log\n\n## End\n` + f() %>\n"
    desk = make_desk(DAYS | {"T.md": script})
    desk.do(daily.capture, "${run()} <% run() %>", WHEN)
    desk.do(daily.append, "2027-01-31", "${run()} <%* run() %>", "Log")
    desk.do(edits.create_from_template, "A", "T", "---\na: <% run() %>\n---\n<% run() %>")
    for path in ("Days/2027-01-31.md", "A.md"):
        assert [each.text for each in commands(desk[path])] == [script.strip()]
        assert "run()" in desk[path]
    with pytest.raises(EditRefused, match="Templater command"):
        desk.do(edits.create_from_template, "B", "T", '---\na: "\\x3c% run() %>"\n---\n')


def test_periodic_notes_placeholders(make_desk):
    periods = {
        name: {"enabled": True, "folder": "P", "template": name, "format": pattern}
        for name, pattern in {"daily": "DD.MM.YYYY", "weekly": "", "monthly": ""}.items()
    }
    templates = {
        "daily.md": "{{date}} {{yesterday}} {{date+1M:MMM}} {{date-2d}} {{monday:D}}",
        "weekly.md": "{{title}} {{sunday:MM-DD}} {{ Saturday :MM-DD}}",
        "monthly.md": "{{month-1M}} {{month:Do MMMM}}",
    }
    desk = make_desk(plugins(periodic_notes=periods) | templates)
    for words in ("2027-03-02", "week of 2027-03-02", "P/2027-03.md"):
        desk.do(daily.append, words, "x")
    assert desk["P/02.03.2027.md"] == "02.03.2027 01.03.2027 Apr 28.02.2027 {{monday:D}}\n\nx"
    assert desk["P/2027-W10.md"] == "2027-W10 02-28 03-06\n\nx"
    assert desk["P/2027-03.md"] == "2027-02 1st March\n\nx"


@pytest.mark.parametrize("heading", ["📝 Log", "**LOG** ✍️", ":LiPen: Log", "1️⃣ Log"])
def test_a_heading_is_found_behind_its_ornaments(make_desk, heading):
    desk = make_desk(DAYS | {"T.md": f"## Work log\n\n## {heading}\n\n## End\n"})
    desk.do(daily.capture, "one", WHEN)
    assert desk["Days/2027-01-31.md"] == f"## Work log\n\n## {heading}\n- 09:05 one\n\n## End\n"


def test_a_profile_makes_no_open_twin_of_a_hidden_note(make_desk):
    files = {"Days/2027-01-31 dimanche.md": "---\nprivate: true\n---\n"}
    english = {"Agent/Settings.md": "---\nlocale: en\ntimezone: UTC\n---\n"}
    desk = make_desk(core("YYYY-MM-DD dddd") | files | english)
    with pytest.raises(Forbidden, match=r"may not write Days/2027-01-31 Sunday\.md"):
        desk.scoped(Scope("personal")).do(daily.capture, "one", WHEN)


@pytest.mark.parametrize(
    ("settings", "path", "text"),
    [
        ({}, "People/Old/Ann", "---\nkind: person\n---\n# Ann\nHi\n"),
        ({}, "Peoples/Ann", "any\n\n# Ann\nHi\n"),
        ({}, "T/Ann", "# Ann\nHi\n"),
        ({}, "Agent/Ann", "# Ann\nHi\n"),
        ({"trigger_on_file_creation": False}, "People/Ann", "# Ann\nHi\n"),
        ({"trigger_on_file_creation_mode": "regex"}, "People/Ann", "any\n\n# Ann\nHi\n"),
        ({"trigger_on_file_creation_mode": "regex"}, "People/Bo", "# Ann\nHi\n"),
    ],
)
def test_templaters_rules_give_a_new_note_its_template(make_desk, settings, path, text):
    desk = make_desk(plugins(templater_obsidian=FOLDERS | settings) | TEMPLATES)
    desk.do(edits.new_note, path, "# Ann\nHi\n")
    assert desk[f"{path}.md"] == text


def test_a_daily_note_without_a_template_gets_its_folders(make_desk):
    desk = make_desk(plugins(templater_obsidian=FOLDERS) | TEMPLATES | SETTINGS)
    desk.do(daily.capture, "one", WHEN, period="2027-03-02")
    assert desk["2027-03-02.md"] == "any\n\n## Log\n- 09:05 one\n"
