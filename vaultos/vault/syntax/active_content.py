"""Finds and neutralises active content: Markdown that fetches or runs something when shown.

Obsidian's parser is not public, so whatever is not plainly harmless counts as active.
"""

import json
import re
from collections.abc import Iterator

from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.syntax import blocks
from vaultos.vault.syntax.canvas import is_canvas
from vaultos.vault.syntax.note import Note

_MAY_BE_ACTIVE = re.compile(r"!\[|<[A-Za-z%]|``|~~~|`\s*\$?=")
_TEMPLATER = re.compile(r"<%.*?(?:%>|\Z)", re.DOTALL)  # it runs in code blocks too
_RUN_BY_PLUGINS = re.compile(r"dataview|datacore|js-engine|meta-bind|button|run-")
_DRAWN = re.compile(r"ad-|tasks|mermaid|base\b")  # shown as something other than code
_FENCE = re.compile(r"(?:```|~~~)[ \t]*+([^\s`~]+)")
_INLINE_QUERY = re.compile(r"`(?:\s*+\$=|\s*+=(?![=`]))(?>[^`\n]|\n(?!\s*\n))*+")
_SPAN = re.compile(r"(?<![^\s(*])`(?!\s*\$?=)(?:(?!\]\]|-->)[^`\n|%$]){1,500}`(?!`)")
_UNSETTLES_SPANS = re.compile(r"[`<\\]|\]\(")
_UNSETTLES_FENCES = re.compile(r"%%|\$\$|\A\s*\$?=(?!=)")

