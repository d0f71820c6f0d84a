"""Keeps message text from acting as markup. Every escape is a character reference, `&#35;`,
which Obsidian shows as the character itself and which one rule reverses."""

import json
import re

from vaultos.agent.messages import Json
from vaultos.vault.syntax.active_content import disarmed
from vaultos.vault.syntax.blocks import fence_for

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
_NOT_IN_COMMENT = re.compile(r"[<>%#$`\[\x7f-\x9f\u2028\u2029\ufeff]")


def unescape(text: str) -> str:
    return _REFERENCE.sub(lambda found: chr(int(found[1])), text)


def prose(text: str) -> str:
    """Markdown that renders as it was meant, and leaves nothing open for what follows."""
    lines = [_OUR_LINE.sub(_last_escaped, line) for line in _escape(_ANYWHERE, text).split("\n")]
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
    return disarmed("\n".join(lines))


def quoted_code(text: str) -> str:
    """A code block inside a callout, where nothing is a link, a tag or a task."""
    text = _escape(_QUERY_START, _escape(_ANYWHERE, text))
    fence = fence_for(text)
    return "\n".join(f"> {line}" if line else ">" for line in [fence, *text.split("\n"), fence])


def comment(values: Json) -> str:
    def escaped(string: re.Match[str]) -> str:
        return _NOT_IN_COMMENT.sub(lambda found: f"\\u{ord(found[0]):04x}", string[0])

    text = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
    return f"{MARK}{_JSON_STRING.sub(escaped, text)} -->"


def label(text: str) -> str:
    """Words for a heading or a title. They are only shown, never read back."""
    return " ".join(re.sub(r"[^\w ,.:'/+-]|://", " ", text[:200]).split())[:80]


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
