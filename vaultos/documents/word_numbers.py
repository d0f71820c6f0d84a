"""Works out the numbers of a Word file's clauses and list items, which the file does not store."""

import re
from collections import defaultdict
from typing import Any

_LEVELS = 9
_ROMAN_TENS = ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc")
_ROMAN_ONES = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def attribute(element: Any, name: str) -> str:
    """An attribute in the element's own namespace, of which Word has two."""
    return str(element.get(element.tag[: element.tag.find("}") + 1] + name, ""))


class Numbering:
    """The counters of a document's lists. Give it each paragraph in turn."""

    def __init__(self, numbering: list[Any], styles: list[Any]) -> None:
        self._lists = _by(numbering, "num", "numId")
        self._definitions = _by(numbering, "abstractNum", "abstractNumId")
        self._styles = _by(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)  # by definition and level
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Any) -> str:
        """The paragraph's number, such as "4.2" or "(b)"; a dash for a bullet; or nothing."""
        list_id = self._inherited(paragraph, "numId")
        if (own := self._lists.get(list_id)) is None:
            return ""
        depth = int(self._inherited(paragraph, "ilvl") or 0)
        definition = self._definition_of(own)
        shared = [self._definitions[definition]] if definition in self._definitions else []
        levels = _by(shared, "lvl", "ilvl") | _by([own], "lvl", "ilvl")

        def setting(level: int, name: str) -> str:
            return _value(levels.get(str(level)), name)

        # Lists with one definition count on together, unless one says that it starts again.
        counts = self._counts[definition]
        restart = _value(_by([own], "lvlOverride", "ilvl").get(str(depth)), "startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart)
        elif depth in counts:
            counts[depth] += 1
        else:
            counts[depth] = int(setting(depth, "start") or 0)
        self._begun.add((list_id, depth))
        for deeper in range(depth + 1, _LEVELS):
            counts.pop(deeper, None)
        if setting(depth, "numFmt") == "bullet":
            return "-"
        is_legal = str(depth) in levels and levels[str(depth)].find("{*}isLgl") is not None

        def number(found: re.Match[str]) -> str:
            level = int(found[1]) - 1
            count = counts.setdefault(level, int(setting(level, "start") or 0))
            return _spelled(count, "" if is_legal else setting(level, "numFmt"))

        return re.sub(r"%([1-9])", number, setting(depth, "lvlText"))

    def _definition_of(self, own: Any) -> str:
        """The id of a list's definition. A definition can point to a list style's."""
        definition = _value(own, "abstractNumId")
        if style := _value(self._definitions.get(definition), "numStyleLink"):
            list_id = _value(self._styles.get(style), "pPr/numPr/numId")
            return _value(self._lists.get(list_id), "abstractNumId")
        return definition

    def _inherited(self, paragraph: Any, name: str) -> str:
        """A numbering property of the paragraph, or else of its style or those behind that."""
        holder, style = paragraph, _value(paragraph, "pPr/pStyle")
        for _ in range(len(self._styles) + 1):  # styles can form a circle
            if holder is None or (found := _value(holder, f"pPr/numPr/{name}")):
                return "" if holder is None else found
            holder = self._styles.get(style)
            style = _value(holder, "basedOn")
        return ""


def _by(parents: list[Any], name: str, key: str) -> dict[str, Any]:
    return {
        attribute(each, key): each for parent in parents for each in parent.iter(f"{{*}}{name}")
    }


def _value(parent: Any, path: str) -> str:
    found = None if parent is None else parent.find("{*}" + path.replace("/", "/{*}"))
    return "" if found is None else attribute(found, "val")


def _spelled(count: int, style: str) -> str:
    text = "" if style == "none" else f"{count:02}" if style == "decimalZero" else str(count)
    if style.endswith("Letter") and 0 < count < 100:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif style.endswith("Roman") and 0 < count < 100:
        text = _ROMAN_TENS[count // 10] + _ROMAN_ONES[count % 10]
    return text.upper() if style.startswith("upper") else text
