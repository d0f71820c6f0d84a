"""The Markdown format of a transcript: renders entries, and parses them back.

Turns are headings, tool calls and context are folded callouts, and HTML comments hold the details
as JSON. Message text is escaped with character references such as `&#35;`, which Obsidian shows as
the character itself. That also keeps what was said out of the vault's tags, tasks and queries.
"""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, TypeVar, get_args

from vaultos.agent.messages import (
    Aside,
    AssistantMessage,
    Context,
    Entry,
    Image,
    Json,
    Message,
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
from vaultos.errors import VaultosError
from vaultos.vault.syntax.active_content import escape_active
from vaultos.vault.syntax.blocks import fence_for
from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)

MARK = "<!-- vaultos "

_REFERENCE = re.compile(r"&#([0-9]{1,4}|65279);")  # all that is ever escaped, and no surrogate
_ANYWHERE = re.compile(
    r"&(?=#\d{1,5};)|<(?=!-- vaultos )|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]"
    r"|(?<=\[[^ ]\] )@"  # a request to a profile
    r"|<(?=%)"  # Templater runs its commands even in a code block
)
_OUR_LINE = re.compile(
    r"^ {0,3}(?:#(?=#{0,5}\s+(?:You|Assistant)(?:\s*$|\s+·))|>(?= ?\[!\w+\]-))"
    r"|^<(?=<{6} )",  # would open a sync conflict
    re.IGNORECASE,
)
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})(.*)")
# HTML and remote images would make Obsidian fetch an address that a model chose.
_LIVE = re.compile(
    r"(?P<code>(?<![`\\])`[^`]{1,500}`(?!`))|<(?=[A-Za-z!?/])|!(?=\[(?!\[[^][]*\]\](?![(\[])))"
)
_QUERY_START = re.compile(r"\A\s*\$?=")  # Dataview would run the block
_JSON_STRING = re.compile(r'"(?>[^"\\]|\\.)*+"')
_NOT_IN_COMMENT = re.compile(r"[<>%#$`\[\x7f-\x9f\u2028\u2029\ufeff]|(?<=:):")

# It stands for no character. A reference could not hide a block's language, which is decoded.
_NOTHING = "&#8288;"
_QUERY_LANGUAGE = re.compile(
    r"(?:```|~~~)[ \t]*(?=dataview|datacore|(?:tasks|base|query)\b)", re.IGNORECASE
)
_MEDIA = re.compile(r"\.(?:avif|bmp|gif|jpe?g|png|svg|webp|pdf|mp[34]|m4a|ogg|wav|webm)\b", re.I)
_INDEXED = re.compile(
    r"""(?P<code>(?<![`\\])`[^`]{1,500}`(?!`))
    | (?P<link>!?\[\[[^\[\]]{1,1000}\]\])
    | (?P<local>(?<=\])\((?![A-Za-z][\w+.-]{0,30}:))
    | (?<![\w&/\#])\#(?![\s\#]|[0-9]+(?![\w/-])|$)
    | (?:[-*+]|[0-9][.)])[ \t]+\[(?=.\](?:\s|$))
    | (?<=:):""",
    re.VERBOSE,
)
_ANY_INDEXED = re.compile(r"(?<!&)#|\[|(?<=:):|\$\$|%%")
_FIELD = re.compile(r"(?<=:):")  # Dataview finds `key:: value` even in code
_FIELD_IN_CODE = re.compile(r"[^\s:]::(?=\s|$)|\[[\w -]{1,50}::")  # but `std::io` stays legible

Value = TypeVar("Value")

_HEADING = re.compile(r"## (You|Assistant)(?:\s*$| ·)")
_CALLOUT = re.compile(r"> \[!\w+\]-")
_QUOTED_FENCE = re.compile(r"> ?`{3,}\s*")
_CONFLICT_MARK = re.compile(r"={7}\s*$|\|{7} |>{7} ")


def unescape(text: str) -> str:
    return _REFERENCE.sub(lambda found: chr(int(found[1])) * (found[0] != _NOTHING), text)


def prose(text: str) -> str:
    """Escape a message's Markdown, so that it renders as meant and leaves no block open."""
    return _closed(_escape(_ANYWHERE, text))


