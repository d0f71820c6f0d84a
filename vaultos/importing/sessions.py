"""The conversations in state.db, as transcripts."""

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
from vaultos.importing.home import first, items, table
from vaultos.importing.target import SECRET_REMOVED, Target
from vaultos.vault import paths
from vaultos.vault.settings import local_now

_SOURCE = "state.db"
_ATTEMPTS = 5

_MULTI_PART = "\0json:"
_SUMMARY = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
# Any other tool may have returned a web page, a mail or a file of unknown origin.
_OWN_TOOLS = ("memory", "todo", "clarify", "skill_manage")


def import_sessions(target: Target, device: str, dry_run: bool) -> None:
    """Oldest first, so that a parent is there to be linked."""
    if not (file := target.home.folder / _SOURCE).is_file():
        return
    importer = _Importer(target, Transcripts(target.vault, target.name, device), dry_run)
    try:
        with _snapshot(file) as database:
            rows = database.execute("SELECT * FROM sessions")
            sessions = {first(row, "id"): row for row in rows}
            numbers = defaultdict(list)
            for row in database.execute("SELECT id, session_id FROM messages ORDER BY id"):
                numbers[first(row, "session_id")].append(row["id"])
            query = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
            for id, session in sorted(sessions.items(), key=lambda pair: _start(pair[1])):
                # One that has gone on in Hermes since is another, so no transcript is rewritten.
                identity = target.redact(f"{id}/{max(numbers[id], default=0)}")
                if importer.is_new(identity):
                    parent = sessions.get(first(session, "parent_session_id"), {})
                    importer.add(identity, session, parent, database.execute(query, [id]))
    except sqlite3.Error as error:
        raise Unreadable(f"It cannot be read to its end: {error}.") from error
    finally:
        for what, number in importer.left_out.items():
            target.leave_out(_SOURCE, f"{what.capitalize()}: {number}.")


class _Importer:
    def __init__(self, target: Target, store: Transcripts, dry_run: bool) -> None:
        self._target, self._store, self._dry_run = target, store, dry_run
        self._now = local_now(target.vault)
        self.left_out = Counter[str]()
        # Transcripts outlast an undo or a crash, and the record of the import does not.
        self._written: dict[str, str] = {}
        for path in reversed(store.paths()):
            with suppress(Unreadable):
                self._written[str(Transcript(store.home, path).note().get("hermes_id"))] = path
        self._by_id = {key.rpartition("/")[0]: path for key, path in self._written.items()}

    def is_new(self, identity: str) -> bool:
        if not self._target.is_new("session", identity):
            return False
        self._target.report.already_imported += identity in self._written
        return identity not in self._written

    def add(self, identity: str, session: Json, parent: Json, rows: Iterator[Json]) -> None:
        redact, zone = self._target.redact, self._now.tzinfo
        assert zone
        converter = Converter(first(session, "model"), zone, redact)
        entries = converter.entries(rows)
        self.left_out += converter.left_out
        if not entries:
            self.left_out["sessions without a message"] += 1
            return
        opening = next((e.text for e in entries if isinstance(e, UserMessage) and e.text), "")
        title = redact(first(session, "title")) or opening
        values = {"door": "hermes", "hermes_id": identity} | self._lineage(session, parent)
        values["hermes_source"] = redact(first(session, "source"))
        path, id = self._store.folder, identity.rpartition("/")[0]
        if not self._dry_run:
            started = moment(session.get("started_at"), zone) or self._now
            path = self._by_id[id] = self._store.create(title, started, values, entries).path
        self._target.done("session", identity, f"{_SOURCE}: {id}", path)
        if any(REDACTED in repr(entry) for entry in entries):
            self._target.leave_out(f"{_SOURCE}: {id}", SECRET_REMOVED)

    def _lineage(self, session: Json, parent: Json) -> Json:
        settings = table(decoded(session.get("model_config")))
        values, key = Json(), "parent"
        if "_delegate_from" in settings:
            values["door"] = "delegate"
        elif "_branched_from" in settings:
            key = "branched_from"
        elif parent.get("end_reason") == "compression":
            key = "continued_from"
        if path := parent and self._by_id.get(first(parent, "id")):
            values[key] = f"[[{paths.without_md(path)}]]"
        return values


@contextmanager
def _snapshot(file: Path) -> Iterator[sqlite3.Connection]:
    """A private copy. SQLite writes beside a database in WAL mode even when it only reads."""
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


# The rows of a Hermes session as a transcript's entries.


class Converter:
    def __init__(self, model: str, zone: tzinfo, redact: Callable[[str], str]) -> None:
        self._model, self._zone, self._redact = redact(model), zone, redact
        self._uses = Counter[str]()
        self._calls: dict[str, ToolCall] = {}  # the latest under each of Hermes's ids
        self.left_out = Counter[str]()

    def entries(self, rows: Iterable[Json]) -> list[Entry]:
        """What Hermes had summarised stays to be read, ahead of a restart that keeps none of it."""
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
                at = moment(row.get("timestamp"), self._zone)
                when = f"{at:%A %Y-%m-%d %H:%M %Z}" if at else ""
                # A cron job's or a subagent's prompt has this role too.
                yield UserMessage(text, at=when, typed=False)
            elif role == "assistant":
                yield from self._reply(row, text)
            elif role == "tool":
                id = self._redact(first(row, "tool_call_id"))
                call = self._calls.get(id) or ToolCall(
                    id, self._redact(first(row, "tool_name")), ""
                )
                yield ToolResult(call.id, call.name, text, outside=call.name not in _OWN_TOOLS)

    def _reply(self, row: Json, text: str) -> Iterator[AssistantMessage]:
        calls = [self._call(table(call)) for call in items(decoded(row.get("tool_calls")))]
        reasoning = self._redact(first(row, "reasoning", "reasoning_content"))
        parts: list[Part] = [Reasoning(reasoning)] if reasoning else []
        parts += [Text(text)] if text.strip() else []
        if parts or calls:
            yield AssistantMessage((*parts, *calls), self._model, "calls" if calls else "end")

    def _call(self, call: Json) -> ToolCall:
        function, id = table(call.get("function")), self._redact(first(call, "id", "call_id"))
        arguments = function.get("arguments") or "{}"
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        self._uses[id] += 1  # some servers give every call one id, and a compaction copies calls
        unique = id if id and self._uses[id] == 1 else f"{id}_again_{self._uses[id]}"
        name = self._redact(first(function, "name"))
        self._calls[id] = ToolCall(unique, name, self._redact(arguments))
        return self._calls[id]

    def _text(self, content: object) -> str:
        text = (
            content.decode(errors="replace") if isinstance(content, bytes) else str(content or "")
        )
        if not text.startswith(_MULTI_PART):
            return text
        text = text.removeprefix(_MULTI_PART)
        return "\n\n".join(map(self._part, items(decoded(text)))) or text

    def _part(self, part: object) -> str:
        if isinstance(part, str):
            return part
        values = table(part)
        if isinstance(inner := values.get("content"), list):
            return "\n\n".join(map(self._part, inner))
        if isinstance(text := values.get("text", inner), str):
            return text
        self.left_out["images and other attachments"] += 1
        return f"[Not imported: {first(values, 'type') or 'an attachment'}]"


def decoded(text: object) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None


def moment(seconds: Any, zone: tzinfo) -> datetime | None:
    try:
        return datetime.fromtimestamp(float(seconds), zone)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
