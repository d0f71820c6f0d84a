"""Finds daily, weekly, monthly, quarterly and yearly notes, in the vault's own language."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from functools import cached_property, lru_cache
from typing import NamedTuple

from vaultos.errors import NotFound, VaultosError
from vaultos.vault import icloud, paths
from vaultos.vault.obsidian import moment
from vaultos.vault.obsidian.locales import ENGLISH, Locale, find_locale, recognised_locales
from vaultos.vault.obsidian.periods import WEEKDAYS, Occasion, is_period, read_period
from vaultos.vault.obsidian.settings import PERIODS, Period
from vaultos.vault.settings import local_now, read_settings
from vaultos.vault.vault import Vault

_RECENT_NOTES = 14  # they decide the language; older ones only break a tie
_OLDER_NOTES = 40


class Target(NamedTuple):
    """The note that a name or a period means."""

    path: str
    occasion: Occasion | None = None  # if it was named as a period
    exists: bool = True


def period_path(vault: Vault, period: str, day: date | None = None) -> str:
    """The path of a periodic note, whether or not it exists.

    Give a period and a day in it, as in `("week", day)`, or only words, as in `"last week"`.
    """
    notes = PeriodicNotes(vault)
    occasion = notes.occasion(f"{period} of {day:%Y-%m-%d}" if day else period)
    if not occasion:
        raise NotFound(f"'{period}' names no period. Try today, last week or 2027-03-02.")
    return notes.path(occasion)


def find_target(vault: Vault, name: str) -> Target:
    """The note with this path or name, or else that of the period which the name spells."""
    try:
        found = vault.find(name)
    except NotFound:
        notes = PeriodicNotes(vault)
        if not (occasion := notes.occasion(name) or notes.occasion_at(name)):
            raise
        return notes.target(occasion)
    if is_period(name):  # of several notes with this name, the periodic one
        with suppress(VaultosError):
            notes = PeriodicNotes(vault)
            target = notes.target(occasion) if (occasion := notes.occasion(name)) else Target("")
            if target.exists and paths.name_of(target.path) == paths.name_of(found):
                return target
    return Target(found)


def find_note(vault: Vault, name: str) -> str:
    """Like `Vault.find`, but a period such as `yesterday` also names its note."""
    path, occasion, exists = find_target(vault, name)
    if occasion and not exists:
        if vault.scope and not vault.scope.permits_reading(path):
            raise NotFound(f"The profile may not read {PERIODS[occasion.period]} notes.")
        raise NotFound(
            f"There is no {PERIODS[occasion.period]} note for {name.strip()} ({path}). "
            "Appending to it creates it."
        )
    return path


def path_to_create(vault: Vault, name: str) -> str:
    """The path for a new note of this name. One named `today` would hide every daily note."""
    is_relative = name.islower() and not re.search("[0-9]{4}", name)
    notes = PeriodicNotes(vault)
    return (
        notes.target(occasion).path if is_relative and (occasion := notes.occasion(name)) else name
    )


def todays_note(vault: Vault) -> str:
    """The path of today's note. Empty if it is hidden, or the vault keeps no daily notes."""
    try:
        path = period_path(vault, "today")
        if vault.can_read(path):
            return path
        is_free = not (vault.scoped(None).can_read(path) or icloud.evicted(vault, path))
        is_in_scope = not vault.scope or vault.scope.permits_reading(path)
        return path if is_free and is_in_scope and vault.obsidian.periodic("day").plugin else ""
    except VaultosError:  # whatever needs the note reports the broken setting
        return ""


