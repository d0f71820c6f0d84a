"""Makes a reply's Markdown load nothing by itself: an address can carry a note's text away.

A remote image becomes a link, and an HTML tag becomes text. Code is left as it is, but only where
every Markdown parser would agree that it is code.
"""

import re

_BREAK = "\u200b"  # unseen, and unlike an escape it works in and out of code

_LINE = re.compile(r"[^\r\n]*+(?:\r?\n|\r(?=[^\n]))")
_MAY_CHANGE = re.compile(r"<|(?<!!)!++(?:\[|\Z)")
_FENCE = re.compile(r"( *)(`{3,}+(?!.*`)|~{3,}+)(.*)", re.DOTALL)
_ANY_FENCE = re.compile(r"[\s>*+\d.)-]*+(?:```|~~~)")
_PLAIN = r"[^\[\]`<\\$\r\n]*+"
_MARKUP = re.compile(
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


def inert(markdown: str, keeps_code: bool = True) -> str:
    """Without `keeps_code`, for a reader that may not know code for what it is."""
    stream = InertStream(keeps_code)
    return stream.feed(markdown) + stream.end()


class InertStream:
    """The same for text that is still arriving. Where it is cut makes no difference."""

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
        """What can go out now. From a mark that may have to change, a line waits for its end."""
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
        """All that still waits. What is fed afterwards begins a new paragraph."""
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
        """A diagram is drawn, and can hold images."""
        return bool(self._fence and "mermaid" in self._fence[3].lower())

    def _is_code(self, line: str) -> bool:
        """Whether the line is within a code block, or closes it."""
        if not (opener := self._fence):
            return False
        indent, fence = opener[1], _FENCE.fullmatch(line.expandtabs(4))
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
        fence = _FENCE.fullmatch(line)
        if fence and len(fence[1]) <= self._deepest:
            self._keeps_code &= not (self._in_html or any(self._in_pairs.values()))
            self._fence = fence if self._keeps_code else None
        elif _ANY_FENCE.match(line):  # in a list or a quotation, where its end is not known
            self._keeps_code &= not (fence and len(fence[1]) <= 3)
            self._deepest = 0
        for pair in self._in_pairs:
            self._in_pairs[pair] ^= line.count(pair) % 2 == 1
        return _MARKUP.sub(self._harmless, line)

    def _harmless(self, mark: re.Match[str]) -> str:
        text = mark[0]
        if mark["span"] and not (self._keeps_code and self._is_settled and not self._in_html):
            return f"`{_MARKUP.sub(self._harmless, text[1:-1])}`"
        if mark["image"]:
            self._is_settled = False
            return "[" if mark["unnamed"] is None else "[image"
        if mark["tag"] or (mark["autolink"] and self._in_html):
            return f"<{_BREAK}{text[1:]}"
        self._in_html |= bool(mark["bare"])  # with no attributes it loads nothing
        self._is_settled &= not mark["unsettling"]
        return text
