"""Fills in a template: the {{variables}} of Obsidian and Periodic Notes, and Templater's commands.

A command that needs JavaScript is left for Templater, and placed so that the YAML stays valid.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.obsidian import moment, templater
from vaultos.vault.obsidian.expressions import UNITS, Evaluator, Unsupported
from vaultos.vault.obsidian.locales import Locale
from vaultos.vault.obsidian.periods import WEEKDAYS
from vaultos.vault.obsidian.settings import ObsidianSettings, Period
from vaultos.vault.syntax import frontmatter, yaml12
from vaultos.vault.syntax.note import Note

MAX_COMMANDS = 2000

_VARIABLE = re.compile(
    rf"""\{{\{{\s*
    (?P<name>title|date|time|yesterday|tomorrow|month|quarter|year|{"|".join(WEEKDAYS)})
    \s*(?:(?P<count>[+-]\d{{1,4}})(?P<unit>[yqmwdhs])\s*)?
    (?::(?P<format>[^{{}}\r\n]{{0,200}}))?\}}\}}""",
    re.IGNORECASE | re.VERBOSE,
)
_DAYS_AWAY = {"yesterday": -1, "tomorrow": 1}
_SAFE_IN_CODE = re.compile(r"[\w ,.:/+-]*")
_CONSTANT = re.compile(r"""\s*(?:"[^"]*"|'[^']*'|tp\.file\.cursor\(\s*\d*\s*\))\s*""")
_TRIM_AFTER = {"-": re.compile(r"\A\r?\n"), "_": re.compile(r"\A\s+")}

_LEFT = r"vaultoscommand\d+x"
_STAND_IN = re.compile(rf"vaultosvariable\d+x|{_LEFT}|#vaultosline\d+x")
_LEFT_LINE = re.compile(rf"^{_LEFT}(?:(?!:\s)[^\r\n])*(?=\r?$)", re.MULTILINE)
_LEFT_OPENING = re.compile(rf"(?:{_LEFT}\s*)+(?=---[ \t]*\r?\n)")


@dataclass(frozen=True)
class NewNote:
    """The note that a template is filled in for."""

    path: str
    root: str  # the vault's folder on disk
    now: datetime
    locale: Locale
    period: Period | None = None
    start: datetime | None = None  # of that period


class Rendered(NamedTuple):
    text: str
    left: list[str]  # the commands that need JavaScript


def render(settings: ObsidianSettings, template: Note, note: NewNote) -> Rendered:
    if template.text.count("<%") > MAX_COMMANDS:
        raise EditRefused(f"{template.path} has over {MAX_COMMANDS} commands. Split it up.")
    filler = _Filler(settings, note, runs_scripts=True)
    masked = filler.mask(template.text)
    if filler.leaves_a_variable():  # Templater will need the scripts that declare it
        filler = _Filler(settings, note, runs_scripts=False)
        masked = filler.mask(template.text)
    text = filler.unmask(masked)
    if filler.left and frontmatter.read(text).error:
        text = filler.unmask(_with_commands_below(masked))
    return Rendered(text, [each.text for each in filler.left.values() if each.kind != "+"])


