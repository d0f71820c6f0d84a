"""The errors of Bases, and limits on what one may cost, since any note may come from outside."""

import math
import re
import time
from typing import Any

from vaultos.errors import VaultosError

MAX_BASE_BYTES = 1024 * 1024
MAX_EXPRESSION_LENGTH = 10_000
MAX_NESTING = 100
MAX_VALUE_SIZE = 1_000_000  # characters, where an item of a list counts as ITEM_SIZE
ITEM_SIZE = 10
MAX_KEPT_SIZE = 100_000_000  # of all the formula values of one query
MAX_STEPS_PER_ROW = 500_000
MAX_SECONDS = 60
MAX_PATTERN_LENGTH = 1000
MAX_PATTERN_REPEATS = 100_000
REGEX_SECONDS = 0.25

_REFERENCE = re.compile(r"\$(?:([$&])|([1-9])|<(\w+)>)")


class BaseError(VaultosError):
    """The Base cannot be evaluated."""


class WrongValue(VaultosError):
    """One row's value does not fit an expression. As in Obsidian, the other rows are unaffected."""


class Budget:
    """Counts one query's steps, time and memory, and raises when one passes its limit."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + MAX_SECONDS
        self._steps = 0
        self._kept = 0

    def start_row(self) -> None:
        self._steps = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS_PER_ROW:
            raise BaseError(f"one row takes more than {MAX_STEPS_PER_ROW:,} steps. Simplify it")
        if time.monotonic() > self._deadline:
            raise BaseError(f"it takes more than {MAX_SECONDS} seconds. Narrow its filters")

    def keep(self, size: int) -> None:
        self._kept += size
        if self._kept > MAX_KEPT_SIZE:
            raise BaseError(f"its formulas give more than {MAX_KEPT_SIZE:,} characters in all")


def check_size(size: float) -> None:
    if size > MAX_VALUE_SIZE:
        raise BaseError(
            f"a value grows past {MAX_VALUE_SIZE:,} characters "
            f"or {MAX_VALUE_SIZE // ITEM_SIZE:,} items"
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise BaseError(f"it is nested more than {MAX_NESTING} deep")


class Pattern:
    """A JavaScript /regular expression/, limited in time and size."""

    def __init__(self, source: str, flags: str) -> None:
        import regex

        self.source, self.flags = source, flags
        if unknown := set(flags) - set("gimsu"):
            raise BaseError(f"the flag '{min(unknown)}' of {self} is not supported")
        # The engine writes counted repeats out in full when it compiles them.
        repeats = math.prod(int(count) or 1 for count in re.findall(r"\{([0-9]{1,1000})", source))
        if len(source) > (longest := MAX_PATTERN_LENGTH):
            raise BaseError(f"a regular expression is longer than {longest:,} characters")
        if repeats > (most := MAX_PATTERN_REPEATS):
            raise BaseError(f"a regular expression repeats too much: over {most:,} times")
        if re.search(r"(?<!\\)(\\\\)*\(\?[^:=!<]", source):
            raise BaseError(f"{self} has a kind of (? group that JavaScript lacks")
        translated = re.sub(r"\\k<(\w+)>", r"(?P=\1)", source).replace("[^]", r"[\s\S]")
        options = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
        try:
            self._compiled = regex.compile(translated, sum(options.get(f, 0) for f in set(flags)))
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise BaseError(f"{self} is not a regular expression: {error}") from error

    def __str__(self) -> str:
        return f"/{self.source}/{self.flags}"

    def matches(self, text: str) -> bool:
        return bool(self._run(self._compiled.search, text))

    def split(self, text: str) -> list[str]:
        return list(self._run(self._compiled.split, text))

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
            raise BaseError(f"the regular expression {self} is too slow. Simplify it") from None
