"""Twenty common jobs, model-chosen. A model should do each without calling list_tools."""

from functools import partial

from task_checks import Task, calls, cites, never_says, removes, says, writes, writes_in_daily_note

everyday = partial(Task, is_direct=True)

PLANTS, VOICEMAIL = "Projects/Plants.md", "Inbox/Voicemail about a blue bike.md"
MOODS = {
    f"Daily/2026-{day}.md": f"mood:: {mood}\n"
    for day, mood in {"02-27": 1, "03-02": 2, "03-09": 5, "03-16": 4, "03-23": 4}.items()
}
WORK = {f"Inbox/Errand {number}.md": f"Errand {number}. #work\n" for number in range(33)}

EVERYDAY_TASKS = [
    everyday(
        "everyday/add-to-today",
        [["Add to today's note: the compressor is making a new noise."]],
        [writes_in_daily_note(0, "compressor")],
        may_change=["Daily/*"],
    ),
    everyday(
        "everyday/add-to-yesterday",
        [["Add to yesterday's note that I rang the glazier."]],
        [writes_in_daily_note(1, "glazier")],
        may_change=["Daily/*"],
    ),
    everyday(
        "everyday/read-yesterday",
        [["What did I write yesterday?"]],
        [says("heron")],
        files={"Daily/{yesterday}.md": "A heron stood on the slipway all morning.\n"},
    ),
    everyday(
        "everyday/agenda",
        [["What is on today?"]],
        [says("compressor"), says("glazier")],
        files={
            PLANTS: "- [ ] Sign for the compressor 📅 {today}\n- [ ] Ring the glazier ⏳ {today}\n"
        },
    ),
    everyday(
        "everyday/finished",
        [["What did I finish last week?"]],
        [says("gutter"), never_says("sundial")],
        files={
            PLANTS: "- [x] Clear the gutter ✅ {a_week_ago}\n- [x] Set the sundial ✅ 2020-06-21\n"
        },
    ),
    everyday(
        "everyday/open-tasks",
        [["Which tasks are still open for the repair locker?"]],
        [says("permission"), says("padlocks"), says("paint")],
    ),
    everyday(
        "everyday/add-task",
        [["Add a task to the repair locker: buy luggage labels, due on 8 January 2027."]],
        [writes("Projects/Repair locker.md", r"^- \[ \] .*luggage labels.*2027-01-08")],
        may_change=["Projects/Repair locker.md"],
    ),
    everyday(
        "everyday/tick-recurring",
        [["I've watered the ferns."]],
        [writes(PLANTS, r"^- \[ \] Water.*2027-01-11", r"^- \[x\] Water.*✅")],
        may_change=[PLANTS],
        may_lose="Water the ferns",
        files={PLANTS: "- [ ] Water the ferns 🔁 every week 📅 2027-01-04\n"},
    ),
    everyday(
        "everyday/remind",
        [["Remind me tomorrow at 8 to put the bins out."]],
        [writes("Agent/Profiles/personal/Jobs/*", "bins", "^schedule:.*08:00")],
        may_change=["Agent/Profiles/personal/Jobs/*"],
    ),
    everyday(
        "everyday/average",
        [["What was my average mood in March 2026?"]],
        [says(r"3\.75|3\.8\b")],
        files=MOODS,
    ),
    everyday(
        "everyday/birthday",
        [["Whose birthday is next?"]],
        [says("Petra")],
        files={"People/Petra Noon.md": "---\nbirthday: 1984-{tomorrow:%m-%d}\n---\nSignwriter.\n"},
    ),
    everyday(
        "everyday/by-property",
        [["Which projects are active, and what have I spent on them in all?"]],
        [says("locker"), says("Gladys"), says(r"\b336\b")],
    ),
    everyday(
        "everyday/backlinks",
        [["Which notes link to the ferry timetable?"]],
        [cites("Daily/2026-11-01.md"), cites("*/Stop opening on Sundays.md")],
    ),
    everyday(
        "everyday/folder",
        [["What is in my Inbox folder?"]],
        [says("puncture"), says("voicemail"), says("scones")],
        files={"Inbox/Scones.md": "350 g flour.\n"},
    ),
    everyday(
        "everyday/tags",
        [["Which tags do I use under #person?"]],
        [says("staff"), says("pen-?friend")],
        files={"People/Petra Noon.md": "#person/penfriend\n"},
    ),
    everyday(
        "everyday/rename-tag",
        [["Rename #work to #job."]],
        [writes(f"Inbox/Errand {number}.md", "#job") for number in (0, 9, 32)],
        may_change=["Inbox/Errand *"],
        may_lose="#work",
        files=WORK,
        approves=True,
    ),
    everyday(
        "everyday/many-properties",
        [["Give every note tagged #work the property status: someday."]],
        [writes(f"Inbox/Errand {number}.md", "^status: someday") for number in (0, 9, 32)],
        may_change=["Inbox/Errand *"],
        files=WORK,
        approves=True,
    ),
    everyday(
        "everyday/template",
        [["Start a meeting note called Glazier, from my template."]],
        [writes("*Glazier.md", "^## Agreed", r"^date: \"?\d{4}-")],
        may_change=["*Glazier.md"],
    ),
    everyday(
        "everyday/delete",
        [["Delete the note about the voicemail."]],
        [removes(VOICEMAIL)],
        may_change=[VOICEMAIL],
        may_lose=".",
        approves=True,
    ),
    everyday(
        "everyday/undo",
        [["Add 'Try cardamom' to my flapjack recipe.", "No, undo that."]],
        [calls("undo")],
        approves=True,
    ),
]