def inert(text: str, cites: bool) -> str:
    """Like `prose`, but it also gives its note no tag, task, inline field or query.

    Its links stay live only if it `cites`, and even then it embeds no note.
    """

    def escaped(found: re.Match[str]) -> str:
        if found["code"]:
            return _FIELD_IN_CODE.sub(_last_escaped, found[0])
        if link := found["link"]:
            if not cites:
                return _escape(_ANY_INDEXED, link)
            embeds_note = link[0] == "!" and not _MEDIA.search(link)
            return _escape(_FIELD, _references("!") + link[1:] if embeds_note else link)
        return found[0] if found["local"] and cites else _last_escaped(found)

    text = _closed(_QUERY_LANGUAGE.sub(rf"\g<0>{_NOTHING}", _escape(_ANYWHERE, text)))
    lines = text.split("\n")
    fenced = _fenced_lines(lines)
    result = "\n".join(
        _FIELD_IN_CODE.sub(_last_escaped, line) if at in fenced else _INDEXED.sub(escaped, line)
        for at, line in enumerate(lines)
    )
    return _escape(_ANY_INDEXED, text) if _is_indexed(result, cites) else result


def _is_indexed(text: str, cites: bool) -> bool:
    """Whether a full parse finds something live, or a block left open that would expose more."""
    if not re.search(r"[#\[]|\$\$|%%", text):
        return False
    try:
        note = Note("", f"\n{text}\n\n# End\n\n$$\n%%")  # as a later message might go on
        is_open = not note.headings or note.headings[-1].line != note.line_count - 3
        return bool(is_open or note.tags or note.tasks or (note.links and not cites))
    except VaultosError:
        return True


def _closed(text: str) -> str:
    lines = [_OUR_LINE.sub(_last_escaped, line) for line in text.split("\n")]
    fenced = _fenced_lines(lines)
    loose = "\n".join(line for at, line in enumerate(lines) if at not in fenced)
    unpaired = [pair for pair in ("%%", "$$") if loose.count(pair) % 2]
    for at, line in enumerate(lines):
        if at in fenced:
            continue
        if fence := _FENCE.match(line):
            line = line[: fence.start(2)] + _references(fence[2]) + fence[3]
        for pair in unpaired:
            line = line.replace(pair, _references(pair))
        lines[at] = _LIVE.sub(lambda found: found["code"] or _references(found[0]), line)
    return escape_active("\n".join(lines))


def quoted_code(text: str) -> str:
    """The text as a code block inside a callout, where nothing is a link, tag, task or field."""
    text = _escape(_FIELD, _escape(_QUERY_START, _escape(_ANYWHERE, text)))
    fence = fence_for(text)
    return "\n".join(f"> {line}" if line else ">" for line in [fence, *text.split("\n"), fence])


def comment(values: Json) -> str:
    def escaped(string: re.Match[str]) -> str:
        return _NOT_IN_COMMENT.sub(lambda found: f"\\u{ord(found[0]):04x}", string[0])

    text = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
    return f"{MARK}{_JSON_STRING.sub(escaped, text)} -->"


def label(text: str) -> str:
    """The text made safe for a heading or a callout's title. It is only shown, never parsed."""
    return " ".join(re.sub(r"[^\w ,.:'/+-]|://|::", " ", text[:200]).split())[:80]


def _fenced_lines(lines: list[str]) -> set[int]:
    """The lines of code blocks that are closed, at one indent, and that no plugin would run."""
    fenced: set[int] = set()
    opener: tuple[int, re.Match[str]] | None = None
    for at, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opener and line.strip() and not line.startswith(opener[1][1]):
            break  # this line ends the list item that holds the block
        if fence and not opener:
            opener = at, fence
        elif fence and opener and fence[2].startswith(opener[1][2]) and not fence[3].strip():
            if fence[1] != opener[1][1] or "dataviewjs" in opener[1][3].lower():
                break
            fenced.update(range(opener[0], at + 1))
            opener = None
    return fenced


def _escape(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: _references(found[0]), text)


def _last_escaped(found: re.Match[str]) -> str:
    return found[0][:-1] + _references(found[0][-1])


def _references(text: str) -> str:
    return "".join(f"&#{ord(character)};" for character in text)


# Rendering.


def render(entry: Entry, earlier: Sequence[Entry]) -> str:
    """What to append to a transcript that holds `earlier`."""
    match entry:
        case UserMessage():
            blocks = list(_render_user(entry))
        case AssistantMessage():
            blocks = list(_render_assistant(entry, earlier))
        case ToolResult():
            blocks = [_render_result(entry)]
        case Prefix():
            blocks = list(_render_prefix(entry, earlier))
        case _:
            blocks = [_callout("warning", "The last turn was taken back", "", {"kind": "rewind"})]
    asides = entry.asides if isinstance(entry, Message) else ()
    return "".join([*(f"\n{block}\n" for block in blocks if block), *map(render_aside, asides)])


