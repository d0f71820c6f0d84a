"""Recognises copies that sync services and file managers make, for scope, jobs and `lint`.

A name suggests an original. People write "Chapter 2" too, so the text must often agree. Where
hiding is at stake, a doubtful file counts as a copy.
"""

import os
import re
import zlib
from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from vaultos.errors import VaultosError
from vaultos.vault import paths

if TYPE_CHECKING:
    from vaultos.vault.syntax.note import Note
    from vaultos.vault.vault import Vault


_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+")


class Confidence(IntEnum):
    """How strongly a name shows that a file is a copy."""

    FAINT = 0  # enough to hide a file, if the text agrees
    POSSIBLE = 1  # a copy, if the text agrees
    LIKELY = 2  # a copy if the text agrees, but enough by itself to hide a file
    CERTAIN = 3


class Original(NamedTuple):
    """A file that another may be a copy of."""

    path: str
    service: str  # what names its copies this way
    confidence: Confidence


ICLOUD, OBSIDIAN = "iCloud", "Obsidian"  # these two number their copies, as people do notes
_END = r"(?=(?:\.\w{1,10})?$)"  # of a name, before any extension
_CONFLICT = "(?:confli[ct]|konflikt|конфликт|競合|冲突|衝突|충돌)"
_COPY = "(?:c[oó]p[iy]|kopi|копи|コピー|副本|複本|사본)"
_INSIDE = r"[^()\[\]]*"  # of brackets
# People write "(conflict resolution)". A service adds "copy", a time, or nothing but numbers.
_SERVICES_CONFLICT = (
    rf"(?={_INSIDE}(?:{_COPY}|\d\d[ T_-]\d\d[-.:h]?\d\d[-.:]?\d\d)){_INSIDE}{_CONFLICT}{_INSIDE}"
    rf"|{_CONFLICT}\w{{0,3}}(?: on)?[\d _.:-]*"
)
# The names that computers are given at setup, and not "laptop setup".
_DEVICE = re.compile(
    r"(?:(?:\w+['’]s |\w+s-)(?:MacBook|iMac|Mac|iPhone|iPad|PC|Laptop)"
    r"(?:[ -](?:Pro|Air|mini|Studio))?"
    r"|(?:MacBook[ -](?:Pro|Air)|Mac[ -](?:mini|Studio))(?:[ -](?:von|van|de|di)[ -]\w+)?"
    r"|[A-Z]\w*-(?:PC|LAPTOP|DESKTOP))(?:[ -]\(?\d\d?\)?)?"
)
_MARKS = (
    (Confidence.CERTAIN, "Obsidian Sync", r" \(Conflicted copy [^()]*\d{12}\)"),
    (Confidence.CERTAIN, "Syncthing", r"\.sync-conflict-\d{8}-\d{6}(?:-[A-Z0-9]+)?"),
    (
        Confidence.CERTAIN,
        "Dropbox or Nextcloud",
        r" \([^()]*(?:conflicted copy[^()]*|(?:case|sync|encoding|whitespace) conflicts?[\d -]*)\)",
    ),
    (Confidence.CERTAIN, "ownCloud", r"_conflict-\d{8}-\d{6}"),
    (Confidence.CERTAIN, "Seafile", r" \(SFConflict [^()]*\)"),
    (Confidence.CERTAIN, "Proton Drive", r" \(# (?:Edit conflict|Name clash) [^()]*#\)"),
    (Confidence.CERTAIN, "Synology Drive", r"_[^_]+_\w{3}-\d\d-\d{4,6}-\d{4}_\w*Conflict"),
    (Confidence.CERTAIN, "pCloud", r" [(\[]conflicted(?: \d+)?[)\]]"),
    (Confidence.CERTAIN, "OneDrive", rf"-(?-i:(?:DESKTOP|LAPTOP)-[A-Z0-9]{{7,8}})(?:-\d+)?{_END}"),
    (Confidence.LIKELY, "a sync service", rf" ?[(\[](?:{_SERVICES_CONFLICT})[)\]]{_END}"),
    (Confidence.LIKELY, "rclone or Resilio", rf"\.conflict\d*{_END}"),
    (Confidence.LIKELY, "Box", rf" \([^()@ ]+@[^()@ ]+(?: \d+)?\){_END}"),
    (Confidence.LIKELY, ICLOUD, rf" [2-9]{_END}"),
    (Confidence.LIKELY, "Google Drive", rf" ?\(\d\d?\){_END}"),
    (Confidence.LIKELY, "a file manager", rf"(?: -)? (?:copy(?: \d+)?|\(copy(?: \d+)?\)){_END}"),
    (Confidence.LIKELY, "Google Drive", r"^Copy of "),
    (Confidence.POSSIBLE, "a sync service", rf" ?[(\[]{_INSIDE}{_CONFLICT}{_INSIDE}[)\]]{_END}"),
    (Confidence.POSSIBLE, ICLOUD, rf" [1-9]\d{_END}"),
    (Confidence.POSSIBLE, OBSIDIAN, rf" 1{_END}"),
)
_MAY_BE_MARKED = re.compile(r"[(\[]|-[^\W\d]| \d\d?(?:[./]|$)|(?i:conflict|copy)")
_MAX_ORIGINS = 24

