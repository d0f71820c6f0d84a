"""The wiki's pages, index and log. Text is only ever added, so the person's own stays."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vaultos.errors import EditRefused
from vaultos.profiles.profile import Profile
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.settings import read_settings
from vaultos.vault.syntax import sections
from vaultos.vault.syntax.active_content import escape_markup
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.vault import Vault
from vaultos.wiki.sources import match_key, plain_text

CONTRADICTIONS = "Contradictions"
AGENT_HEADING = "Added by the agent"  # the heading on a page that the person wrote

_BANNER = "> [!info] Written by an agent\n> Each claim links to its source and quotes it.\n"
_NAME_SUFFIX = " (wiki)"  # so that a page captures no link to another note of its name
_UNSAFE_IN_NAME = re.compile(r'[\\/:*?"<>|#^\[\]%`\x00-\x1f\x7f\ud800-\udfff]+')
_LINK = re.compile(r"\[\[([^\[\]|]{1,200})(?:\|([^\[\]]{0,200}))?\]\]")
_BLOCK_START = re.compile(r"^(?:[-+*] |[>#\s]|~~~+)+")
_LONGEST_NAME = 55  # characters, of up to four bytes each

_SOURCE = re.compile(r"^- Source: (.+?)(?: <(\S+)>)? \(fingerprint (\w+)\)", re.MULTILINE)
_DAY = re.compile(r"^## (\d{4}-\d\d-\d\d)", re.MULTILINE)


@dataclass(frozen=True)
class Claim:
    """A statement for a wiki page, with the quote from the source that supports it."""

    page: str  # its path
    heading: str
    text: str
    quote: str  # the source's own words
    anchor: str  # where in the source they are
    contradicts: str = ""  # the page's own words
    about: str = ""  # describes the page, if it is new


def chosen_folder(vault: Vault, profile: Profile) -> str:
    """The profile's `wiki_folder`, or else the vault's. Empty if neither is set."""
    return profile.soul.text("wiki_folder") or read_settings(vault).text("wiki_folder")


class Wiki:
    """A snapshot of the wiki's pages, plus the paths reserved since for new pages and sources."""

    def __init__(self, vault: Vault, profile: Profile) -> None:
        folder = paths.clean(chosen_folder(vault, profile)) or "Wiki"
        self.vault, self.folder = vault, vault.spelled(folder)
        self.index = f"{self.folder}/Wiki index.md"
        self.log = f"{self.folder}/Wiki log.md"
        self.copies = f"{self.folder}/Sources"
        others = (self.index, self.log, self.copies)
        self.pages = {
            note.path: note
            for note in vault.notes(self.folder)
            if not any(paths.is_within(note.path, other) for other in others)
        }
        self.files = [*vault.scan().files, self.index, self.log]
        self._taken = {paths.fold(paths.name_of(path)) for path in self.files}
        self.names = {_name_key(a): note.path for note in self.pages.values() for a in note.aliases}
        self.names |= {_name_key(note.title): note.path for note in self.pages.values()}

    def find(self, name: str) -> str:
        """The page of that name or alias, whatever its case and punctuation; empty if none."""
        return self.names.get(_name_key(name), "")

    def similar(self, name: str) -> str:
        from rapidfuzz import fuzz, process

        numbers = re.findall(r"\d+", name)  # Trial 2 is not Trial 3
        keys = [key for key in self.names if re.findall(r"\d+", key) == numbers]
        found = process.extractOne(
            _name_key(name), keys, scorer=fuzz.token_sort_ratio, score_cutoff=85
        )
        return self.names[found[0]] if found else ""

    def add_page(self, name: str) -> str:
        path = self._reserve(
            self.folder, _bare_name(name).replace("#", " sharp"), ".md", _NAME_SUFFIX
        )
        self.names[_name_key(name)] = self.names[_name_key(paths.name_of(path))] = path
        return path

    def add_copy(self, title: str, extension: str, day: str) -> str:
        return self._reserve(self.copies, f"{day} {title}", extension, "")

    def note(self, path: str) -> Note:
        return self.pages.get(path) or Note(path, "")

    def _reserve(self, folder: str, name: str, extension: str, mark: str) -> str:
        """Reserve and return a path whose name no file in the vault has."""
        stem = _safe_name(name)
        paths.check_new_name(stem + extension)
        choices = (stem, stem + mark, *(f"{stem} {number}{mark}" for number in range(2, 10_000)))
        name = next(c + extension for c in choices if paths.fold(c + extension) not in self._taken)
        self._taken.add(paths.fold(name))
        self.files.append(f"{folder}/{name}")
        return self.files[-1]


