"""A transcript's body back into entries. What a hand edit damaged is left out, with a warning."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, get_args

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Image,
    Json,
    Part,
    Prefix,
    Reasoning,
    Rewind,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from vaultos.agent.transcript.escapes import MARK, unescape

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_HEADING = re.compile(r"## (You|Assistant)(?:\s*$| ·)")
_CALLOUT = re.compile(r"> \[!\w+\]-")
_QUOTED_FENCE = re.compile(r"> ?`{3,}\s*")
_CONFLICT_MARK = re.compile(r"={7}\s*$|\|{7} |>{7} ")


class Piece(NamedTuple):
    line: int
    details: Json  # with the kind "prose", or "damaged", if no comment gave one
    text: str = ""

    def get(self, key: str, default: Value) -> Value:
        value = self.details.get(key, default)
        if not isinstance(value, type(default)):
            raise ValueError(key)
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(map(str, self.get(key, list[object]())))


def parse(
    body: str, name: str = "A transcript", first_line: int = 1, opening: Sequence[Entry] = ()
) -> list[Entry]:
    """`opening` are the entries that a branch takes from its parent. They come first."""
    reader = _Reader()
    reader.entries += opening
    lines = body.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for at in _conflict_marks(lines):
        if lines[at].startswith("<"):
            warning = "%s, line %d: a sync conflict starts here. Both sides are read, in order."
            log.warning(warning, name, at + first_line)
        lines[at] = ""
    for piece in _pieces(_refolded(lines)):
        try:
            reader.take(piece)
        except (ValueError, TypeError):
            line = piece.line + first_line
            log.warning("%s, line %d: this part is damaged, and is left out.", name, line)
    return reader.entries


def _conflict_marks(lines: list[str]) -> list[int]:
    """The lines that Git puts around and between two versions. No message gave them."""
    marks: list[int] = []
    is_open = False
    for at, line in enumerate(lines):
        if line.startswith("<<<<<<< ") or (is_open and _CONFLICT_MARK.match(line)):
            marks.append(at)
            is_open = not line.startswith(">")
    return marks


def _refolded(lines: list[str]) -> list[str]:
    """A callout that was unfolded or retitled still ends in its comment, and is still no speech."""
    start = 0
    for end, line in enumerate(lines):
        if not line.startswith(">"):
            start = end + 1
        elif MARK in line:
            quote = lines[start:end]
            if quote and not _CALLOUT.match(quote[0]):
                fence = quote[-1].rstrip() if _QUOTED_FENCE.fullmatch(quote[-1]) else None
                opener = next((n for n, q in enumerate(quote) if q.rstrip() == fence), len(quote))
                lines[start + max(opener - 1, 0)] = "> [!note]-"
            start = end + 1
    return lines


def _pieces(lines: list[str]) -> Iterator[Piece]:
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        if _CALLOUT.match(line):
            while end < len(lines) and lines[end].startswith(">") and MARK not in lines[end - 1]:
                end += 1
            code = (inner[1:].removeprefix(" ") for inner in lines[at + 2 : end - 2])
            yield Piece(at, _details(lines[end - 1]), unescape("\n".join(code)))
        elif MARK in line:
            yield Piece(at, _details(line))
        elif heading := _HEADING.match(line):
            kind = "user" if heading[1] == "You" else "assistant"
            following = (lines[n] for n in range(end, len(lines)) if lines[n].strip())
            if _details(next(following, "")).get("kind") != kind:  # typed by hand
                yield Piece(at, {"kind": kind})
        else:
            while end < len(lines) and not _is_markup(lines[end]):
                end += 1
            if text := "\n".join(lines[at:end]).strip():
                yield Piece(at, {"kind": "prose"}, unescape(text))
        at = end


def _is_markup(line: str) -> bool:
    return MARK in line or bool(_CALLOUT.match(line) or _HEADING.match(line))


def _details(line: str) -> Json:
    try:
        details = json.loads(line.partition(MARK)[2].rstrip().removesuffix("-->"))
        if "\\ud" in line.lower():  # half of a surrogate pair could be neither sent nor saved
            json.dumps(details, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        details = None
    return details if isinstance(details, dict) else {"kind": "damaged"}


class _Reader:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.awaiting: Piece | None = None  # the mark whose text comes next
        self.astray = False  # after a damaged piece, loose text has no known author

    def take(self, piece: Piece) -> None:
        awaiting, self.awaiting = self.awaiting, None
        astray, self.astray = self.astray, True
        last = self.entries[-1] if self.entries else None
        match piece.get("kind", ""), last:
            case "prose", _ if astray:
                return
            case "prose", _:
                self._take_prose(piece.text, awaiting)
            case "user", _:
                self.entries.append(_user(piece))
                self.awaiting = piece
            case "image", UserMessage() as user:
                image = Image(piece.get("path", ""))
                self.entries[-1] = replace(user, images=(*user.images, image))
            case "context", UserMessage() as user:
                self.entries[-1] = replace(user, context=(*user.context, _context(piece)))
            case "assistant", _:
                self.entries.append(_assistant(piece))
            case "text", _:
                self._add_part(Text(_padded("", piece), piece.get("data", Json())))
                self.awaiting = piece
            case "reasoning", _:
                self._add_part(Reasoning(piece.text, piece.get("data", Json())))
            case "call", _:
                call_id, name = piece.get("id", ""), piece.get("name", "")
                self._add_part(ToolCall(call_id, name, piece.text, piece.get("data", Json())))
            case "result", _:
                self.entries.append(_result(piece))
            case "prefix", _:
                self.entries.append(_prefix(piece, self.entries))
            case "summary", Prefix() as prefix:
                self.entries[-1] = replace(prefix, summary=_context(piece))
            case "rewind", _:
                self.entries.append(Rewind())
            case _:
                raise ValueError(piece)
        self.astray = False

    def _take_prose(self, text: str, mark: Piece | None) -> None:
        last = self.entries[-1] if self.entries else None
        if isinstance(last, UserMessage):
            text = _padded(text, mark) if mark else f"{last.text}\n\n{text}".strip()
            self.entries[-1] = replace(last, text=text)
        elif isinstance(last, AssistantMessage) and mark:
            part = Text(_padded(text, mark), last.parts[-1].data)
            self.entries[-1] = replace(last, parts=(*last.parts[:-1], part))
        elif isinstance(last, AssistantMessage | ToolResult):
            self._add_part(Text(text))

    def _add_part(self, part: Part) -> None:
        last = self.entries[-1] if self.entries else None
        if isinstance(last, AssistantMessage):
            self.entries[-1] = replace(last, parts=(*last.parts, part))
        else:
            self.entries.append(AssistantMessage((part,)))


def _padded(text: str, mark: Piece) -> str:
    return mark.get("before", "") + text + mark.get("after", "")


def _user(piece: Piece) -> UserMessage:
    typed = not piece.get("untyped", False)
    at, prints = piece.get("at", ""), _fingerprints(piece)
    return UserMessage(_padded("", piece), at=at, typed=typed, fingerprints=prints)


def _fingerprints(piece: Piece) -> dict[str, str]:
    return {path: str(found) for path, found in piece.get("fingerprints", Json()).items()}


def _assistant(piece: Piece) -> AssistantMessage:
    stop: Any = piece.get("stop", "end")
    usage = Usage() + Usage(*piece.get("usage", list[Any]()))  # adding proves them numbers
    if stop not in get_args(Stop):
        raise ValueError(stop)
    model, digest, turn = (piece.get(key, "") for key in ("model", "digest", "turn"))
    return AssistantMessage((), model, stop, usage, digest, turn)


def _context(piece: Piece) -> Context:
    kind, label = piece.get("type", ""), piece.get("label", "")
    return Context(kind, piece.text, label, piece.texts("sources"), piece.get("outside", False))


def _result(piece: Piece) -> ToolResult:
    return ToolResult(
        call_id=piece.get("id", ""),
        name=piece.get("name", ""),
        text=piece.text,
        is_error=piece.get("error", False),
        sources=piece.texts("sources"),
        images=tuple(map(Image, piece.texts("images"))),
        outside=piece.get("outside", False),
        urls=piece.texts("urls"),
        fingerprints=_fingerprints(piece),
    )


def _prefix(piece: Piece, earlier: list[Entry]) -> Prefix:
    system, tools = piece.text, tuple(ToolSpec(**tool) for tool in piece.get("tools", list[Any]()))
    last = next((entry for entry in reversed(earlier) if isinstance(entry, Prefix)), None)
    if last and piece.get("same", False):
        system, tools = last.system, last.tools
    kept, whole = (piece.get(key, 0) if key in piece.details else None for key in ("kept", "whole"))
    return Prefix(piece.get("reason", ""), piece.get("model", ""), system, tools, None, kept, whole)
