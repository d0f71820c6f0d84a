"""The filters of the Tasks query language."""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from unicodedata import normalize

from vaultos.vault import paths
from vaultos.vault.engine.limits import Pattern
from vaultos.vault.tasks.boolean import Filter, is_combination, parse_combination
from vaultos.vault.tasks.days import query_span
from vaultos.vault.tasks.fields import PRIORITIES
from vaultos.vault.tasks.item import TaskItem
from vaultos.vault.tasks.settings import STATUS_TYPES
from vaultos.vault.tasks.statements import QueryError
from vaultos.vault.tasks.values import (
    DATE_FIELDS,
    days_of,
    is_invalid,
    rule_of,
    tags_of,
    text_readers,
)

Test = Callable[[TaskItem], bool]

_DATE = "|".join([*DATE_FIELDS, "happens"])
_RELATION = "(?:on|in) or (?:before|after)|before|after|on|in"
_OPERATOR = "includes?|does not include|do not include|regex matches|regex does not match"
_THIS_FOLDER_ONLY = r"filter by function task\.file\.folder ===? query\.file\.folder;?"
_MAX_DATE_LENGTH = 200
_EXAMPLES = (
    *("not done", "due before tomorrow", "done last week", "scheduled on or before today"),
    *("starts before tomorrow", "happens this week", "created after 2027-01-31", "no due date"),
    *("has due date", "priority is above medium", "status.type is IN_PROGRESS", "is recurring"),
    *("description includes TEXT", "path does not include TEXT", "heading includes TEXT"),
    *("folder includes TEXT", "filename includes TEXT", "status.name includes TEXT"),
    *("tags include #tag", "has tags", "description regex matches /PATTERN/i", "is not blocked"),
    *("exclude sub-items", "sort by due", "group by filename", "limit 20", "short mode"),
)


class Filters:
    """Parses one query's filters. Set `tasks` to all the vault's before any of them is used."""

    def __init__(self, today: date, global_filter: str, this: str) -> None:
        self.tasks: list[TaskItem] = []
        self.remarks: list[str] = []  # on the filters parsed so far
        self.reads_dependencies = False
        self._today = today
        self._global_filter = global_filter
        self._this = this
        self._texts = text_readers(global_filter)
        self._phrases = self._fixed_phrases()

    def parse(self, text: str) -> Filter:
        return parse_combination(text, self._parse) if is_combination(text) else self._parse(text)

    def related(self, task: TaskItem) -> list[TaskItem]:
        """The tasks that it depends on, and those that depend on it."""
        return [*self._blockers(task), *self._dependents.get(task.id or "", ())]

    def _parse(self, text: str) -> Filter:
        words = " ".join(text.lower().split())
        if words in self._phrases:
            self.reads_dependencies |= "block" in words
            return Filter(self._phrases[words], words)
        if words.startswith("filter by function"):
            return self._function(text)
        found = re.fullmatch(rf"(\S+) +({_OPERATOR}) +(.+)", text, re.IGNORECASE | re.ASCII)
        if found and found[1].lower() in (*self._texts, "tag", "tags"):
            return self._text(found[1].lower(), found[2].lower(), found[3])
        if found := re.fullmatch(rf"({_DATE}|starts) (({_RELATION})\b ?)?(.+)", words):
            name = "start" if found[1] == "starts" else found[1]
            return self._date(name, found[3] or "", found[4])
        if words.startswith("priority "):
            return _priority(words)
        if words.startswith("status.type "):
            return _status_type(words)
        raise QueryError(_not_understood(words))

    def _fixed_phrases(self) -> dict[str, Test]:
        opposites: list[tuple[str, str, Test]] = [
            ("done", "not done", lambda task: task.status != "open"),
            ("is recurring", "is not recurring", lambda task: bool(rule_of(task))),
            ("is blocked", "is not blocked", self._is_blocked),
            ("is blocking", "is not blocking", self._is_blocking),
            ("has id", "no id", lambda task: bool(task.id)),
            ("has depends on", "no depends on", lambda task: bool(task.depends_on)),
            ("has tags", "no tags", lambda task: bool(tags_of(task, self._global_filter))),
            ("has tag", "no tag", lambda task: bool(tags_of(task, self._global_filter))),
        ]
        phrases: dict[str, Test] = {"exclude sub-items": lambda task: not task.parent}
        for name in (*DATE_FIELDS, "happens"):
            opposites.append((f"has {name} date", f"no {name} date", _has_date(name)))
        for name in DATE_FIELDS:
            phrases[f"{name} date is invalid"] = _has_invalid_date(name)
        for yes, no, test in opposites:
            phrases |= {yes: test, no: _negated(test)}
        return phrases

    def _function(self, text: str) -> Filter:
        if not re.fullmatch(_THIS_FOLDER_ONLY, text):  # one of the plugin's own presets
            raise QueryError(
                "`filter by function` is JavaScript, which is not run. Use the built-in filters, "
                "such as `description regex matches /PATTERN/`, or leave the line out"
            )
        if not self._this:
            raise QueryError("it needs `this`, the note that holds the query")
        folder = paths.folder_of(self._this)
        return Filter(lambda task: paths.folder_of(task.path) == folder, f"folder is {folder}/")

    def _text(self, name: str, operator: str, wanted: str) -> Filter:
        holds = _regex(wanted) if operator.startswith("regex") else _substring(wanted)
        if "<%" in wanted:
            self.remarks.append("it holds a template's text that was not filled in")
        elif len(wanted) > 2 and wanted[0] == wanted[-1] and wanted[0] in "\"'":
            self.remarks.append("the quotes are searched for too")
        elif re.search(" (AND|OR) ", wanted):
            self.remarks.append("AND and OR are searched for too. Write `(filter) OR (filter)`")

        def matches(task: TaskItem) -> bool:
            if name in self._texts:
                return holds(self._texts[name](task))
            return any(map(holds, tags_of(task, self._global_filter)))

        test = _negated(matches) if "not" in operator else matches
        return Filter(test, f"{name} {operator} {wanted}")

    def _date(self, name: str, relation: str, words: str) -> Filter:
        if "<%" in words:
            raise QueryError("this is a template's text that was not filled in. Put a date there")
        if re.search(r"\b(and|x?or|not) ?\(", words):
            raise QueryError("put each filter in brackets, as in `(done) AND (due today)`")
        if words.startswith("date is ") and re.search("before|after", words):
            self.remarks.append(f"'date is' hides the word after it. Write `{name} {words[8:]}`")
        words = words[:_MAX_DATE_LENGTH]
        read = query_span(words, self._today) or query_span(f"{relation} {words}", self._today)
        if not read:
            raise QueryError(
                f"'{words}' is not a day or a range. Give one such as today, next friday, in 3 "
                "days, 2027-01-31, last week, 2027-Q1 or 2027-01-01 2027-01-15"
            )
        span = read[0].related(relation)
        meaning = f"{name} date is {span}" + (", or there is none" if name == "start" else "")
        if not read[1]:
            self.remarks.append(f"as in the plugin, it means only that the {meaning}")

        def matches(task: TaskItem) -> bool:
            if days := days_of(task, name):
                return any(map(span.holds, days))
            return name == "start" and not is_invalid(task, name)

        return Filter(matches, meaning)

    def _is_blocked(self, task: TaskItem) -> bool:
        return task.status == "open" and any(t.status == "open" for t in self._blockers(task))

    def _is_blocking(self, task: TaskItem) -> bool:
        dependents = self._dependents.get(task.id or "", ())
        return task.status == "open" and any(t.status == "open" for t in dependents)

    def _blockers(self, task: TaskItem) -> list[TaskItem]:
        return [other for each in task.depends_on for other in self._by_id.get(each, ())]

    @cached_property
    def _by_id(self) -> dict[str, list[TaskItem]]:
        found = defaultdict(list)
        for task in self.tasks:
            if task.id:
                found[task.id].append(task)
        return found

    @cached_property
    def _dependents(self) -> dict[str, list[TaskItem]]:
        found = defaultdict(list)
        for task in self.tasks:
            for each in task.depends_on:
                found[each].append(task)
        return found