def with_claims(
    page: Note, claims: Sequence[Claim], cite: Callable[[Claim], str], link: Callable[[str], str]
) -> Note:
    """The page with these claims added.

    `cite` gives a claim's citation. `link` gives the link target for a name, or "" if it has none.
    """
    if not page.text.strip():
        page = Note(page.path, page.bom + _new_page_text(claims) + page.text)
    under: dict[str, list[str]] = {}
    for claim in sorted(claims, key=lambda claim: bool(claim.contradicts)):
        said, quote = (
            f"{_with_checked_links(claim.text, link)} {cite(claim)}",
            f"“{escape_markup(claim.quote)}”",
        )
        if claim.contradicts:
            lines = [
                "[!warning] Contradiction, found by an agent",
                f"- This page says: “{escape_markup(claim.contradicts)}”",
                f"- But: {said}",
                f"    - {quote}",
            ]
            under.setdefault(CONTRADICTIONS, []).append("".join(f"> {each}\n" for each in lines))
        else:
            is_own = page.get("written_by") == "agent"
            heading = (_safe_name(claim.heading) or "Notes") if is_own else AGENT_HEADING
            under.setdefault(heading, []).append(f"- {said}\n    - {quote}")
    for heading, texts in under.items():
        page = with_section_text(page, heading, "\n".join(texts))
    return page


def with_section_text(note: Note, heading: str, text: str) -> Note:
    """The note with the text added at the end of a section, which is created if need be."""
    found = [each for each in note.find_headings(heading) if each.level > 1]
    text = text if found else f"## {heading}\n{text}"
    result = Note(note.path, note.bom + sections.appended(note, text, found[0] if found else None))
    visible = [link for link in result.links if not result.in_comment(result.line_at(link.start))]
    before = [link for link in note.links if not note.in_comment(note.line_at(link.start))]
    if len(visible) <= len(before):  # all that the wiki adds holds a link
        raise EditRefused(f"{note.path} ends in an open code block or comment. Close it.")
    return result


def has_quote(page: Note, quote: str) -> bool:
    """Whether a claim on the page already has this quote."""
    quoted = re.findall(r"^(?:> )? {4}- “(.*)”\s*$", page.text, re.MULTILINE)
    return match_key(quote) in (match_key(plain_text(each)) for each in quoted)


def _new_page_text(claims: Sequence[Claim]) -> str:
    about = next((claim.about for claim in claims if claim.about), "")
    about = " ".join(re.sub(r"[\[\]<>`]", "", about).split())
    values = {"type": "wiki", "written_by": "agent", **({"description": about} if about else {})}
    return format_block(values) + _BANNER


def _with_checked_links(text: str, link: Callable[[str], str]) -> str:
    """Escape a claim's text, and keep only those [[links]] that lead to a page.

    That way no link of the model's can pose as a citation.
    """
    pieces, at = [], 0
    for found in _LINK.finditer(text):
        name = found[1].partition("#")[0]
        target, shown = link(name), _safe_name(found[2] or name)
        written = target if target == shown else f"{target}|{shown}"
        pieces += [text[at : found.start()], f"\0{written}\0" if target else shown]
        at = found.end()
    split = "".join([*pieces, text[at:]]).split("\0")
    safe = (
        f"[[{part}]]" if n % 2 else escape_markup(f"x{part}x")[1:-1] for n, part in enumerate(split)
    )
    return _BLOCK_START.sub("", "".join(safe).replace("![[", "! [[").strip())


