"""Each parser that we wrote, the pieces that its input is made of, and what must hold of it.

A check takes any text. It may raise VaultosError, which is a refusal, and nothing else.
test_fuzz.py runs each briefly, and benchmarks/fuzz.py at length.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

from tests.fuzz import pieces
from vaultos.agent import history, messages
from vaultos.agent.transcript.markup import parse, render
from vaultos.capture.items import escape_text
from vaultos.capture.rules import Rules
from vaultos.errors import VaultosError
from vaultos.gateway.chat import rendering
from vaultos.gateway.chat.split import split, units
from vaultos.gateway.platforms.telegram import markup
from vaultos.index import dates
from vaultos.index.build import documents
from vaultos.index.search import query
from vaultos.jobs.schedule import from_now, parse_schedule
from vaultos.vault import paths, tasks
from vaultos.vault.bases import evaluate_base
from vaultos.vault.edits import daily
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.syntax import frontmatter, kanban, properties, yaml12
from vaultos.vault.syntax.note import Note
from vaultos.vault.tasks.fields import PRIORITIES
from vaultos.vault.vault import Vault

WORD = pieces.WORD
# Half an hour before these clocks go forward.
NOW = datetime(2027, 3, 28, 0, 30, tzinfo=ZoneInfo("Europe/London"))


class Target(NamedTuple):
    check: Callable[[str], None]
    pieces: tuple[str, ...]

    def text_of(self, data):
        return "".join(self.pieces[byte % len(self.pieces)] for byte in data)

    def run(self, text):
        """Whether the text was accepted."""
        with suppress(VaultosError):
            self.check(text)
            return True
        return False


TARGETS = {}


def target(*own):
    def register(check):
        TARGETS[check.__name__] = Target(check, (*own, *pieces.ODD))
        return check

    return register


@cache
def scratch():
    return TemporaryDirectory()


def vault_with(path, text):
    root = Path(scratch().name, path.replace("/", "-"))
    for name, content in {path: text, "Tea.md": pieces.TEA}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())
    return Vault(root)


@target(*pieces.MARKDOWN)
def notes(text):
    note = Note("Note.md", text)
    assert note.encode() == text.encode()
    assert note.lines(1, note.line_count) == note.text
    assert all(1 <= block.line <= block.end_line <= note.line_count for block in note.blocks)
    assert not note.private or "private" in text.lower()
    assert all(tag and "#" not in tag for tag in note.tags)
    for link in (*note.links, *note.link_definitions):
        if not link.key:
            assert link.start <= link.target_start <= link.target_end <= link.end
            assert not link.wiki or note.text[link.target_start : link.target_end] == link.target
    assert all(h.line <= note.section_end(h) <= note.line_count for h in note.headings)


@target(*pieces.MARKDOWN)
def passages(text):
    """What is written in a note can be found."""
    found = documents.parse("Note.md", f"Start\n\n{text}\n\n{WORD}".encode()).passages
    assert WORD in found[-1].text


@target(*pieces.YAML)
def front_matter(text):
    front = frontmatter.read(f"---\n{text}\n---\nBody")
    assert front.body_start and not (front.error and front.values)
    assert not front.error or re.match(r"line \d+: .", front.error)
    for values in (front.values, {"key": text, "list": [text]}):
        again = frontmatter.read(frontmatter.format_block(values))
        assert again.values == values or len(text) > 1000  # too long for a key


@target(*pieces.YAML)
def property_edits(text):
    source, _, value = text.rpartition("\0")
    note = Note("Note.md", f"---\n{source}\n---\nBody {WORD}\n")
    others = {key: old for key, old in note.properties.items() if key.lower() != "a"}
    for new in (properties.convert("a", value, ""), [value, 2]):
        edited = Note("Note.md", properties.with_property(note, "a", new))
        assert edited.get("a") == new and edited.body == note.body
        assert all(edited.properties[key] == old for key, old in others.items())
        removed = Note("Note.md", properties.without_property(edited, "a"))
        assert "a" not in removed.properties and removed.body == note.body


@target(*pieces.MARKDOWN, *pieces.TRANSCRIPT)
def transcripts_written(text):
    talk = [
        messages.UserMessage(text, (messages.Context("recall", text, text),)),
        messages.AssistantMessage((messages.Text(text), messages.ToolCall("a", "search", text))),
        messages.ToolResult("a", "search", text),
    ]
    assert parse("".join(render(entry, talk[:at]) for at, entry in enumerate(talk))) == talk
    assert talk[0].context[0].content.count("</context>") == 1


@target(*pieces.TRANSCRIPT)
def transcripts_damaged(text):
    """Whatever is left can be sent, and can be continued."""
    entries = parse(text)
    sent = history.messages_to_send(entries, lambda path: True)
    calls = [call.id for m in sent if isinstance(m, messages.AssistantMessage) for call in m.calls]
    assert calls == [m.call_id for m in sent if isinstance(m, messages.ToolResult)]
    assert len(calls) == len(set(calls))
    assert not sent or isinstance(sent[0], messages.UserMessage)
    assert all(render(entry, []).encode() for entry in entries)
    reply = messages.UserMessage(WORD)
    assert parse(f"{text}\n{render(reply, entries)}")[-1] == reply


@target(*pieces.QUERY)
def queries(text):
    question = query.parse_query(text, False, lambda key: key == "a", lambda tag: True)
    assert not question.condition or question.condition.size() <= query.MAX_CONDITIONS
    assert query.parse_query(text, True, bool, bool).text == text.strip()
    list(dates.spans_in(text, NOW.date()))


@target(*pieces.FORMULA)
def base_formulas(text):
    view = "views:\n  - type: table\n    order: [formula.f]\n    groupBy: {property: formula.f}\n"
    vault = vault_with("All.base", f"formulas:\n  f: {yaml12.quoted(text)}\n{view}")
    result = evaluate_base(vault, "All.base", now=NOW)
    assert len(result.rows) == 2
    json.dumps([row.values for row in result.rows], allow_nan=False, ensure_ascii=False).encode()


@target(*pieces.BASE)
def base_files(text):
    result = evaluate_base(vault_with("All.base", text), "All.base", now=NOW)
    assert len(result.rows) <= result.total <= 2


@target(*pieces.TASK)
def task_lines(text):
    vault = vault_with("Tasks.md", f"- [ ] {WORD} {text}")
    for task in tasks.find_tasks(vault, status="all", today=NOW.date()):
        assert task.priority in PRIORITIES and task.line >= 1
        assert not task.due or date.fromisoformat(task.due).isoformat() == task.due
        assert task.line > 1 or task.description.startswith(WORD)


@target(*pieces.MOMENT)
def moment_formats(text):
    assert format_moment(NOW, f"[{WORD}]{text}").startswith(WORD)
    literal = re.sub(r"[\[\]]", "", text)
    assert format_moment(NOW, f"[{literal}]") == literal
    day = dates.date_in(format_moment(NOW, text), text)
    assert not day or date.fromisoformat(day)


@target(*pieces.BOARD)
def boards(text):
    """Moving a card loses no word of the note, and no card."""
    board = kanban.Board(Note("Board.md", f"---\nkanban-plugin: board\n---\n{text}"))
    board = board.put(kanban.Card(kanban.TO_DO, (f"- [ ] {WORD}",)), kanban.TO_DO)
    first = board.cards[0]
    moved = board.move(first, first.with_id("x1").ticked(), kanban.DONE)
    assert moved.note.text.count(WORD) == text.count(WORD) + 1
    assert len(moved.cards) >= len(board.cards)  # a lane's second list may now be its first


@target(*pieces.SCHEDULE)
def schedules(text):
    with suppress(VaultosError):
        schedule = parse_schedule([text], NOW.tzinfo)
        first = schedule.after(NOW)
        assert first or schedule.once
        assert not first or NOW.astimezone(UTC) < first
        assert not first or not (second := schedule.after(first)) or first < second
    from_now(text[:200], NOW)


@target(*pieces.MARKDOWN, "\0", "\0", "\0", "\0")
def telegram_entities(text):
    """Each NUL starts an entity, which may overlap others or reach past the end."""
    kinds = ("bold", "italic", "text_link", "code", "pre", "blockquote", "underline", "url")
    starts = [found.start() for found in re.finditer("\0", text)][:100]  # Telegram's own limit
    given = [
        {"type": kinds[at % 8], "offset": at, "length": at * 7 % 23 + 1, "url": "https://a.example"}
        for at in starts
    ]
    text = text[:4096].replace("\0", "")
    written = markup.to_markdown(text, markup.spans_of(text, given))
    assert not Counter("".join(text.split())) - Counter(written)


@target(*pieces.MARKDOWN)
def markdown_to_html(text):
    for convert in (markup.to_html, rendering.to_html):
        for part in split(f"{WORD}\n\n{text}", 4096):
            html = re.sub("[\0-\x1f\ufffe\uffff]", " ", convert(part))
            tags = {each.tag for each in ElementTree.fromstring(f"<p>{html}</p>").iter()}
            assert not tags & {"script", "img", "div"}


@target(*pieces.MARKDOWN)
def splitting(text):
    parts = split(text, 40 if len(text) < 2000 else 4096)
    assert all(part.strip() and units(part) <= (40 if len(text) < 2000 else 4096) for part in parts)
    # A block that is cut repeats its language, and keeps no more of its first line.
    written = "".join(row for row in re.split("[\r\n]", text) if not re.search("```|~~~", row))
    assert "".join(parts).count(WORD[0]) >= written.count(WORD[0])


@target(*pieces.MARKDOWN)
def capture_text(text):
    item = daily.list_item(escape_text(f"{WORD} {text}", outside=True), "08:15")
    note = Note("Day.md", f"## Log\n{item}\n\n## After\n")
    assert [heading.text for heading in note.headings] == ["Log", "After"]
    assert item.count(WORD) == text.count(WORD) + 1
    assert not note.tasks


@target(*pieces.ROUTE)
def capture_rules(text):
    block = frontmatter.format_block({"capture_to": text, "capture_routes": text.split("\0")})
    place = Rules(vault_with(paths.SETTINGS, block)).place(["todo"], NOW)
    assert paths.is_note(place.path) and not paths.is_hidden(place.path)
    assert not paths.is_within(place.path, paths.AGENT) and ".." not in place.path.split("/")
