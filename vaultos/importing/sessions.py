"""Importing the sessions in Hermes's state.db as transcripts."""

import json
import shutil
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Json,
    Message,
    Part,
    Prefix,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.config.redaction import REDACTED
from vaultos.errors import Unreadable
from vaultos.importing.destination import SECRET_REMOVED, Destination
from vaultos.importing.home import as_list, as_table, first_text
from vaultos.vault import paths
from vaultos.vault.settings import local_now, time_for_model

_SOURCE = "state.db"
_ATTEMPTS = 5

_MULTI_PART = "\0json:"
_SUMMARY = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
# Any other tool may have returned a web page, a mail or a file of unknown origin.
_OWN_TOOLS = ("memory", "todo", "clarify", "skill_manage")


def import_sessions(destination: Destination, device: str, dry_run: bool) -> None:
    """Import the oldest first, so that a session's parent is there to be linked."""
    if not (file := destination.home.folder / _SOURCE).is_file():
        return
    importer = _SessionImporter(
        destination, Transcripts(destination.vault, destination.name, device), dry_run
    )
    try:
        with _snapshot(file) as database:
            rows = database.execute("SELECT * FROM sessions")
            sessions = {first_text(row, "id"): row for row in rows}
            numbers = defaultdict(list)
            for row in database.execute("SELECT id, session_id FROM messages ORDER BY id"):
                numbers[first_text(row, "session_id")].append(row["id"])
            query = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
            for id, session in sorted(sessions.items(), key=lambda pair: _start(pair[1])):
                # A session that has grown since counts as new, so no transcript is rewritten.
                identity = destination.redact(f"{id}/{max(numbers[id], default=0)}")
                if importer.is_new(identity):
                    parent = sessions.get(first_text(session, "parent_session_id"), {})
                    importer.add(identity, session, parent, database.execute(query, [id]))
    except sqlite3.Error as error:
        raise Unreadable(f"It cannot be read to its end: {error}.") from error
    finally:
        for what, number in importer.left_out.items():
            destination.leave_out(_SOURCE, f"{what.capitalize()}: {number}.")


class _SessionImporter:
    """Writes a transcript for each session that has not been imported yet."""

    def __init__(self, destination: Destination, store: Transcripts, dry_run: bool) -> None:
        self._destination, self._store, self._dry_run = destination, store, dry_run
        self._now = local_now(destination.vault)
        self.left_out = Counter[str]()
        # Transcripts outlast an undo or a crash, and the import log does not.
        self._written: dict[str, str] = {}
        for path in reversed(store.paths()):
            with suppress(Unreadable):
                self._written[str(Transcript(store.home, path).note().get("hermes_id"))] = path
        self._by_id = {key.rpartition("/")[0]: path for key, path in self._written.items()}

    def is_new(self, identity: str) -> bool:
        if not self._destination.is_new("session", identity):
            return False
        self._destination.report.already_imported += identity in self._written
        return identity not in self._written

    def add(self, identity: str, session: Json, parent: Json, rows: Iterator[Json]) -> None:
        redact, zone = self._destination.redact, self._now.tzinfo
        assert zone
        converter = MessageConverter(first_text(session, "model"), zone, redact)
        entries = converter.entries(rows)
        self.left_out += converter.left_out
        if not entries:
            self.left_out["sessions without a message"] += 1
            return
        opening = next((e.text for e in entries if isinstance(e, UserMessage) and e.text), "")
        title = redact(first_text(session, "title")) or opening
        values = {"door": "hermes", "hermes_id": identity} | self._lineage(session, parent)
        values["hermes_source"] = redact(first_text(session, "source"))
        path, id = self._store.folder, identity.rpartition("/")[0]
        if not self._dry_run:
            started = _to_datetime(session.get("started_at"), zone) or self._now
            path = self._by_id[id] = self._store.create(title, started, values, entries).path
        self._destination.mark_imported("session", identity, f"{_SOURCE}: {id}", path)
        if any(REDACTED in repr(entry) for entry in entries):
            self._destination.leave_out(f"{_SOURCE}: {id}", SECRET_REMOVED)

    def _lineage(self, session: Json, parent: Json) -> Json:
        settings = as_table(_parse_json(session.get("model_config")))
        values, key = Json(), "parent"
        if "_delegate_from" in settings:
            values["door"] = "delegate"
        elif "_branched_from" in settings:
            key = "branched_from"
        elif parent.get("end_reason") == "compression":
            key = "continued_from"
        if path := parent and self._by_id.get(first_text(parent, "id")):
            values[key] = f"[[{paths.without_md(path)}]]"
        return values