def _negated(test: Test) -> Test:
    return lambda task: not test(task)


def _has_date(name: str) -> Test:
    return lambda task: bool(days_of(task, name)) or is_invalid(task, name)


def _has_invalid_date(name: str) -> Test:
    return lambda task: is_invalid(task, name)


def _substring(wanted: str) -> Callable[[str], bool]:
    folded = paths.fold(wanted)
    return lambda text: folded in paths.fold(text)


def _regex(written: str) -> Callable[[str], bool]:
    if not (found := re.fullmatch(r"/(.+)/([a-z]*)", normalize("NFC", written))):
        raise QueryError("write a regular expression as /PATTERN/, or as /PATTERN/i for any case")
    pattern = Pattern(found[1], found[2])
    return lambda text: pattern.matches(normalize("NFC", text))


def _priority(words: str) -> Filter:
    found = re.fullmatch(r"priority(?: is)?(?: (above|below|not))? (\w+)", words)
    name = found[2].replace("none", "normal") if found else ""
    if not found or name not in PRIORITIES:
        raise QueryError(
            "write `priority is`, then perhaps above, below or not, and then highest, high, "
            "medium, none, low or lowest"
        )
    at = PRIORITIES.index(name)
    higher, lower = PRIORITIES[:at], PRIORITIES[at + 1 :]
    wanted = {"above": higher, "below": lower, "not": higher + lower}.get(found[1], (name,))
    return Filter(lambda task: task.priority in wanted, words)


def _status_type(words: str) -> Filter:
    found = re.fullmatch(r"status\.type is (not )?(\w+)", words)
    if not found or (wanted := found[2].upper()) not in STATUS_TYPES:
        raise QueryError(f"write `status.type is` or `is not`, then {', '.join(STATUS_TYPES)}")
    return Filter(lambda task: (task.status_type == wanted) != bool(found[1]), words)


def _not_understood(words: str) -> str:
    if re.search(r" (and|or) ", words):
        return "put each filter on a line of its own, or write `(filter) OR (filter)`"
    if "overdue" in words:
        return "there is no such filter. Write `not done`, and `due before today` below it"
    close = get_close_matches(words[:100], _EXAMPLES, 3, 0.5) or _EXAMPLES[:3]
    examples = ", ".join(f"`{example}`" for example in close)
    return f"this is not an instruction of Tasks. Write one on each line, such as {examples}"
