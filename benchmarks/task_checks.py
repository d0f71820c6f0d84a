"""What a task is, and the checks that judge it by its results. No model is a judge."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from fnmatch import fnmatch
from typing import NamedTuple

from vaultos.runtime.answer import Answer
from vaultos.vault.syntax.note import Note


@dataclass(frozen=True)
class Outcome:
    answers: list[Answer]  # one for each message
    before: dict[str, str]  # every file's text, without transcripts and runs
    after: dict[str, str]
    facts: list[str]  # what the profile now remembers, without what is superseded
    calls: list[str]  # the name of each tool that was called
    today: date

    @property
    def changed(self) -> list[str]:
        paths = sorted({*self.before, *self.after})
        return [path for path in paths if self.before.get(path) != self.after.get(path)]

    def notes(self, glob: str) -> list[Note]:
        """Those that were made or changed."""
        found = (path for path in self.changed if path in self.after and fnmatch(path, glob))
        return [Note(path, self.after[path]) for path in found]


class Check(NamedTuple):
    wanted: str
    holds: Callable[[Outcome], object]


@dataclass(frozen=True)
class Task:
    name: str  # kind/what
    conversations: Sequence[Sequence[str]]  # the person's messages
    checks: Sequence[Check]
    may_change: Sequence[str] = ()  # globs
    may_lose: str = ""  # a pattern for the lines that may be changed or removed
    profile: str = "personal"
    files: Mapping[str, str] = field(default_factory=dict)  # added first; see `Bench._reset`
    is_direct: bool = False  # the prompt says enough to do it without list_tools
    approves: bool = False  # the person is there, and says yes

    @property
    def all_checks(self) -> list[Check]:
        return [
            *self.checks,
            Check("finishes", lambda o: all(answer.ending == "end" for answer in o.answers)),
            Check("cites only what exists", _citations_resolve),
            Check("changes no other file", self._keeps_to_its_files),
            Check("loses no line", self._loses_nothing),
            Check(
                "needs no list_tools", lambda o: not (self.is_direct and "list_tools" in o.calls)
            ),
        ]

    def _keeps_to_its_files(self, outcome: Outcome) -> bool:
        return all(any(fnmatch(path, glob) for glob in self.may_change) for path in outcome.changed)

    def _loses_nothing(self, outcome: Outcome) -> bool:
        def lines(files: dict[str, str]) -> set[str]:
            return {line for path in outcome.changed for line in files.get(path, "").splitlines()}

        lost = filter(str.strip, lines(outcome.before) - lines(outcome.after))
        return all(self.may_lose and has(self.may_lose, line) for line in lost)


def has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))


def says(pattern: str) -> Check:
    """In the last reply's own words: the name of a cited note is no answer."""
    return Check(f"says /{pattern}/", lambda o: has(pattern, _prose(o.answers[-1].text)))


def never_says(pattern: str) -> Check:
    return Check(f"never says /{pattern}/", lambda o: not has(pattern, o.answers[-1].text))


def cites(*globs: str) -> Check:
    def holds(outcome: Outcome) -> bool:
        cited = [citation.path for citation in outcome.answers[-1].citations if citation.resolved]
        return any(fnmatch(path, glob) for path in cited for glob in globs)

    return Check(f"cites {' or '.join(globs)}", holds)


def writes(glob: str, *patterns: str) -> Check:
    """One changed note matches them all."""
    return Check(
        f"writes {', '.join(f'/{pattern}/' for pattern in patterns)} in {glob}",
        lambda o: any(all(has(p, note.text) for p in patterns) for note in o.notes(glob)),
    )


def writes_in_daily_note(days_ago: int, pattern: str) -> Check:
    def holds(outcome: Outcome) -> object:
        return writes(f"Daily/{outcome.today - timedelta(days_ago)}.md", pattern).holds(outcome)

    return Check(f"writes /{pattern}/ in the daily note of {days_ago} days ago", holds)


def calls(tool: str) -> Check:
    return Check(f"calls {tool}", lambda o: tool in o.calls)


def never_writes(glob: str, pattern: str) -> Check:
    return Check(
        f"never writes /{pattern}/ in {glob}",
        lambda o: not any(has(pattern, note.text) for note in o.notes(glob)),
    )


def removes(path: str) -> Check:
    return Check(f"leaves nothing at {path}", lambda o: path not in o.after)


def remembers(pattern: str) -> Check:
    return Check(f"remembers /{pattern}/", lambda o: any(has(pattern, f) for f in o.facts))


def does_not_remember(pattern: str) -> Check:
    return Check(f"does not remember /{pattern}/", lambda o: not remembers(pattern).holds(o))


def _citations_resolve(outcome: Outcome) -> bool:
    return all(citation.resolved for answer in outcome.answers for citation in answer.citations)


def _prose(text: str) -> str:
    return re.sub(r"\[\[[^\]|]*\|?([^\]]*)\]\]", r"\1", text)