class PeriodicNotes:
    """A vault's periodic notes. It lists each folder once, so make a new one to see changes."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._listed: dict[Period, list[str]] = {}

    @cached_property
    def locale(self) -> Locale:
        """The language of month and day names, and how weeks are counted."""
        locale = self._chosen_locale() or self._inferred_locale()
        if (start := self._calendar_setting("weekStart", "locale")) in WEEKDAYS:
            return replace(locale, week_start=WEEKDAYS.index(start))
        return locale

    def occasion(self, words: str) -> Occasion | None:
        """The period that words such as `last week` name."""
        if not is_period(words):
            return None
        return read_period(words, local_now(self._vault).date(), self._day_in_week)

    def occasion_at(self, path: str, only: Period | None = None) -> Occasion | None:
        """The period whose note belongs at this path: any that is set up, or else `only`."""
        stem = paths.without_md(paths.clean(path))
        for period in [only] if only else PERIODS:
            folder, pattern, _, plugin = self._vault.obsidian.periodic_hint(period)
            name = stem[len(folder) :].lstrip("/")
            if not ((plugin or only) and paths.is_within(stem, folder)):
                continue
            if re.fullmatch(moment.shape_of(pattern), name, re.IGNORECASE):
                with suppress(ValueError):
                    when = moment.parse_moment(name, pattern, local_now(self._vault), self.locale)
                    occasion = Occasion(period, when.date())
                    if paths.fold(self._name(occasion, self.locale)) == paths.fold(name):
                        return occasion
        return None

    def start(self, occasion: Occasion) -> datetime:
        """The period's first midnight, which its note is named after."""
        is_iso = occasion.period == "week" and self._has_iso_weeks
        week_start = 1 if is_iso else self.locale.week_start if occasion.period == "week" else 0
        return moment.start_of(datetime.combine(occasion.day, time()), occasion.period, week_start)

    def path(self, occasion: Occasion) -> str:
        """The path of the period's note: where this reader finds it, or else where it belongs."""
        usual = self._usual_path(occasion)
        if self._vault.can_read(usual):
            return usual
        others = (
            path
            for path in self.elsewhere(occasion)
            if self._vault.can_read(path) or not self._vault.scope
        )
        return next(others, usual)

    def target(self, occasion: Occasion) -> Target:
        """The period's note. Only a daily note can be made without settings for it."""
        path = self.path(occasion)
        if self._vault.can_read(path):
            return Target(self._vault.spelled(path), occasion)
        if not self._vault.scope:
            icloud.check_downloaded(self._vault, path)
        if occasion.period == "day" or self._vault.obsidian.periodic(occasion.period).plugin:
            return Target(path, occasion, exists=False)
        try:
            return Target(self._vault.find(path), occasion)
        except NotFound:
            raise NotFound(
                f"There is no note '{paths.title_of(path)}', and {PERIODS[occasion.period]} notes "
                "are not set up. Turn them on in the Periodic Notes plugin, or give a note's path."
            ) from None

    def elsewhere(self, occasion: Occasion) -> Iterator[str]:
        """The period's notes in another language or subfolder, hidden ones included.

        Unlike the core plugin, Periodic Notes and Calendar find a note that was filed further down.
        """
        folder, pattern, _, plugin = self._vault.obsidian.periodic(occasion.period)
        last = pattern.rpartition("/")[2]
        is_dated = moment.fields_of(last) >= moment.fields_of(pattern) - _implied(last)
        by_name = bool(folder) and plugin in ("periodic-notes", "calendar") and is_dated
        if not (by_name or moment.has_words(pattern)):
            return
        pattern, start = last if by_name else pattern, self.start(occasion)
        shape = re.compile(moment.shape_of(pattern, start, self.locale), re.IGNORECASE)
        for stem in self._stems(occasion.period):
            name = paths.name_of(stem) if by_name else stem
            if shape.fullmatch(name) and any(
                _loosely(moment.format_moment(start, pattern, locale)) == _loosely(name)
                for locale in self._any_language()
            ):
                yield paths.clean(f"{folder}/{stem}.md")

    def _usual_path(self, occasion: Occasion) -> str:
        folder, pattern, *_ = self._vault.obsidian.periodic(occasion.period)
        is_local = moment.has_words(pattern) or moment.fields_of(pattern) & {"w", "gggg", "gg", "e"}
        locale = self.locale if is_local or "l" in pattern.lower() else ENGLISH
        return paths.clean(f"{folder}/{self._name(occasion, locale)}.md")

    def _name(self, occasion: Occasion, locale: Locale) -> str:
        pattern = self._vault.obsidian.periodic(occasion.period).format
        return moment.format_moment(self.start(occasion), pattern, locale)

    @property
    def _has_iso_weeks(self) -> bool:
        return "W" in moment.fields_of(self._vault.obsidian.periodic("week").format)

    def _day_in_week(self, year: int, week: int) -> date:
        pattern = "GGGG W" if self._has_iso_weeks else "gggg w"
        return moment.parse_moment(f"{year} {week}", pattern, datetime.min, self.locale).date()

    def _any_language(self) -> Iterator[Locale]:
        own = self.locale
        yield own
        for other in recognised_locales():
            yield replace(other, week_start=own.week_start, year_start=own.year_start)

    def _stems(self, period: Period) -> list[str]:
        """The notes below the period's folder, newest first, each from there and without `.md`."""
        if period not in self._listed:
            folder, pattern, *_ = self._vault.obsidian.periodic(period)
            depth = pattern.count("/")
            listing = self._vault.scan(
                folder, lambda below: bool(folder) or not below or below.count("/") < depth
            )
            newest = sorted(listing.files, key=lambda path: (listing.files[path].mtime_ns, path))
            self._listed[period] = [
                paths.without_md(path)[len(folder) :].lstrip("/")
                for path in filter(paths.is_note, [*reversed(newest), *listing.evicted])
            ]
        return self._listed[period]

    def _calendar_setting(self, key: str, default: str) -> str:
        """A setting of Calendar or Periodic Notes. From 1.0, the latter keeps it in app.json."""
        obsidian = self._vault.obsidian
        own = obsidian.plugin("periodic-notes")
        files = [obsidian.plugin("calendar"), obsidian.file("app") if own else {}, own]
        values = (file.get(key) for file in files)
        return next((v for v in values if v and isinstance(v, str) and v != default), "")

    def _chosen_locale(self) -> Locale | None:
        settings = read_settings(self._vault)
        if not (name := settings.text("locale")):
            return find_locale(self._calendar_setting("localeOverride", "system-default"))
        return find_locale(name) or settings.refuse("locale", "a language such as fr or pt-BR")

    def _inferred_locale(self) -> Locale:
        for period in PERIODS:
            pattern = self._vault.obsidian.periodic(period).format
            if not moment.has_words(pattern):
                continue
            shape = re.compile(moment.shape_of(pattern))
            found = list(filter(None, map(shape.fullmatch, self._stems(period))))
            recent = tuple(each[0] for each in found[:_RECENT_NOTES])
            varied = {each.groups(): each[0] for each in found}
            if locale := _language_of(pattern, recent, tuple(varied.values())[:_OLDER_NOTES]):
                return locale
        return ENGLISH