_IMAGE = re.compile(
    r"""\\. | !\[\[[^\[\]\n]*+\]\](?![(\[])
    | !\[[^\[\]`<\\$%\n]*+\]\((?P<address>(?>[^\s()<>"]|\([^\s()]*+\))++)(?:[ ]"[^"\n]*+")?\)
    | (?P<odd>!\[.*?(?=\n[ \t]*\n|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_DEFINITION = re.compile(r"\]:[\s>]*+(?:<[^<>\n]*+>|\S+)")
_LOCAL = re.compile(r"(?![\s/]{2})[^:&\\\x00-\x1f]*")

_TAG = re.compile(r"<[A-Za-z]")
_ELEMENT = re.compile(r"<(script|style|svg|meta|base|link)[\s/>].*?(?:</\1>|\Z)", re.I | re.DOTALL)
_NAME = r"(?<![\w-])(src|srcset|srcdoc|data|poster|background|style)[\s>]*+=[\s>]*+"
_QUOTED = re.compile(rf"""(?={_NAME}(?:"([^"]*)|'([^']*)))""", re.IGNORECASE)
_UNQUOTED = re.compile(rf"""{_NAME}([^\s"'>][^\s>]*)""", re.IGNORECASE)
_PLAIN_STYLE = re.compile(r"(?>(?:rgba?|hsla?|var|calc)\(|[^(\\&=])*+")

_BASE_LOADS = re.compile(r"\b(?:image|html)\b|\\(?:[xuU]|\s)", re.IGNORECASE)
_DIAGRAM_LOADS = re.compile(r"//|\\|\bim(?:g|age)\b|url\(|<[a-z]+[\s/]+\w", re.IGNORECASE)
_PICTURE_KEY = re.compile(r"cover|image|img|banner|thumb|poster|icon|photo|picture|avatar", re.I)
_ADDRESS = re.compile(r"https?:|^\s*[/\\]{2}", re.IGNORECASE)
_MARKUP = re.compile(r"[<`]|~(?=~~)|(?<=~~)~|!(?=\[)")
_ANY_MARKUP = re.compile(r"[\\<\[\]`$^]|(?<!\S)#|%(?=%)|(?<=%)%|:(?=:)")

_BREAK = "\u200b"  # invisible, and unlike an escape it works both in and out of code

_LINE = re.compile(r"[^\r\n]*+(?:\r?\n|\r(?=[^\n]))")
_MAY_CHANGE = re.compile(r"<|(?<!!)!++(?:\[|\Z)")
_FENCE_LINE = re.compile(r"( *)(`{3,}+(?!.*`)|~{3,}+)(.*)", re.DOTALL)
_ANY_FENCE = re.compile(r"[\s>*+\d.)-]*+(?:```|~~~)")
_PLAIN = r"[^\[\]`<\\$\r\n]*+"
_REPLY_MARKUP = re.compile(
    rf"""(?P<span>(?<![^\s(*])`[^`|$\r\n]{{1,500}}+`(?!`))
    | (?P<local>!\[\[{_PLAIN}\]\](?![(\[!]) | !\[{_PLAIN}\]\(\w[\w%./-]*+\))
    | (?P<image>(?<!!)!++\[(?P<unnamed>(?=\]))?)
    | (?P<autolink><(?:https?://|mailto:|[\w.+-]++@)[^\s<>`!]++>)
    | (?P<bare></?(?!script|style|pre|textarea)[a-z][a-z0-9]*+[ ]?/?>)
    | (?P<tag><(?=[a-z/?!]))
    | (?P<unsettling>` | \]\[ | \]\((?![^\s()`<\\]*+\)))""",
    re.VERBOSE | re.IGNORECASE,
)
_DIAGRAM_ADDRESS = re.compile(r"https?(?=:)|/(?=/)|\\", re.IGNORECASE)


def active_parts(path: str, data: bytes) -> set[str]:
    """The active parts of a file, each as written, so that a changed one counts as new."""
    if is_document(path):  # Obsidian runs and fetches nothing in one
        return set()
    text = data.decode(errors="replace")
    if is_canvas(path):
        return set(_in_canvas(text))
    if paths.is_base(path):
        return {text} if _BASE_LOADS.search(text) else set()
    note = Note(path, text)
    found = in_markdown(note.body) | set(_TEMPLATER.findall(text))
    if note.front_matter.error:
        return found | in_markdown(note.front_matter.source)
    for key, value in note.properties.items():
        for each in _texts(value):
            found |= in_markdown(each)
            found |= {each} if _PICTURE_KEY.search(key) and _ADDRESS.search(each) else set()
    return found


def in_markdown(text: str) -> set[str]:
    """The active parts of a Markdown text."""
    if not _MAY_BE_ACTIVE.search(text):
        return set()
    text = re.sub(r"\r\n?", "\n", text)
    try:
        structure = blocks.parse(text, 1)
    except VaultosError:  # too much to parse, so none of it is known to be code
        structure = blocks.Structure()
    shown = _without_code(text, structure)
    found = {*_TEMPLATER.findall(text), *_in_fences(shown, structure), *_images(shown)}
    return found | {*_INLINE_QUERY.findall(shown), *_in_html(shown)}


def escape_active(text: str) -> str:
    """If the text has active content, escape all markup that could be active. It looks the same."""
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", text) if in_markdown(text) else text


def escape_markup(text: str) -> str:
    """The text on one line, escaped so that it adds no link, tag, image, HTML, comment or query."""
    line = " ".join(text.split()).replace("<%", f"<{_BREAK}%")  # Templater ignores escapes
    return _ANY_MARKUP.sub(lambda found: "\\" + found[0], line)


def _without_code(text: str, structure: blocks.Structure) -> str:
    """The text with its code blanked, but only where every parser would agree that it is code."""
    lines, fences = text.split("\n"), {fence.line: fence for fence in structure.fences}
    if any(_UNSETTLES_FENCES.search(fence.code) for fence in structure.fences):
        fences = {}
    for block in structure.blocks:
        place, fence = slice(block.line - 1, block.end_line), fences.get(block.line)
        if block.kind == "html":
            break  # an open tag or comment can take in what follows
        if block.kind == "code" and fence and not lines[place][0].startswith(" "):
            if not (_RUN_BY_PLUGINS.search(fence.language) or _DRAWN.match(fence.language)):
                lines[place] = [""] * len(lines[place])
        elif block.kind in ("paragraph", "list", "heading") and "`" in "".join(lines[place]):
            rest = _SPAN.sub("code", "\n".join(lines[place]))
            if not _UNSETTLES_SPANS.search(rest):
                lines[place] = rest.split("\n")
    return "\n".join(lines)


def _in_fences(shown: str, structure: blocks.Structure) -> Iterator[str]:
    parsed = {fence.line: fence.code for fence in structure.fences}
    for fence in structure.fences:
        if re.match(r"\s*(?:\$=|=(?!=))", fence.code):  # Dataview takes it for an inline query
            yield fence.code
    openers = enumerate(map(_FENCE.search, shown.split("\n")), 1)
    # Where our parser saw no fence, nobody knows where the block would end.
    for language, code in {(each[1].lower(), parsed.get(n, shown)) for n, each in openers if each}:
        if (
            _RUN_BY_PLUGINS.match(language)
            or (language == "base" and _BASE_LOADS.search(code))
            or (language == "mermaid" and _DIAGRAM_LOADS.search(code))
            or (language == "tasks" and re.search(r"function|\\|\{\{", code, re.IGNORECASE))
        ):
            yield code if code is shown else f"{language}\n{code}"


def _images(text: str) -> Iterator[str]:
    has_odd = False
    for found in _IMAGE.finditer(text):
        if found["odd"]:
            has_odd = True
            yield found["odd"]
        elif found["address"] and not _LOCAL.fullmatch(found["address"]):
            yield found["address"]
    yield from _DEFINITION.findall(text) if has_odd else ()


def _in_html(text: str) -> Iterator[str]:
    """The active parts of HTML, found by attribute since parsers differ on where a tag ends."""
    if not (tag := _TAG.search(text)):
        return
    yield from (found[0] for found in _ELEMENT.finditer(text))
    for pattern in (_QUOTED, _UNQUOTED):
        for name, *values in pattern.findall(text, tag.start()):
            value, name = "".join(values), name.lower()
            harmless = _PLAIN_STYLE if name == "style" else _LOCAL
            if name in ("srcset", "srcdoc") or "=" in value or not harmless.fullmatch(value):
                yield value


def _in_canvas(text: str) -> Iterator[str]:
    try:
        for node in json.loads(text.removeprefix("\ufeff") or "{}").get("nodes") or []:
            yield from in_markdown(str(node.get("text", "")))
            yield from _texts(node.get("url"))
            yield from filter(_ADDRESS.search, _texts(node.get("background")))
    except (ValueError, AttributeError, TypeError, RecursionError):
        yield text


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def sanitize(markdown: str, keeps_code: bool = True) -> str:
    """Make a reply's Markdown load nothing by itself, since a URL can carry a note's text away.

    A remote image becomes a link, and an HTML tag becomes text. Code is left as it is where every
    Markdown parser would agree that it is code. Turn `keeps_code` off for a viewer that may not
    recognise code.
    """
    stream = StreamSanitizer(keeps_code)
    return stream.feed(markdown) + stream.end()


class StreamSanitizer:
    """`sanitize` for text that arrives in pieces. How it is split makes no difference."""

    def __init__(self, keeps_code: bool = True) -> None:
        self._line, self._sent = "", 0  # the unfinished line, and how much of it has gone out
        self._fence: re.Match[str] | None = None  # what opened the block that it is in
        self._keeps_code = keeps_code  # also false once parsers may differ on where code is
        self._deepest = 3  # the indent up to which a fence surely opens a block
        self._is_settled = True  # whether the paragraph has opened nothing that could take in code
        self._in_html = False
        self._in_pairs = {"$$": False, "%%": False}
        self._was_cut = False

    def feed(self, text: str) -> str:
        """Take more text, and return what is safe to show now.

        From a character that may have to change, the rest of a line is held until the line ends.
        """
        if text and self._was_cut:  # or the two could join into markup
            self._was_cut = False
            text = text if text.startswith("\n\n") else f"\n\n{text}"
            return text[0] + self.feed(text[1:])
        may_end = "\n" in text or "\r" in text or self._line.endswith("\r")
        text, at, ready = self._line + text, 0, []
        while may_end and (line := _LINE.match(text, at)):
            ready.append(self._finished(line[0]))
            at = line.end()
        self._line = text[at:]
        if not self._in_diagram():
            mark = _MAY_CHANGE.search(self._line, self._sent)
            start, self._sent = self._sent, mark.start() if mark else len(self._line)
            ready.append(self._line[start : self._sent])
        return "".join(ready)

    def end(self) -> str:
        """Return all that is still held. What is fed afterwards begins a new paragraph."""
        line, self._line = self._line, ""
        self._was_cut |= bool(line)
        rest = self._finished(line) if line else ""
        if self._fence:  # the reader may or may not take what follows for a new message
            self._fence, self._keeps_code = None, False
        return rest

    def _finished(self, line: str) -> str:
        sent, self._sent = self._sent, 0
        if self._is_code(line):
            line = _DIAGRAM_ADDRESS.sub(rf"\g<0>{_BREAK}", line) if self._in_diagram() else line
        else:
            line = self._prose(line)
        return line[sent:]

    def _in_diagram(self) -> bool:
        """Whether the open code block is a Mermaid diagram, which is drawn and can load images."""
        return bool(self._fence and "mermaid" in self._fence[3].lower())

    def _is_code(self, line: str) -> bool:
        """Whether the line is within a code block, or closes it."""
        if not (opener := self._fence):
            return False
        indent, fence = opener[1], _FENCE_LINE.fullmatch(line.expandtabs(4))
        closes = fence and fence[2].startswith(opener[2]) and len(fence[1]) < len(indent) + 4
        if closes and fence and fence[1] == indent and not fence[3].strip(" \r\n"):
            self._fence, self._is_settled = None, True
        elif closes or (line.strip(" \t\r\n") and not line.startswith(indent)):
            self._fence, self._keeps_code = None, False
            return False
        return True

    def _prose(self, line: str) -> str:
        if not line.strip(" \t\r\n"):
            self._is_settled, self._in_html = True, False
        fence = _FENCE_LINE.fullmatch(line)
        if fence and len(fence[1]) <= self._deepest:
            self._keeps_code &= not (self._in_html or any(self._in_pairs.values()))
            self._fence = fence if self._keeps_code else None
        elif _ANY_FENCE.match(line):  # in a list or a quotation, where its end is not known
            self._keeps_code &= not (fence and len(fence[1]) <= 3)
            self._deepest = 0
        for pair in self._in_pairs:
            self._in_pairs[pair] ^= line.count(pair) % 2 == 1
        return _REPLY_MARKUP.sub(self._harmless, line)

    def _harmless(self, mark: re.Match[str]) -> str:
        text = mark[0]
        if mark["span"] and not (self._keeps_code and self._is_settled and not self._in_html):
            return f"`{_REPLY_MARKUP.sub(self._harmless, text[1:-1])}`"
        if mark["image"]:
            self._is_settled = False
            return "[" if mark["unnamed"] is None else "[image"
        if mark["tag"] or (mark["autolink"] and self._in_html):
            return f"<{_BREAK}{text[1:]}"
        self._in_html |= bool(mark["bare"])  # with no attributes it loads nothing
        self._is_settled &= not mark["unsettling"]
        return text
