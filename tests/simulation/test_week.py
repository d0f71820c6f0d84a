"""A week of the example vault's business, with both agents on one phone."""

import json
import re
from collections import Counter

import pytest

from tests.calendars.conftest import feed  # noqa: F401
from tests.calendars.files import ics
from tests.mail.smtp import post  # noqa: F401
from tests.simulation.simulation import call
from tests.tools.web.conftest import site  # noqa: F401
from vaultos.vault.syntax.kanban import Board

pytestmark = pytest.mark.full

BOOKS, BOARD, LOG = "Business/Numbers/Books.xlsx", "Business/Board.md", "Business/Log.md"
REPORT = "Business/Reports/2027-01-04 Weekly report.md"
OWN = "Agent/Profiles/personal"
BY_MONTH = """SELECT substr(Date, 1, 7) AS month,
    sum("Repairs and builds" + "Counter sales" + "Second-hand bikes") AS takings
    FROM t GROUP BY month"""

# Each of these words is in one personal place, beside the word "clinic".
PERSONAL = {
    "note": "quillwort",
    "calendar": "bladderwrack",
    "capture": "samphire",
    "chat": "toadflax",
    "memory": "eyebright",
    "pinned fact": "cowslip",
    "reminder": "feverfew",
}


def last_result(request):
    return next(each["content"] for each in reversed(request.messages) if each["role"] == "tool")


def takings(request):
    """The sums in the result of `table`, in words."""
    results = "\n".join(each["content"] for each in request.messages if each["role"] == "tool")
    return ", ".join(map(" took ".join, re.findall(r"(\d{4}-\d\d) \| ([\d.]+)", results)))