class _Filler:
    """Fills in one template in two steps.

    YAML cannot read `{{title}} notes` or most commands. So `mask` puts a plain word in the place of
    each, and `unmask`, which can then parse the properties, quotes what needs it.
    """

    def __init__(self, settings: ObsidianSettings, note: NewNote, runs_scripts: bool) -> None:
        self._settings, self._note, self._runs_scripts = settings, note, runs_scripts
        self._evaluator = Evaluator(note.path, note.root, note.now, note.locale)
        self._values: dict[str, str] = {}
        self.left: dict[str, templater.Command] = {}

    def mask(self, text: str) -> str:
        pieces, at, trim = [], 0, ""
        for command in templater.commands(text):
            before = self._mask_prose(text[at : command.start], trim)
            (word, is_filled), at = self._mask_command(command), command.end
            trim = command.trim_after if is_filled else ""
            if is_filled and command.trim_before == "_":
                before = before.rstrip()
            elif is_filled and command.trim_before and before.endswith("\n"):
                before = before[:-1].removesuffix("\r")
            pieces += [before, word]
        return "".join(pieces) + self._mask_prose(text[at:], trim)

    def leaves_a_variable(self) -> bool:
        """Whether a command that is left names a variable that one of the others declared."""
        words = {word for each in self.left.values() for word in re.findall(r"[\w$]+", each.code)}
        return not words.isdisjoint(self._evaluator.variables)

    def unmask(self, masked: str) -> str:
        masked = _with_properties_first(masked)
        if (front := frontmatter.read(masked)).body_start:
            source = _LEFT_LINE.sub(self._as_property, front.source)
            masked = masked[: front.start] + source + masked[front.start + len(front.source) :]
            front = frontmatter.read(masked)
        pieces, at = [], 0
        for text in front.document.texts:
            start, end = front.start + text.start, front.start + text.end
            written, value = masked[start:end], self._fill(text.value)
            if value != text.value and start >= at:
                pieces += [
                    self._fill(masked[at:start]),
                    self._scalar(masked[:start], written, value),
                ]
                at = end
        return "".join(pieces) + self._fill(masked[at:])

    def _mask_prose(self, text: str, trim: str) -> str:
        def stand_in(found: re.Match[str]) -> str:
            value = self._variable(found)
            return found[0] if value is None else self._stand_in(value)

        # A `<%` that nothing closes would take in whatever is added to the note.
        text = templater.disarmed(_TRIM_AFTER[trim].sub("", text) if trim else text)
        return _VARIABLE.sub(stand_in, text)

    def _mask_command(self, command: templater.Command) -> tuple[str, bool]:
        """The word that stands for the command, and whether the command was worked out."""

        def in_code(found: re.Match[str]) -> str:
            value = self._variable(found)  # a title must not be able to end a string
            return value if value and _SAFE_IN_CODE.fullmatch(value) else found[0]

        code, text = (_VARIABLE.sub(in_code, each) for each in (command.code, command.text))
        with suppress(Unsupported):
            if not command.kind and not _VARIABLE.search(code):
                value = self._evaluator.value(code, may_assign=self._runs_scripts)
                is_markup = _CONSTANT.fullmatch(command.code) and code == command.code
                return templater.disarmed(value) if is_markup else self._stand_in(value), True
            if command.kind == "*" and self._runs_scripts and not _VARIABLE.search(code):
                value = self._evaluator.run(code)
                is_markup = not value or "\n" in value
                return templater.disarmed(value) if is_markup else self._stand_in(value), True
        word = f"vaultoscommand{len(self.left)}x"
        self.left[word] = command._replace(text=text)
        return word, False

    def _stand_in(self, value: str) -> str:
        word = f"vaultosvariable{len(self._values)}x"
        self._values[word] = templater.disarmed(value)
        return word

    def _fill(self, text: str) -> str:
        def real(found: re.Match[str]) -> str:
            command = self.left.get(found[0])
            return command.text if command else self._values.get(found[0], found[0])

        return _STAND_IN.sub(real, text)

    def _variable(self, found: re.Match[str]) -> str | None:
        """The value of a {{variable}}, or None if it has none in this kind of note."""
        note, name = self._note, found["name"].lower()
        if name == "title":
            return paths.title_of(note.path)
        when = note.now
        if note.start:
            when = when.replace(note.start.year, note.start.month, note.start.day)
        if name in WEEKDAYS and note.period == "week":
            when = moment.shifted(when, (WEEKDAYS.index(name) - when.isoweekday()) % 7, "day")
        elif name not in ("date", "time", note.period, *_DAYS_AWAY):
            return None
        when = moment.shifted(when, _DAYS_AWAY.get(name, 0), "day")
        if unit := found["unit"]:
            unit = UNITS.get(unit) or UNITS[unit.swapcase()]
            with suppress(ValueError, OverflowError):
                when = moment.shifted(when, int(found["count"]), unit)
        pattern = (found["format"] or "").strip() or self._default_format(name)
        return moment.format_moment(when, pattern, note.locale)

    def _default_format(self, name: str) -> str:
        if name == "time":
            return self._settings.text("templates", "timeFormat", "HH:mm")
        if (period := self._note.period) and name not in WEEKDAYS:
            own = self._settings.periodic(period)
            if name != "date" or own.plugin in ("periodic-notes", "calendar"):
                return own.format
        return self._settings.text("templates", "dateFormat", "YYYY-MM-DD")

    def _as_property(self, line: re.Match[str]) -> str:
        """A line of commands among the properties, written as one property.

        Its key opens the first command and a JavaScript comment, so running it leaves no trace.
        """
        first = re.match(_LEFT, line[0])
        if not first or not (command := self.left.get(first[0])):
            return line[0]
        opening = f"<%{command.trim_before}{command.kind}"
        rest = self._fill(line[0]).removeprefix(opening)
        word, key = f"#vaultosline{len(self._values)}x", f"/* Templater {len(self._values)}"
        self._values[word] = f"{opening} {key}: {_block('*/' + rest, '')}"
        return word  # to YAML, a comment

    def _scalar(self, before: str, written: str, value: str) -> str:
        """A property's value, quoted as it needs: a title such as `It's #1` needs other quotes."""
        line = before.rpartition("\n")[2]
        if written.startswith(("|", ">")):
            indent = re.search(r"\n( *)\S", written)
            return _STAND_IN.sub(
                lambda word: self._fill(word[0]).replace(
                    "\n", "\n" + (indent[1] if indent else "")
                ),
                written,
            )
        before = before.rstrip()
        in_list = before.endswith(("[", ",")) and not before.endswith("[[")
        is_number = value.isdecimal() and value != paths.title_of(self._note.path)
        if is_number or _reads_as(self._fill(written), value, in_list):
            return self._fill(written)
        if not re.search(_LEFT, written):
            return yaml12.quoted(value)
        # An escape would spoil the JavaScript.
        quoted = (mark + value + mark for mark in "\"'")
        indent_width = len(line) - len(line.lstrip(" -"))
        fitting = (each for each in quoted if _reads_as(each, value, in_list))
        return next(fitting, "") or _block(value, " " * indent_width)