@contextmanager
def _snapshot(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a copy of the database, since SQLite writes beside one in WAL mode even to read it."""
    parts = [file.with_name(file.name + ending) for ending in ("", "-wal", "-journal")]

    def state() -> dict[Path, tuple[int, int]]:
        return {p: (p.stat().st_size, p.stat().st_mtime_ns) for p in parts if p.is_file()}

    for _ in range(_ATTEMPTS):
        with tempfile.TemporaryDirectory() as folder:
            try:
                before = state()
                for part in before:
                    shutil.copyfile(part, Path(folder, part.name))
                if state() != before:
                    continue
            except FileNotFoundError:  # Hermes has just closed it
                continue
            with closing(sqlite3.connect(Path(folder, file.name))) as database:
                database.text_factory = lambda data: data.decode(errors="replace")
                database.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
                yield database
                return
    raise Unreadable("Hermes keeps writing to it. Stop Hermes, then import again.")


def _start(session: Json) -> float:
    started = session.get("started_at")
    return started if isinstance(started, int | float) else 0


class MessageConverter:
    """Converts the message rows of one Hermes session into a transcript's entries."""

    def __init__(self, model: str, zone: tzinfo, redact: Callable[[str], str]) -> None:
        self._model, self._zone, self._redact = redact(model), zone, redact
        self._uses = Counter[str]()
        self._calls: dict[str, ToolCall] = {}  # the latest under each of Hermes's ids
        self.left_out = Counter[str]()

    def entries(self, rows: Iterable[Json]) -> list[Entry]:
        """The entries. Messages that Hermes had compacted are kept, but no model is sent them."""
        old, live = [], []
        for row in rows:
            if row.get("active") != 0:
                live.append(row)
            elif row.get("compacted"):
                old.append(row)
            else:
                self.left_out["undone messages"] += 1
        summarised, current = list(self._messages(old)), list(self._messages(live))
        if not summarised or not current:
            return [*summarised, *current]
        restart = Prefix("Hermes compacted it", self._model, "", kept=0)
        return [Prefix("start", self._model, ""), *summarised, restart, *current]

    def _messages(self, rows: Iterable[Json]) -> Iterator[Message]:
        for row in rows:
            role, text = row.get("role"), self._redact(self._text(row.get("content")))
            if role != "tool" and text.lstrip().startswith(_SUMMARY):
                yield UserMessage("", (Context("summary", text, outside=True),))
                text = ""
            if role == "user" and text.strip():
                at = _to_datetime(row.get("timestamp"), self._zone)
                when = time_for_model(at) if at else ""
                # A cron job's or a subagent's prompt has this role too.
                yield UserMessage(text, at=when, typed=False)
            elif role == "assistant":
                yield from self._reply(row, text)
            elif role == "tool":
                id = self._redact(first_text(row, "tool_call_id"))
                call = self._calls.get(id) or ToolCall(
                    id, self._redact(first_text(row, "tool_name")), ""
                )
                yield ToolResult(call.id, call.name, text, outside=call.name not in _OWN_TOOLS)

    def _reply(self, row: Json, text: str) -> Iterator[AssistantMessage]:
        calls = [self._call(as_table(call)) for call in as_list(_parse_json(row.get("tool_calls")))]
        reasoning = self._redact(first_text(row, "reasoning", "reasoning_content"))
        parts: list[Part] = [Reasoning(reasoning)] if reasoning else []
        parts += [Text(text)] if text.strip() else []
        if parts or calls:
            yield AssistantMessage((*parts, *calls), self._model, "calls" if calls else "end")

    def _call(self, call: Json) -> ToolCall:
        function, id = (
            as_table(call.get("function")),
            self._redact(first_text(call, "id", "call_id")),
        )
        arguments = function.get("arguments") or "{}"
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        self._uses[id] += 1  # some servers give every call one id, and a compaction copies calls
        unique = id if id and self._uses[id] == 1 else f"{id}_again_{self._uses[id]}"
        name = self._redact(first_text(function, "name"))
        self._calls[id] = ToolCall(unique, name, self._redact(arguments))
        return self._calls[id]

    def _text(self, content: object) -> str:
        text = (
            content.decode(errors="replace") if isinstance(content, bytes) else str(content or "")
        )
        if not text.startswith(_MULTI_PART):
            return text
        text = text.removeprefix(_MULTI_PART)
        return "\n\n".join(map(self._part, as_list(_parse_json(text)))) or text

    def _part(self, part: object) -> str:
        if isinstance(part, str):
            return part
        values = as_table(part)
        if isinstance(inner := values.get("content"), list):
            return "\n\n".join(map(self._part, inner))
        if isinstance(text := values.get("text", inner), str):
            return text
        self.left_out["images and other attachments"] += 1
        return f"[Not imported: {first_text(values, 'type') or 'an attachment'}]"


def _parse_json(text: object) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None


def _to_datetime(seconds: Any, zone: tzinfo) -> datetime | None:
    try:
        return datetime.fromtimestamp(float(seconds), zone)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
