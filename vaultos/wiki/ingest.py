"""Ingests one source into the wiki. All of it is read first, and then written as one plan."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vaultos.agent.events import Emit, ignore
from vaultos.agent.model import Model
from vaultos.errors import Conflict, Forbidden, VaultosError
from vaultos.index.build.documents import read_file
from vaultos.tools.approval.gate import commit
from vaultos.tools.tool import Output, ToolContext
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.settings import local_now
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver
from vaultos.wiki import sources
from vaultos.wiki.pages import (
    Claim,
    Wiki,
    log_entries,
    open_index_or_log,
    updated_index,
    with_claims,
    with_log_entry,
)
from vaultos.wiki.reader import ClaimReader, locate
from vaultos.wiki.sources import Source

Status = Literal["ingested", "known", "proposed", "declined"]


@dataclass(frozen=True)
class Report:
    """The result of one ingest."""

    status: Status
    source: str  # its path in the vault
    output: Output  # what became of it, in words
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    claims: int = 0
    contradictions: list[str] = field(default_factory=list)  # the pages that gained one
    refused: int = 0


async def fetch(context: ToolContext, url: str) -> Source:
    """Download a source.

    It asks for no approval: the caller must know that the person wants this address fetched.
    """
    from vaultos.tools.web.fetch import fetch_page

    page = await fetch_page(context.config, url.strip())
    day = f"{await asyncio.to_thread(local_now, context.vault):%Y-%m-%d}"
    return await asyncio.to_thread(sources.from_page, context.vault, context.config, page, day)


async def ingest(
    context: ToolContext,
    model: Model,
    source: Source,
    focus: str = "",
    again: bool = False,
    emit: Emit = ignore,
) -> Report:
    """Have the model read a source, and commit its claims. `again` repeats an earlier ingest."""
    wiki = await asyncio.to_thread(_open_wiki, context, source)
    fingerprint = source.fingerprint
    log = await asyncio.to_thread(
        lambda: [each for each in log_entries(wiki) if wiki.vault.can_read(each.path)]
    )
    same = next((entry for entry in log if entry.fingerprint == fingerprint), None)
    if same and not again:
        text = f"Already ingested on {same.day}, as {same.path}. Nothing was changed."
        return Report("known", same.path, Output(text, (same.path,)))
    versions = [e for e in log if e.path == source.path or (source.url and e.url == source.url)]
    if same and not source.path:  # its copy serves again, unless that was edited since
        kept = await asyncio.to_thread(sources.from_vault, wiki.vault, context.config, same.path)
        source = replace(kept, url=source.url) if kept.fingerprint == fingerprint else source
    reader = ClaimReader(context, model, wiki, source, focus)
    await reader.read(emit)
    if not reader.claims and not reader.known:
        raise VaultosError(
            f"{model.name} found no claim that a quote from the source supports "
            f"({reader.refused} refused), so nothing was written."
        )
    remark = f"It has changed since it was ingested on {versions[-1].day}." if versions else ""
    remark = f"{'' if same else remark} {source.unread}".strip()
    plan, report = await asyncio.to_thread(_plan, context, reader, remark)
    output = await commit(context, plan)
    if output.diff:
        return replace(report, output=replace(output, text=f"{output.text}\n{report.output.text}"))
    return replace(report, status="declined" if output.is_error else "proposed", output=output)


def _open_wiki(context: ToolContext, source: Source) -> Wiki:
    """Open the wiki, and refuse what could not be saved before a model is paid to read it."""
    wiki = Wiki(context.vault, context.profile)
    if not all(map(context.vault.may_write, (wiki.index, wiki.log))) or not (
        context.profile.scope.permits_reading(wiki.index)
    ):
        raise Forbidden(
            f"The profile '{context.profile.name}' may not read and write {wiki.folder}. "
            "Set wiki_folder in its SOUL.md to a folder that it may."
        )
    if source.path in (wiki.index, wiki.log):
        raise Forbidden(f"{source.path} is the wiki's own record, not a source.")
    open_index_or_log(wiki, wiki.index)
    return wiki


def _plan(context: ToolContext, reader: ClaimReader, remark: str) -> tuple[Plan, Report]:
    """Plan the changes against the notes as they are now, since reading may take minutes."""
    wiki, vault, now = reader.wiki, context.vault, local_now(context.vault)
    source, claims = _relocate_claims(context, reader.source, reader.claims)
    path = source.path or wiki.add_copy(source.title, source.extension, f"{now:%Y-%m-%d}")
    resolver, pages = Resolver(wiki.files), dict(wiki.pages)
    touched = list(dict.fromkeys(claim.page for claim in claims))
    existing = {p: vault.read(p) for p in (*touched, wiki.index, wiki.log) if vault.can_read(p)}

    def target(name: str) -> str:
        found = wiki.find(name) or resolver.resolve(name)
        is_page = found in touched or (found and paths.is_note(found) and vault.can_read(found))
        return resolver.shortest(found) if found and is_page and found != path else ""

    for page in touched:
        pages[page] = with_claims(
            existing.get(page) or Note(page, ""),
            [claim for claim in claims if claim.page == page],
            lambda claim: f"({cite(resolver, path, claim.anchor)})",
            target,
        )
    report = Report(
        "ingested",
        path,
        Output(""),
        [page for page in touched if page not in existing],
        [page for page in touched if page in existing],
        len(claims),
        list(dict.fromkeys(claim.page for claim in claims if claim.contradicts)),
        reader.refused,
    )
    rows, link = _report_lines(report, resolver, reader.known, remark), cite(resolver, path)
    notes = [
        *(pages[page] for page in touched),
        updated_index(wiki, resolver, pages.values(), path),
        with_log_entry(wiki, f"{now:%Y-%m-%d %H:%M}", link, source.url, source.fingerprint, rows),
    ]
    changes = [] if source.path else [Change(checks.new_path(vault, path), None, source.data)]
    for note in notes:
        before = existing[note.path].encode() if note.path in existing else None
        changes.append(Change(note.path, before, checks.encode(note.path, note.bom + note.text)))
    plan = Plan(f"Ingest {path}", tuple(changes))
    return plan, replace(report, output=Output("\n".join(rows)))


def _relocate_claims(
    context: ToolContext, source: Source, claims: Sequence[Claim]
) -> tuple[Source, Sequence[Claim]]:
    """Find each claim's quote again if the source was edited while the model read it."""
    if not source.path or read_file(context.vault, source.path) == source.data:
        return source, claims
    edited = sources.from_vault(context.vault, context.config, source.path)
    places = [
        locate(sorted(edited.sections, key=lambda section: section.anchor != c.anchor), c.quote)
        for c in claims
    ]
    if not all(quote for _, quote in places):
        raise Conflict(f"{source.path} changed while it was read. Ingest it again.")
    # The old fingerprint stands, since what was added has not been read.
    return source, [replace(c, anchor=at) for c, (at, _) in zip(claims, places, strict=True)]


def _report_lines(report: Report, resolver: Resolver, known: int, remark: str) -> list[str]:
    def links(pages: Sequence[str]) -> str:
        return ", ".join(cite(resolver, page) for page in pages)

    values = {
        "Claims added": str(report.claims),
        "Updated": links(report.updated),
        "Created": links(report.created),
        "Contradictions": links(report.contradictions),
        "Already in the wiki": known,
        "Left out, as they failed the checks": report.refused,
    }
    return [remark] * bool(remark) + [f"{name}: {value}" for name, value in values.items() if value]