# What the agent wrote beneath a request.
ANSWER = re.compile(r"^[ \t>]*> \[!answer\].*(?:\n[ \t]*>.*)*", re.MULTILINE)
# How the prompt of version 0.1's reminders begins. It numbered their notes as iCloud does copies.
OLD_REMINDER = "Remind me of this now, in a sentence or two, and do nothing else:"
_JOB_SETTINGS = ("schedule", "timezone", "watch", "query", "skills", "deliver", "device")


def possible_originals(path: str) -> tuple[Original, ...]:
    """The files that it may be a copy of, by its name and its folders' alone. None need exist."""
    return _possible_originals(path) if _MAY_BE_MARKED.search(path) else ()


def original_of(vault: "Vault", path: str, note: "Note | None" = None) -> Original | None:
    """The file that it is a copy of, if any. The original of a certain copy may be gone.

    `note` stands for the file's content, if that is not on disk yet.
    """
    named = [origin for origin in possible_originals(path) if origin.confidence > Confidence.FAINT]
    for origin in named:
        is_there = exists(vault, origin.path) and vault.can_read(origin.path)
        if is_there and (
            origin.confidence == Confidence.CERTAIN or _agree(vault, path, origin, note)
        ):
            return origin
    return next((origin for origin in named if origin.confidence == Confidence.CERTAIN), None)


def may_be_copy(vault: "Vault", path: str, origin: Original) -> bool:
    """Whether to hide the file with that original. The test is loose: a copy may be much older."""
    # vaultos numbers the transcripts and facts in a profile's folder itself.
    is_numbered = paths.profile_part(path)[0] or _is_in_series(vault, path, origin.path)
    if origin.confidence == Confidence.CERTAIN or (
        origin.confidence == Confidence.LIKELY and not is_numbered
    ):
        return True
    return _overlap(vault, path, origin.path).of_shorter >= 0.5


def is_orphaned_copy(vault: "Vault", path: str) -> bool:
    """Whether it is named as a copy of a note that is not there, as after that one's move."""
    names = [
        each for each in _unmarked(paths.name_of(path)) if each.confidence >= Confidence.LIKELY
    ]
    if not names or not paths.is_note(names[0].path):
        return False
    original = path[: -len(paths.name_of(path))] + names[0].path
    first = f"{paths.without_md(original)} 1.md"  # of a series
    return not exists(vault, original) and not (names[0].service == ICLOUD and exists(vault, first))


def lines_of(vault: "Vault", path: str) -> set[str]:
    """The distinct lines of a note's body, for comparing it with very many. Shingles are slower."""
    note = _read(vault, path)
    return set(filter(None, map(str.strip, note.body.splitlines()))) if note else set()


def is_older_version(lines: set[str], of: set[str]) -> bool:
    """Whether most of these lines, by length, stand among the others."""
    return sum(map(len, lines & of)) > sum(map(len, lines)) / 2


def starts_series(vault: "Vault", path: str) -> bool:
    """Whether a "Chapter 1" stands beside this "Chapter". No service numbers a copy so."""
    stem, extension = os.path.splitext(path)
    for whole, first in ((path, f"{path} 1"), (path, f"{stem} 1{extension}")):
        if exists(vault, whole) and exists(vault, first):
            return not paths.is_note(path) or _overlap(vault, first, whole).of_shorter < 0.8
    return False


def exists(vault: "Vault", path: str) -> bool:
    """A copy keeps its original's spelling, so a plain name needs no listing of the folder."""
    return os.path.exists(f"{vault.root}/{path}" if path.isascii() else vault.locate(path))


def _is_in_series(vault: "Vault", path: str, original: str) -> bool:
    own, theirs = path.split("/"), original.split("/")
    differing = [at for at in range(len(own)) if own[at] != theirs[at]]
    return all(
        re.search(rf" \d\d?{_END}", own[at]) and starts_series(vault, "/".join(theirs[: at + 1]))
        for at in differing
    )


@lru_cache(maxsize=2**15)
def _possible_originals(path: str) -> tuple[Original, ...]:
    """Strip the copy marks one by one: a copy can be copied, and can lie in a copied folder."""
    found = [Original(path, "", Confidence.CERTAIN)]
    for copy in found:
        parts = copy.path.split("/")
        for at in reversed(range(len(parts))):
            for name, service, confidence in _unmarked(parts[at]):
                original = "/".join([*parts[:at], name, *parts[at + 1 :]])
                is_new = all(original != known.path for known in found)
                if is_new and (
                    len(found) <= _MAX_ORIGINS
                    or min(confidence, copy.confidence) >= Confidence.LIKELY
                ):
                    found.append(
                        Original(
                            original, copy.service or service, min(confidence, copy.confidence)
                        )
                    )
        if len(found) > 4 * _MAX_ORIGINS:
            break
    return tuple(found[1:])