def _block(text: str, indent: str) -> str:
    """The text as a YAML block, in which nothing needs an escape."""
    return "|-\n" + "\n".join(f"{indent}  {line}" for line in text.split("\n"))


def _with_properties_first(masked: str) -> str:
    """Move the scripts that precede the properties in among them, since those must come first."""
    opening = _LEFT_OPENING.match(masked)
    if not opening or not (front := frontmatter.read(rest := masked[opening.end() :])).body_start:
        return masked
    at = front.start if re.search(_LEFT, front.source) else front.body_start
    return rest[:at] + "\n" * (not rest[:at].endswith("\n")) + opening[0] + rest[at:]


def _with_commands_below(masked: str) -> str:
    """Move the commands out of the properties, where no quoting could make them valid."""
    masked = _with_properties_first(masked)
    front = frontmatter.read(masked)
    head, body = masked[: front.body_start], masked[front.body_start :]
    moved = "".join(f"{word}\n" for word in re.findall(_LEFT, head))
    if not moved:
        return masked
    return re.sub(_LEFT, "", head).rstrip("\r\n") + f"\n{moved}{body}"


def _reads_as(written: str, value: str, in_list: bool) -> bool:
    try:
        read = yaml12.load(f"[{written}]" if in_list else f"- {written}").value
    except yaml12.InvalidYaml:
        return False
    return [str(item) for item in read] == [value]