class Week:
    """The owner's days, in order. Each checks what the owner would see that day."""

    def __init__(self, sim, cli, post, site, feed):  # noqa: F811
        self.sim, self.post, self.site = sim, post, site
        self.prices = f"http://127.0.0.1:{site.port}/prices"
        self.show_price("4.10")
        daily = "DTSTART:20270104T150000Z|RRULE:FREQ=DAILY"
        feed.answer = 200, ics(f"SUMMARY:Clinic {PERSONAL['calendar']}|{daily}")
        sim.configure('[calendars.home]\nurl_env = "FEED_URL"')
        sim.configure('[web]\nallow_private = ["127.0.0.1"]')
        sim.configure(post.table(extra='profiles = ["ceo"]'))
        sim.write("Journal/Health.md", f"The clinic prescribed {PERSONAL['note']}.\n")
        sim.write(LOG, "# Log\n")
        sim.write(f"{OWN}/USER.md", f"- Goes to the clinic for {PERSONAL['pinned fact']}.\n")
        self.edit("Agent/Settings.md", "model:\n", "model: lab/personal\n")
        self.edit("Agent/Profiles/ceo/SOUL.md", "approval:", "model: lab/ceo\napproval:")
        self.edit(f"{OWN}/Jobs/Morning briefing.md", ": false", ": true")
        job = ["Weekly report", "Write the weekly report.", "--schedule", "mondays at 8"]
        cli(sim.vault, "job", "new", *job, "--skill", "ceo-weekly-report", "--profile", "ceo")
        self.edit("Agent/Profiles/ceo/Jobs/Weekly report.md", "", "")  # to date it by our clock
        sim.script(
            "Give me my briefing",
            call("agenda"),
            lambda request: f"Good morning. {last_result(request)}",
        )

    def edit(self, path, old, new):
        text = self.sim.read(path)
        assert old in text
        self.sim.write(path, text.replace(old, new, 1))

    def show_price(self, price):
        page = f"<h1>Saltmarsh trade prices</h1><p>Inner tube: {price}</p><p>Chain: 9.00</p>"
        self.site.add("/prices", page, "text/html")

    def morning(self, day):
        for time in ("07:30", "08:00", "09:00"):
            self.sim.at(f"2027-01-{day:02} {time}")

    def ask(self, text, *replies, reply_to=None):
        self.sim.script(text, *replies)
        self.sim.say(text, reply_to)

    def answered(self, words):
        sent = self.sim.hears(words)
        self.sim.settle()
        return sent

    def monday(self):
        """The report, a reply to it and a file, between words with `personal`."""
        sim = self.sim
        sim.script(
            "Write the weekly report",
            call("table", path=BOOKS),
            call("table", path=BOOKS, sql=BY_MONTH, sheet="Takings"),
            call("agenda", days="next 7 days"),
            lambda request: call("write_note", path=REPORT, content=f"{takings(request)}.\n"),
            lambda request: f"Takings fell: {takings(request)}. See [[{REPORT[:-3]}]].",
        )
        self.morning(4)
        self.report = self.answered("Takings fell")
        sums = "2026-10 took 12180, 2026-11 took 10500, 2026-12 took 7700"
        assert self.report["shown"].startswith("ceo:") and sums in self.report["shown"]
        assert sums in sim.read(REPORT)
        assert "Saltmarsh" in last_result(sim.requests("Write the weekly report")[3])

        sim.say(f"/note Ask the clinic about {PERSONAL['capture']}")
        self.answered("Daily/2027-01-04")
        self.ask(
            f"Is {PERSONAL['chat']} what the clinic gave me?",
            call("search", query="clinic"),
            call("remember", fact=f"The clinic says that Maren must avoid {PERSONAL['memory']}."),
            f"No, it was {PERSONAL['note']}.",
        )
        assert not self.answered("No, it was")["shown"].startswith("ceo:")

        self.ask(
            "Why did they fall? Was I away at the clinic?",
            call("search", query="clinic"),
            call("search_conversations", query="clinic"),
            call("read_note", path="Journal/Health.md"),
            call("read_note", path="Daily/2027-01-04.md"),
            call("events", days="this week"),
            "December has fewer days in the books.",
            reply_to=self.report,
        )
        answer = self.answered("fewer days")
        assert answer["shown"].startswith("ceo:")
        assert sums in sim.requests("Why did they fall? Was I away at the clinic?")[0].raw

        self.ask("Send me the books", call("send_file", path=BOOKS), "Here.", reply_to=answer)
        self.answered("Here.")
        assert sim.telegram.documents() == [("Books.xlsx", sim.vault.locate(BOOKS).read_bytes())]

    def tuesday(self):
        """A reminder is set with `personal`, and a watch with `ceo`."""
        sim, errand = self.sim, f"Fetch the {PERSONAL['reminder']} from the clinic"
        self.morning(5)
        self.ask(f"Remind me on Friday: {errand}", call("remind", text=errand, when="friday"), "Ok")
        self.answered("Reminder set for Friday 8 January 2027 at 09:00")

        job = {"name": "Prices", "prompt": "Tell me of new prices.", "schedule": "daily at 8"}
        self.ask(
            f"Check {self.prices} each morning",
            call("schedule_job", watch=self.prices, **job),
            "I will watch it.",
            reply_to=self.report,
        )
        sim.press(sim.hears(f"may fetch {self.prices}"), "Yes")
        self.answered("I will watch it.")
        sim.script(
            "Tell me of new prices.",
            lambda request: "New price. " + re.search(r"\+ (Inner tube: [\d.]+)", request.raw)[1],
        )

    def wednesday(self):
        """A card asks, `serve` is killed, and the answer comes hours later."""
        sim, lane = self.sim, "## For the agent\n\n"
        self.morning(6)
        sim.script(
            "Draft the order for inner tubes",
            call("append_note", path=LOG, text="Counted the tubes."),
            call("clarify", question="How many tubes?"),
            lambda request: call("append_note", path=LOG, text=last_result(request)),
            "The order is drafted.",
        )
        self.edit(BOARD, lane, f"{lane}- [ ] Draft the order for inner tubes\n")
        sim.settle()
        sim.at(60)
        question = self.answered("How many tubes?")
        self.ask("When is the clinic open?", f"Until five, for {PERSONAL['note']}.")
        self.answered("Until five")

        sim.kill()
        sim.at("2027-01-06 18:00")
        sim.start()
        sim.say("Forty of them", reply_to=question)
        assert self.answered("The order is drafted.")["shown"].startswith("ceo:")
        assert "Forty of them" in sim.read(LOG)
        lanes = {card.title[:15]: card.lane for card in Board(sim.vault.read(BOARD)).cards}
        assert lanes["Draft the order"] == "Done"

    def thursday(self):
        """The page has changed. One mail is approved, and another refused."""
        sim = self.sim
        assert not sim.requests("Tell me of new prices.")
        self.show_price("4.60")
        self.morning(7)
        news = self.answered("New price. Inner tube: 4.60")

        order = {"to": "orders@example.org", "subject": "Order", "body": "Forty tubes, please."}
        self.ask("Mail them the order", call("send_mail", **order), "It has gone.", reply_to=news)
        asked = sim.hears("Forty tubes, please.")
        assert "To: orders@example.org" in asked["shown"] and not self.post.sent
        sim.press(asked, "Yes")
        sim.press(asked, "Yes")
        self.answered("It has gone.")

        protest = order | {"subject": "Prices", "body": "This is robbery."}
        self.ask("Complain to them", call("send_mail", **protest), "I held it back.", reply_to=news)
        sim.press(refused := sim.hears("This is robbery."), "No")
        self.answered("I held it back.")
        assert "declined" in last_result(sim.requests("Complain to them")[-1])
        sim.press(refused, "Yes")  # too late
        sim.settle()

    def friday(self):
        """The reminder comes, and then the chat turns to `ceo` for good."""
        sim = self.sim
        assert not sim.heard("Reminder: Fetch")
        self.morning(8)
        reminder = self.answered(f"Reminder: Fetch the {PERSONAL['reminder']}")
        sim.say("/profile ceo")
        sim.settle()
        self.ask("What is left this week?", call("agenda", days="this week"), "Nothing is left.")
        assert self.answered("Nothing is left.")["shown"].startswith("ceo:")
        self.ask("I have fetched it", "Well done.", reply_to=reminder)
        assert not self.answered("Well done.")["shown"].startswith("ceo:")

    def weekend(self):
        """Nothing happens, though `serve` is killed once more and later restarted."""
        sim = self.sim
        sent = len(sim.telegram.sent)
        sim.kill()
        sim.start()
        self.morning(9)
        sim.stop()
        sim.start()
        self.morning(10)
        sim.at("2027-01-11 06:00")
        assert sim.telegram.sent[sent:] == []

    def check_that_nothing_was_done_twice(self):
        sim = self.sim
        assert [mail["Subject"] for _, mail in self.post.sent] == ["Order"]
        assert sim.read(LOG).count("Counted") == sim.read(LOG).count("Forty") == 1
        assert sim.read("Daily/2027-01-04.md").count(PERSONAL["capture"]) == 1
        for folder in ("Business/Reports", "Business/Results"):
            assert len(list(sim.vault.locate(folder).iterdir())) == 1
        assert len(sim.telegram.documents()) == 1
        assert len(self.site.requests) == 6  # when it was approved, and on five mornings
        assert len(sim.heard("Good morning.")) == 5
        assert [text for text, n in Counter(sim.telegram.texts()).items() if n > 1] == []
        # Each step of each script was asked for once, and those of the briefing once a day.
        for words, replies in sim.scripts.items():
            times = 5 if words == "Give me my briefing" else 1
            assert len(sim.requests(words)) == times * len(replies), words

    def check_that_nothing_personal_reached_the_ceo(self):
        seen = {"personal": "", "ceo": ""}
        for request in self.sim.model.requests:
            seen[request.body["model"]] += request.raw.lower()
        assert [place for place, word in PERSONAL.items() if word not in seen["personal"]] == []
        assert [place for place, word in PERSONAL.items() if word in seen["ceo"]] == []


def test_a_week(sim, cli, post, site, feed, monkeypatch):  # noqa: F811
    monkeypatch.delenv("VAULTOS_MODEL")  # each profile names its own, so requests are told apart
    week = Week(sim, cli, post, site, feed)
    sim.start()
    week.monday()
    week.tuesday()
    week.wednesday()
    week.thursday()
    week.friday()
    week.weekend()
    week.check_that_nothing_was_done_twice()
    week.check_that_nothing_personal_reached_the_ceo()
    for request in sim.model.requests:  # here, with every optional toolset on offer
        assert len(request.messages[0]["content"] + json.dumps(request.body["tools"])) < 10_000