@lru_cache(maxsize=4096)
def _unmarked(name: str) -> tuple[Original, ...]:
    for confidence, service, mark in _marks():
        if (plain := mark.sub("", name, 1)) != name and plain[:1] not in ("", "."):
            return (Original(plain, service, confidence),)
    return tuple(_without_device(name))


def _without_device(name: str) -> Iterator[Original]:
    """The name without a computer's name, which OneDrive appends and which can be anything."""
    stem, extension = os.path.splitext(name)
    for dash in re.finditer(r"(?<=.)-(?=[^\W\d])", stem):
        device = stem[dash.end() :]
        if _DEVICE.fullmatch(device):
            confidence = Confidence.LIKELY
        else:
            confidence = Confidence.POSSIBLE if device[0].isupper() else Confidence.FAINT
        yield Original(stem[: dash.start()] + extension, "OneDrive", confidence)


@cache
def _marks() -> list[tuple[Confidence, str, re.Pattern[str]]]:
    return [
        (confidence, service, re.compile(mark, re.IGNORECASE))
        for confidence, service, mark in _MARKS
    ]


class _Overlap(NamedTuple):
    """The share of their wording that two files have in common."""

    of_shorter: float
    of_both: float


def _agree(vault: "Vault", path: str, origin: Original, note: "Note | None") -> bool:
    overlap = _overlap(vault, path, origin.path, note)
    if paths.profile_part(path)[1] == "jobs":
        job, other = note or _read(vault, path), _read(vault, origin.path)
        if not job or not other:
            return overlap.of_both == 1
        is_numbered = OLD_REMINDER in job.body or _is_in_series(vault, path, origin.path)
        if origin.confidence == Confidence.LIKELY and not is_numbered:
            return (overlap.of_shorter >= 0.8 and bool(job.body.strip())) or _is_edit(job, other)
        # Under a name that a person chose, the same prompt at another hour is another job.
        return overlap.of_both == 1 and all(job.get(k) == other.get(k) for k in _JOB_SETTINGS)
    if origin.service == OBSIDIAN or _is_in_series(vault, path, origin.path):
        return overlap.of_both >= 0.9  # they may well share a template
    return (
        overlap.of_shorter if origin.confidence == Confidence.LIKELY else overlap.of_both
    ) >= 0.5


def _is_edit(job: "Note", other: "Note") -> bool:
    """Whether one job is an edit of the other, by the words of their short prompts.

    The schedule is not compared, since it may be the very thing that was edited.
    """
    from rapidfuzz.distance import Indel

    words, others = words_of(job.body), words_of(other.body)
    if not words and not others:
        return bool(job.get("skills") == other.get("skills"))
    is_extended = all(word == same for word, same in zip(words, others, strict=False))
    return (
        bool(words and others and is_extended) or Indel.normalized_similarity(words, others) > 0.6
    )


def _overlap(vault: "Vault", path: str, other: str, note: "Note | None" = None) -> _Overlap:

    first, second = note or _read(vault, path), _read(vault, other)
    if not first or not second:
        return _Overlap(*[float(_same_bytes(vault, path, other))] * 2)
    # A request may have been answered in one of them since.
    texts = [ANSWER.sub("", each.body) for each in (first, second)]
    runs, others = map(shingles, texts)
    if not runs or not others:
        words, other_words = map(words_of, texts)
        is_same = words == other_words if words else first.text == second.text
        return _Overlap(*[float(is_same and bool(first.text.strip()))] * 2)
    shared = len(runs & others)
    return _Overlap(shared / min(len(runs), len(others)), shared / len(runs | others))


def _read(vault: "Vault", path: str) -> "Note | None":
    try:
        return vault.scoped(None).read(path) if paths.is_text(path) else None
    except VaultosError:
        return None


def _same_bytes(vault: "Vault", path: str, other: str) -> bool:
    import filecmp

    try:
        return filecmp.cmp(vault.locate(path), vault.locate(other), shallow=False)
    except OSError:
        return False


def words_of(text: str) -> list[str]:
    return _WORD.findall(paths.fold(text))


def shingles(text: str) -> set[int]:
    """The hashes of every run of three words in the text."""
    # Python's own hash of a text differs from run to run; that of numbers does not.
    words = [zlib.crc32(word.encode()) for word in words_of(text)]
    return set(map(hash, zip(words, words[1:], words[2:], strict=False)))