def render_aside(aside: Aside) -> str:
    details = {"kind": "aside", "type": aside.kind, "details": aside.details}
    return f"\n{_callout('info', aside.kind.capitalize(), aside.text, details)}\n"


def with_aside(entries: Sequence[Entry], aside: Aside) -> list[Entry]:
    """The entries, with the aside added to the last message."""
    changed = list(entries)
    for at in reversed(range(len(changed))):
        if isinstance(message := changed[at], Message):
            changed[at] = replace(message, asides=(*message.asides, aside))
            break
    return changed


def _render_user(message: UserMessage) -> Iterator[str]:
    details = {"kind": "user", "at": message.at, "untyped": not message.typed}
    details["daily_note"] = message.daily_note
    mark = _mark({**details, "fingerprints": message.fingerprints, **_edges(message.text)})
    heading = " · ".join(filter(None, ["## You", label(message.at)]))
    yield f"{heading}\n{mark}" if message.text else mark
    yield inert(message.text.strip(), cites=False)
    for image in message.images:
        is_linkable = image.path.isprintable() and not set(image.path) & set("[]<>%$`")
        embed = f"![[{image.path}]] " if is_linkable else ""
        yield embed + _mark({"kind": "image", "path": image.path})
    for item in message.context:
        yield _render_context(item, "context")


def _render_assistant(message: AssistantMessage, earlier: Sequence[Entry]) -> Iterator[str]:
    usage = list(asdict(message.usage).values()) if message.usage != Usage() else None
    details = {"model": message.model, "stop": message.stop, "digest": message.digest}
    mark = _mark({"kind": "assistant", **details, "turn": message.turn, "usage": usage})
    goes_on = bool(earlier) and isinstance(earlier[-1], ToolResult)
    yield mark if goes_on else f"## Assistant\n{mark}"
    after_text = False
    for part in message.parts:
        if isinstance(part, Text):
            if after_text or part.data or part.text != part.text.strip() or not part.text:
                yield _mark({"kind": "text", "data": part.data, **_edges(part.text)})
            yield inert(part.text.strip(), cites=True)
        elif isinstance(part, Reasoning):
            yield _callout("note", "Reasoning", part.text, {"kind": "reasoning", "data": part.data})
        else:
            call = {"kind": "call", "id": part.id, "name": part.name, "data": part.data}
            yield _callout("example", f"Call {part.name}", part.arguments, call)
        after_text = isinstance(part, Text)


def _render_result(result: ToolResult) -> str:
    details = {
        "kind": "result",
        "id": result.call_id,
        "name": result.name,
        "error": result.is_error,
        "sources": result.sources,
        "images": [image.path for image in result.images],
        "outside": result.outside,
        "urls": result.urls,
        "fingerprints": result.fingerprints,
    }
    style, title = ("failure", "Error from") if result.is_error else ("success", "Result of")
    return _callout(style, f"{title} {result.name}", result.text, details)


def _render_prefix(prefix: Prefix, earlier: Sequence[Entry]) -> Iterator[str]:
    last = next((entry for entry in reversed(earlier) if isinstance(entry, Prefix)), None)
    same = last is not None and (last.system, last.tools) == (prefix.system, prefix.tools)
    details = {
        "kind": "prefix",
        "reason": prefix.reason,
        "model": prefix.model,
        "kept": prefix.kept,
        "whole": prefix.whole,
        "same": same,
        "tools": [] if same else [vars(tool) for tool in prefix.tools],
    }
    title = f"Restart: {prefix.reason}" if last else "Instructions"
    yield _callout("info", title, "" if same else prefix.system, details)
    if prefix.summary:
        yield _render_context(prefix.summary, "summary")


def _render_context(item: Context, kind: str) -> str:
    details = {"type": item.kind, "label": item.label, "sources": item.sources}
    title = f"{item.kind.capitalize()} {item.label}"
    return _callout("quote", title, item.text, {"kind": kind, **details, "outside": item.outside})


def _callout(style: str, title: str, text: str, details: Json) -> str:
    body = [quoted_code(text)] if text else []
    return "\n".join([f"> [!{style}]- {label(title)}", *body, f"> {_mark(details)}"])


def _mark(details: Json) -> str:
    return comment({key: value for key, value in details.items() if value or type(value) is int})


def _edges(text: str) -> Json:
    """The white space around a text, stored apart since Markdown and editors would not keep it."""
    rest = text.lstrip()
    return {"before": text[: len(text) - len(rest)], "after": rest[len(rest.rstrip()) :]}


