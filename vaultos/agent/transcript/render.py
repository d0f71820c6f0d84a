"""Entries as Markdown. Turns are headings, the rest is folded, and comments hold the details."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Json,
    Prefix,
    Reasoning,
    Text,
    ToolResult,
    Usage,
    UserMessage,
)
from vaultos.agent.transcript.escapes import comment, label, prose, quoted_code


def render(entry: Entry, earlier: Sequence[Entry]) -> str:
    """What to append to a transcript that holds `earlier`."""
    match entry:
        case UserMessage():
            blocks = list(_user(entry))
        case AssistantMessage():
            blocks = list(_assistant(entry, earlier))
        case ToolResult():
            blocks = [_result(entry)]
        case Prefix():
            blocks = list(_prefix(entry, earlier))
        case _:
            blocks = [_callout("warning", "The last turn was taken back", "", {"kind": "rewind"})]
    return "".join(f"\n{block}\n" for block in blocks if block)


def _user(message: UserMessage) -> Iterator[str]:
    details = {"kind": "user", "at": message.at, "untyped": not message.typed}
    mark = _mark({**details, "fingerprints": message.fingerprints, **_edges(message.text)})
    heading = " · ".join(filter(None, ["## You", label(message.at)]))
    yield f"{heading}\n{mark}" if message.text else mark
    yield prose(message.text.strip())
    for image in message.images:
        is_linkable = image.path.isprintable() and not set(image.path) & set("[]<>%$`")
        embed = f"![[{image.path}]] " if is_linkable else ""
        yield embed + _mark({"kind": "image", "path": image.path})
    for item in message.context:
        yield _context(item, "context")


def _assistant(message: AssistantMessage, earlier: Sequence[Entry]) -> Iterator[str]:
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
            yield prose(part.text.strip())
        elif isinstance(part, Reasoning):
            yield _callout("note", "Reasoning", part.text, {"kind": "reasoning", "data": part.data})
        else:
            call = {"kind": "call", "id": part.id, "name": part.name, "data": part.data}
            yield _callout("example", f"Call {part.name}", part.arguments, call)
        after_text = isinstance(part, Text)


def _result(result: ToolResult) -> str:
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


def _prefix(prefix: Prefix, earlier: Sequence[Entry]) -> Iterator[str]:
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
        yield _context(prefix.summary, "summary")


def _context(item: Context, kind: str) -> str:
    details = {"type": item.kind, "label": item.label, "sources": item.sources}
    title = f"{item.kind.capitalize()} {item.label}"
    return _callout("quote", title, item.text, {"kind": kind, **details, "outside": item.outside})


def _callout(style: str, title: str, text: str, details: Json) -> str:
    body = [quoted_code(text)] if text else []
    return "\n".join([f"> [!{style}]- {label(title)}", *body, f"> {_mark(details)}"])


def _mark(details: Json) -> str:
    return comment({key: value for key, value in details.items() if value or type(value) is int})


def _edges(text: str) -> Json:
    """White space around a text, which Markdown and editors would not keep."""
    rest = text.lstrip()
    return {"before": text[: len(text) - len(rest)], "after": rest[len(rest.rstrip()) :]}
