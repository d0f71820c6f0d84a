"""Searching past conversations, through the index."""

from datetime import datetime, timedelta

import pytest

from tests.memory.conftest import SOUL
from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Prefix,
    Reasoning,
    Rewind,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.errors import UsageError
from vaultos.index.types import SearchRequest
from vaultos.memory.conversations import search_conversations
from vaultos.vault.settings import local_now


def keep(vault, *entries, on=datetime(2026, 3, 1), profile="personal", **properties):
    at = f"{on:%A %Y-%m-%d %H:%M} UTC"
    entries = [UserMessage(x, at=at) if isinstance(x, str) else x for x in entries]
    return Transcripts(vault, profile, "desk").create("Talk", on, properties, entries).path


def matches(desk, query, **options):
    options = {"scope": desk.context.profile.scope, "mode": "keyword"} | options
    request = SearchRequest(query, **options)
    return search_conversations(desk.context.index, desk.vault, request).found


def found(desk, query, **options):
    return [match.path for match in matches(desk, query, **options)]


def test_only_what_was_said_matches(desk, vault):
    keep(
        vault,
        Prefix("start", "lab/m", "instructed"),
        UserMessage("Which tea?", (Context("recall", "recalled"),), at="Sunday"),
        AssistantMessage((Reasoning("pondered"), ToolCall("1", "search", '"argued"')), "lab/m"),
        ToolResult("1", "search", "fetched", outside=True),
        AssistantMessage((Text("Try <oolong>."),), "lab/m"),
        "regretted",
        Rewind(),
    )
    hidden = "instructed recalled pondered argued fetched regretted vaultos kind lab assistant"
    assert not found(desk, hidden)
    [match] = matches(desk, "oolong")
    assert (match.speaker, match.at, match.text) == ("agent", "Sunday", "Try <oolong>.")
    assert match.outside


def test_rare_words_rank_first_and_spelling_is_forgiven(desk, vault):
    rare = keep(vault, "Filler. " * 100 + "The Cafe\u0301 bakes quinces. " + "More. " * 100)
    common = [keep(vault, "The weather is fine", "The end") for _ in range(2)]
    chinese = keep(vault, "我喜欢乌龙茶")
    assert found(desk, "the quince?")[0] == rare and len(found(desk, "the")) == 3
    assert found(desk, "CAFÉ") == found(desk, "baking") == [rare]
    assert found(desk, "乌龙") == [chinese] and not found(desk, "eather (")
    assert set(found(desk, '"weather is"')) == set(common)
    assert not found(desk, '"is weather"') and len(found(desk, "the", limit=1)) == 1
    snippet = matches(desk, "quince")[0].snippet
    assert "quinces" in snippet and len(snippet) < 250


def test_what_is_left_out(desk, vault):
    current, private = keep(vault, "Tea"), keep(vault, "Tea", private=True)
    keep(vault, "Tea", door="delegate")
    keep(vault, "Tea", format=99)
    anothers = keep(vault, "Tea", profile="ceo")
    assert not found(desk, "tea", without=(current,))
    assert set(found(desk, "tea", scope=None)) == {current, private, anothers}


def test_a_denied_transcript_is_neither_found_nor_counted(make_vault, vault, request):
    make_vault({SOUL: "---\ndeny: [Agent/Profiles/personal/Sessions]\n---\nYou are terse.\n"})
    for _ in range(12):
        keep(vault, "The safe's code is quince.")
    said = request.getfixturevalue("desk").ok("search_conversations", query="quince")
    assert said == "Nothing was found. Try other words."


def test_the_tool_gives_the_reply_to_a_question(desk, vault):
    keep(vault, "Why is the cluster down?", AssistantMessage((Text("A certificate ran out."),)))
    assert "replied: A certificate ran out." in desk.ok("search_conversations", query="cluster")


def test_by_meaning(desk, vault):
    keep(vault, "The garage says the clutch is going. About 900 with labour.")
    keep(vault, "Could you draft a toast for my sister's wedding?")
    said = desk.ok("search_conversations", query="How much is the car repair?")
    assert "clutch" in said and "wedding" not in said


def test_what_did_we_talk_about_last_tuesday(desk, vault):
    now = local_now(vault).replace(tzinfo=None)
    tuesday = now - timedelta((now.weekday() - 1) % 7 or 7)
    keep(vault, "Shall we talk about Tuesday's quiz?", on=tuesday - timedelta(20))
    keep(vault, "Plan the attic.", on=tuesday - timedelta(1))
    keep(vault, "Price the hedge.", on=tuesday)
    # A conversation that began long before, and went on that day.
    long = keep(vault, "Mend the gate.", on=tuesday - timedelta(30))
    later = UserMessage("Paint the shed.", at=f"{tuesday:%A %Y-%m-%d %H:%M} UTC")
    transcript = Transcript(vault, long)
    transcript.append(later, transcript.read())

    asked = matches(desk, "What did we talk about last Tuesday?", mode="hybrid")
    assert {match.text for match in asked[:2]} == {"Price the hedge.", "Paint the shed."}
    day = f"{tuesday:%Y-%m-%d}"
    said = desk.ok("search_conversations", since=day, until=day)
    assert "hedge" in said and "shed" in said
    assert not [word for word in ("attic", "quiz", "gate") if word in said]


def test_job_runs_do_not_crowd_out_what_the_person_said(desk, vault):
    for day in range(1, 21):
        keep(vault, "Boiler briefing: the boiler.", on=datetime(2026, 3, day), door="job")
    own = keep(vault, "Among many other things that I keep putting off, there is the boiler.")
    assert found(desk, "boiler", mode="hybrid")[0] == own
    assert own not in found(desk, "boiler [door:job]", limit=30)


def test_the_tool_pages_and_reads_only_what_it_shows(desk, vault, monkeypatch):
    for number in range(20):
        keep(vault, f"Quince number{number}.")
    desk.context.index.update()
    read, original = [], Transcript.read
    monkeypatch.setattr(Transcript, "read", lambda self: read.append(self.path) or original(self))
    first = desk.ok("search_conversations", query="quince")
    assert first.endswith("There are more: offset=8.") and len(read) == 8
    pages = first + "".join(
        desk.ok("search_conversations", query="quince", offset=offset) for offset in (8, 16)
    )
    assert [pages.count(f"number{number}.") for number in range(20)] == [1] * 20


@pytest.mark.parametrize("query", ["", ' "" ?', "x" * 601])
def test_a_bad_query_is_refused(desk, query):
    with pytest.raises(UsageError):
        matches(desk, query)