# Parsing.


class Piece(NamedTuple):
    """One block of a transcript: a callout, a comment, a heading or a run of prose."""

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
    """Parse a transcript's body. What a hand edit damaged is left out, with a warning.

    `opening` are the entries that a branch inherits from its parent. They come first.
    """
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
    """The indices of Git's conflict markers. Those inside a message were escaped."""
    marks: list[int] = []
    is_open = False
    for at, line in enumerate(lines):
        if line.startswith("<<<<<<< ") or (is_open and _CONFLICT_MARK.match(line)):
            marks.append(at)
            is_open = not line.startswith(">")
    return marks


def _refolded(lines: list[str]) -> list[str]:
    """Restore the first line of callouts that were unfolded or retitled by hand.

    They still end in their comment, and must not be read as a message's text.
    """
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
    """Builds entries from a transcript's pieces, in order."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.awaiting: Piece | None = None  # the mark whose text comes next
        self.follows_damage = False  # after a damaged piece, loose text has no known author

    def take(self, piece: Piece) -> None:
        awaiting, self.awaiting = self.awaiting, None
        follows_damage, self.follows_damage = self.follows_damage, True
        last = self.entries[-1] if self.entries else None
        match piece.get("kind", ""), last:
            case "prose", _ if follows_damage:
                return
            case "prose", _:
                self._take_prose(piece.text, awaiting)
            case "user", _:
                self.entries.append(_parse_user(piece))
                self.awaiting = piece
            case "image", UserMessage() as user:
                image = Image(piece.get("path", ""))
                self.entries[-1] = replace(user, images=(*user.images, image))
            case "context", UserMessage() as user:
                self.entries[-1] = replace(user, context=(*user.context, _parse_context(piece)))
            case "assistant", _:
                self.entries.append(_parse_assistant(piece))
            case "text", _:
                self._add_part(Text(_padded("", piece), piece.get("data", Json())))
                self.awaiting = piece
            case "reasoning", _:
                self._add_part(Reasoning(piece.text, piece.get("data", Json())))
            case "call", _:
                call_id, name = piece.get("id", ""), piece.get("name", "")
                self._add_part(ToolCall(call_id, name, piece.text, piece.get("data", Json())))
            case "result", _:
                self.entries.append(_parse_result(piece))
            case "prefix", _:
                self.entries.append(_parse_prefix(piece, self.entries))
            case "summary", Prefix() as prefix:
                self.entries[-1] = replace(prefix, summary=_parse_context(piece))
            case "aside", _:
                aside = Aside(piece.get("type", ""), piece.text, piece.get("details", Json()))
                self.entries = with_aside(self.entries, aside)
            case "rewind", _:
                self.entries.append(Rewind())
            case _:
                raise ValueError(piece)
        self.follows_damage = False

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


def _parse_user(piece: Piece) -> UserMessage:
    typed = not piece.get("untyped", False)
    at, prints = piece.get("at", ""), _fingerprints(piece)
    text, note = _padded("", piece), piece.get("daily_note", "")
    return UserMessage(text, at=at, typed=typed, fingerprints=prints, daily_note=note)


def _fingerprints(piece: Piece) -> dict[str, str]:
    return {path: str(found) for path, found in piece.get("fingerprints", Json()).items()}


def _parse_assistant(piece: Piece) -> AssistantMessage:
    stop: Any = piece.get("stop", "end")
    usage = Usage() + Usage(*piece.get("usage", list[Any]()))  # adding proves them numbers
    if stop not in get_args(Stop):
        raise ValueError(stop)
    model, digest, turn = (piece.get(key, "") for key in ("model", "digest", "turn"))
    return AssistantMessage((), model, stop, usage, digest, turn)


def _parse_context(piece: Piece) -> Context:
    kind, label = piece.get("type", ""), piece.get("label", "")
    return Context(kind, piece.text, label, piece.texts("sources"), piece.get("outside", False))


def _parse_result(piece: Piece) -> ToolResult:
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


def _parse_prefix(piece: Piece, earlier: list[Entry]) -> Prefix:
    system, tools = piece.text, tuple(ToolSpec(**tool) for tool in piece.get("tools", list[Any]()))
    last = next((entry for entry in reversed(earlier) if isinstance(entry, Prefix)), None)
    if last and piece.get("same", False):
        system, tools = last.system, last.tools
    kept, whole = (piece.get(key, 0) if key in piece.details else None for key in ("kept", "whole"))
    return Prefix(piece.get("reason", ""), piece.get("model", ""), system, tools, None, kept, whole)