@lru_cache(maxsize=16)
def _language_of(pattern: str, recent: tuple[str, ...], older: tuple[str, ...]) -> Locale | None:
    """The language in which the pattern writes most of these names."""

    def written_in(locale: Locale) -> set[str]:
        return {name for name in (*recent, *older) if _is_written_in(name, pattern, locale)}

    english = written_in(ENGLISH)
    if english.issuperset((*recent, *older)):
        return ENGLISH if english else None
    fits = [(locale, written_in(locale)) for locale in recognised_locales()]
    # Beside as many notes in another language, English ones were made by a program that knew none.
    locale, names = max(
        fits,
        key=lambda fit: (len(fit[1].intersection(recent)), bool(fit[1] - english), len(fit[1])),
    )
    return locale if names else None


def _is_written_in(name: str, pattern: str, locale: Locale) -> bool:
    try:
        when = moment.parse_moment(name, pattern, datetime.now(), locale)
    except ValueError:
        return False
    return moment.format_moment(when, pattern, locale) == name


def _implied(pattern: str) -> set[str]:
    """The fields that a folder may repeat without adding to what this pattern says."""
    fields = moment.fields_of(pattern)
    years = {"Y", "YY", "gggg", "gg", "GGGG", "GG"}
    if not fields & years:
        return set()
    if fields >= {"M", "D"} or fields & {"w", "W"}:
        return years | {"Q", "M", "w", "W"}
    return years | ({"Q"} if "M" in fields else set())


def _loosely(name: str) -> str:
    """The name without the case and dots in which versions of Moment differ."""
    return paths.fold(name).replace(".", "")