def _safe_name(name: str) -> str:
    return " ".join(_UNSAFE_IN_NAME.sub(" ", name).split())[:_LONGEST_NAME].strip(". ")


def _bare_name(name: str) -> str:
    """A page's name, from the link or the path that a model may give instead."""
    name = name.strip().removeprefix("[[").removesuffix("]]").partition("|")[0]
    is_path = paths.is_note(name) or name.lower().startswith("wiki/")
    return paths.without_md(paths.name_of(name) if is_path else name).removesuffix(_NAME_SUFFIX)


def _name_key(name: str) -> str:
    words = _safe_name(_bare_name(name).replace("#", " sharp")).replace(
        "+", " plus"
    )  # C, C# and C++ differ
    return " ".join(re.findall(r"[^\W_]+", paths.fold(words))).removeprefix("the ")


class LogEntry(NamedTuple):
    """One ingest, as the wiki's log records it."""

    day: str
    path: str  # of the source; empty if it has gone
    url: str
    fingerprint: str


def open_index_or_log(wiki: Wiki, path: str) -> Note:
    """The wiki's index or log, or its initial text if it does not exist yet."""
    if wiki.vault.can_read(path):
        return wiki.vault.read(path)
    checks.check_free(wiki.vault, path)
    kind = "wiki-index" if path == wiki.index else "wiki-log"
    return Note(path, format_block({"type": kind, "written_by": "agent"}))


def log_entries(wiki: Wiki) -> Iterator[LogEntry]:
    """Each ingest in the log. Undoing an ingest removes its entry."""
    log, resolver = open_index_or_log(wiki, wiki.log), Resolver(wiki.files)
    days = [(found.start(), found[1]) for found in _DAY.finditer(log.text)]
    for found in _SOURCE.finditer(log.text):
        day = next((day for at, day in reversed(days) if at < found.start()), "an earlier day")
        targets = (resolver.resolve(link.target, log.path) for link in Note("", found[1]).links)
        yield LogEntry(day, next(filter(None, targets), ""), found[2] or "", found[3])


def with_log_entry(
    wiki: Wiki, heading: str, source: str, url: str, fingerprint: str, rows: list[str]
) -> Note:
    """The log with one more entry. `source` is a link. Entries may share a heading."""
    first = f"Source: {source}{f' <{url}>' if url else ''} (fingerprint {fingerprint})"
    text = "\n".join(f"- {row}" for row in [first, *rows])
    return with_section_text(open_index_or_log(wiki, wiki.log), heading, text)


def updated_index(wiki: Wiki, resolver: Resolver, pages: Iterable[Note], source: str) -> Note:
    """The index with a line for the source, and for each page that lacks one.

    The person's own pages are included.
    """
    index = open_index_or_log(wiki, wiki.index)
    links = [(resolver.resolve(link.target, index.path), link.subpath) for link in index.links]
    listed = {path for path, _ in links}
    lines: dict[str, list[str]] = {"Pages": [], CONTRADICTIONS: [], "Sources": []}
    for page in sorted(pages, key=lambda page: page.title.lower()):
        if page.path not in listed:
            about = escape_markup(str(page.get("description") or ""))[:200].rstrip("\\")
            lines["Pages"].append(f"- {cite(resolver, page.path)}{': ' * bool(about)}{about}")
        is_marked = CONTRADICTIONS in page.text and page.find_headings(CONTRADICTIONS)
        if is_marked and (page.path, CONTRADICTIONS) not in links:
            lines[CONTRADICTIONS].append(f"- {cite(resolver, page.path, CONTRADICTIONS)}")
    if source not in listed:
        lines["Sources"].append(f"- {cite(resolver, source)}")
    for heading, rows in lines.items():
        index = with_section_text(index, heading, "\n".join(rows)) if rows else index
    return index
