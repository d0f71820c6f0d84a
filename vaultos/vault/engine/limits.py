"""The errors of queries, and limits on what one may cost, since a note may come from outside."""

import math
import re
from collections.abc import Sequence
from typing import Any

from vaultos.errors import VaultosError
from vaultos.vault.metadata.cache import query_clock

MAX_BASE_BYTES = 1024 * 1024
MAX_EXPRESSION_LENGTH = 10_000
MAX_NESTING = 100
MAX_VALUE_SIZE = 1_000_000  # characters, where an item of a list counts as ITEM_SIZE
ITEM_SIZE = 10
MAX_KEPT_SIZE = 100_000_000  # of all the values that one query holds on to
MAX_ROWS = 500_000
MAX_STEPS_PER_ROW = 500_000
MAX_SECONDS = 60
MAX_PATTERN_LENGTH = 1000
MAX_PATTERN_REPEATS = 100_000
REGEX_SECONDS = 0.25
MAX_REGEX_SECONDS = 5  # of all the matching of one Dataview query

_STEPS_PER_CLOCK = 16
_REFERENCE = re.compile(r"\$(?:([$&])|([1-9])|<(\w+)>)")


class QueryError(VaultosError):
    """The query cannot be run."""

    def __init__(self, message: str, sources: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.sources = tuple(sources)  # the notes whose values the message may quote


class BadPattern(QueryError):
    """A text is not a regular expression."""


class WrongValue(VaultosError):
    """One row's value does not fit an expression. As in Obsidian, the other rows are unaffected."""


class Budget:
    """Counts one query's steps, time and memory, and raises when one passes its limit."""

    def __init__(self) -> None:
        self._deadline = query_clock() + MAX_SECONDS
        self._kept = 0
        self._allowed = MAX_STEPS_PER_ROW
        self.steps = 0  # of the current row

    def start_row(self, extra_steps: int = 0) -> None:
        self.steps = 0
        self._allowed = MAX_STEPS_PER_ROW + extra_steps
        if query_clock() > self._deadline:
            raise _too_slow()

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > self._allowed:
            raise QueryError(f"one row takes more than {self._allowed:,} steps. Simplify it")
        if self.steps % _STEPS_PER_CLOCK < count:
            self.check_time()

    def check_time(self) -> None:
        if query_clock() > self._deadline:
            raise _too_slow()

    def keep(self, size: int) -> None:
        self._kept += size
        if self._kept > MAX_KEPT_SIZE:
            raise QueryError(f"its values come to more than {MAX_KEPT_SIZE:,} characters in all")


def _too_slow() -> QueryError:
    return QueryError(f"it takes more than {MAX_SECONDS} seconds. Narrow its filters")


def check_size(size: float) -> None:
    if size > MAX_VALUE_SIZE:
        raise QueryError(
            f"a value grows past {MAX_VALUE_SIZE:,} characters "
            f"or {MAX_VALUE_SIZE // ITEM_SIZE:,} items"
        )


def check_rows(count: int, maker: str = "it has") -> None:
    if count > MAX_ROWS:
        raise QueryError(f"{maker} more than {MAX_ROWS:,} rows. Narrow it with FROM or WHERE first")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise QueryError(f"it is nested more than {MAX_NESTING} deep")


class Pattern:
    """A JavaScript /regular expression/, limited in time and size."""

    def __init__(self, source: str, flags: str, ascii_classes: bool = False) -> None:
        import regex

        self.source, self.flags = source, flags
        if unknown := set(flags) - set("gimsu"):
            raise QueryError(f"the flag '{min(unknown)}' of {self} is not supported")
        # The engine writes counted repeats out in full when it compiles them.
        repeats = math.prod(int(count) or 1 for count in re.findall(r"\{([0-9]{1,1000})", source))
        if len(source) > (longest := MAX_PATTERN_LENGTH):
            raise QueryError(f"a regular expression is longer than {longest:,} characters")
        if repeats > (most := MAX_PATTERN_REPEATS):
            raise QueryError(f"a regular expression repeats too much: over {most:,} times")
        if re.search(r"(?<!\\)(\\\\)*\(\?[^:=!<]", source):
            raise BadPattern(f"{self} has a kind of (? group that JavaScript lacks")
        translated = re.sub(r"\\k<(\w+)>", r"(?P=\1)", source).replace("[^]", r"[\s\S]")
        options = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
        chosen = sum(options.get(f, 0) for f in set(flags)) | regex.ASCII * ascii_classes
        try:
            self._compiled = regex.compile(translated, chosen)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise BadPattern(f"{self} is not a regular expression: {error}") from error

    def __str__(self) -> str:
        return f"/{self.source}/{self.flags}"

    def matches(self, text: str) -> bool:
        return bool(self._run(self._compiled.search, text))

    def split(self, text: str) -> list[str]:
        return list(self._run(self._compiled.split, text))

    def find_all(self, text: str) -> list[Any]:
        return list(self._run(lambda **limit: list(self._compiled.finditer(text, **limit))))

    def replace(self, text: str, replacement: str) -> str:
        size = 0

        def expand(found: Any) -> str:
            groups = {"$": "$", "&": found[0], **found.groupdict("")}
            groups.update((str(at), group) for at, group in enumerate(found.groups(""), 1))

            def group(reference: re.Match[str]) -> str:
                nonlocal size
                value = groups.get(reference[reference.lastindex or 0], reference[0])
                check_size(size := size + len(value))
                return str(value)

            nonlocal size
            check_size(size := size + len(replacement))
            return _REFERENCE.sub(group, replacement)

        return str(self._run(self._compiled.sub, expand, text, count=int("g" not in self.flags)))

    def _run(self, operation: Any, *arguments: object, **options: object) -> Any:
        try:
            return operation(*arguments, **options, timeout=REGEX_SECONDS)
        except TimeoutError:
            raise QueryError(f"the regular expression {self} is too slow. Simplify it") from None
