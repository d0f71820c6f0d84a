"""`vaultos session list|show|search|export`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from vaultos.agent import history
from vaultos.agent.messages import AssistantMessage, Entry, Json, Prefix, ToolResult, UserMessage
from vaultos.agent.transcript.markup import prose
from vaultos.agent.transcript.store import (
    Transcript,
    Transcripts,
    Utterance,
    summaries,
    summarise,
    utterances,
)
from vaultos.cli.options import (
    JsonOption,
    SinceOption,
    UntilOption,
    VaultOption,
    date_range,
    open_vault,
)
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.errors import NotFound
from vaultos.index.types import SearchRequest
from vaultos.vault import paths
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

app = typer.Typer(help="Past conversations.")

NameArgument = Annotated[
    str | None,
    typer.Argument(metavar="[NAME]", help="Its path, or part of its name. Default: the latest."),
]
ProfileOption = Annotated[str | None, typer.Option("--profile", help="Only this profile's.")]
LimitOption = Annotated[int, typer.Option("-n", "--limit", min=1, help="How many to list.")]

_SPEAKERS = {"person": "You", "agent": "Assistant"}


@app.command("list")
def list_sessions(
    limit: LimitOption = 20,
    everything: Annotated[bool, typer.Option("--all", help="Delegates' too.")] = False,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Conversations, the latest first."""
    found = [
        (store, summary)
        for store in _stores(vault_path, profile)
        for summary in islice(summaries(store, everything), limit)
    ]
    found.sort(key=lambda row: _modified_ns(row[0], row[1].path), reverse=True)
    del found[limit:]
    if as_json:
        print_json([{**asdict(s), "file": str(store.home.locate(s.path))} for store, s in found])
        return
    for _, each in found:
        details = [each.profile, each.door, f"{each.turns} turn{'s' * (each.turns != 1)}"]
        echo(f"{each.name}  ({', '.join(filter(None, details))})")
    if not found:
        echo_err("There are no conversations yet. `vaultos chat` starts one.")


@app.command()
def show(
    name: NameArgument = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """What you and the agent said."""
    about, entries = _read_transcript(_stores(vault_path, profile), name)
    if as_json:
        print_json({**about, "messages": [asdict(line) for line in utterances(entries)]})
    else:
        turns = (f"{heading}\n{text}" for heading, text in _turns(utterances(entries)))
        echo("\n\n".join([f"{about['name']} ({about['profile']})", *turns]))


@app.command()
def search(
    query: Annotated[
        list[str] | None,
        typer.Argument(metavar="QUERY", help='Words, a "phrase" or a question, as in search.'),
    ] = None,
    limit: LimitOption = 10,
    since: SinceOption = None,
    until: UntilOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Find the conversations in which something was said."""
    from vaultos.index.connect import open_index
    from vaultos.memory.conversations import Match, index_of, search_conversations

    (vault, config), stores = open_vault(vault_path), _stores(vault_path, profile)
    first, last = date_range(since, until)
    request = SearchRequest(" ".join(query or []), limit, since=first, until=last)
    matches: list[Match] = []
    has_more = False
    with closing(open_index(vault, config)) as shared:
        for home in {store.home.root: store.home for store in stores}.values():
            scope = Scope(stores[0].profile) if profile else None
            with index_of(home, vault, config, shared) as index:
                results = search_conversations(index, home, replace(request, scope=scope))
            matches += results.found
            has_more = has_more or results.has_more or len(matches) > limit
            for warning in results.warnings:
                warn(warning)
    del matches[limit:]
    if has_more:
        echo_err(f"These are the first {limit}. A larger -n shows more.")
    if as_json:
        print_json([asdict(match) for match in matches])
        return
    for match in matches:
        echo(f"{match.name}  ({match.profile})\n    {_SPEAKERS[match.speaker]}: {match.snippet}")
    if not matches:
        echo_err("Nothing like that was said.")


@app.command()
def export(
    name: NameArgument = None,
    form: Annotated[
        Literal["markdown", "json"],
        typer.Option("--format", help="Markdown has what was said; JSON has tool calls too."),
    ] = "markdown",
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Print a conversation, to keep or to share."""
    stores = _stores(vault_path, profile)
    about, entries = _read_transcript(stores, name)
    if not as_json and form == "markdown":
        turns = (f"## {heading}\n\n{prose(text)}" for heading, text in _turns(utterances(entries)))
        echo("\n\n".join([f"# {about['name']}", *turns]))
        return
    if profile:
        from vaultos.memory.withholding import HistoryFilter
        from vaultos.profiles.profile import load_profile

        scoped, config = open_vault(vault_path, profile)
        withholding = HistoryFilter(
            scoped, config, load_profile(scoped.scoped(None), config, profile)
        )
        entries = withholding.withheld(entries)
    messages = [
        entry for entry in history.without_rewound(entries) if not isinstance(entry, Prefix)
    ]
    if profile:
        messages = [history.withheld(each, withholding.sources.is_visible) for each in messages]
    print_json({**about, "messages": list(map(_message_json, messages))})


def _stores(path: Path | None, profile: str | None) -> list[Transcripts]:
    """The transcript store of each profile, or of one.

    Besides those in the vault, the device has some from any time when the vault had no Agent/.
    """
    vault, config = open_vault(path)
    stores = [
        Transcripts(home, folder.name, config.device)
        for home in (vault, Vault(config.data_folder(vault.root)))
        for folder in sorted(home.locate(paths.PROFILES).glob("[!.]*"))
    ]
    if profile:
        stores = [store for store in stores if paths.fold(store.profile) == paths.fold(profile)]
        if not stores:
            open_vault(path, profile)  # raises, with the profiles' names, if it is unknown
    return stores


def _read_transcript(stores: list[Transcripts], name: str | None) -> tuple[Json, list[Entry]]:
    """The summary and entries of the latest conversation that matches `name`."""
    found: list[tuple[Transcripts, str]] = []
    for store in stores:
        try:
            found.append((store, store.find(name).path if name else next(summaries(store)).path))
        except (NotFound, StopIteration):
            continue
    if not found:
        which = f"conversation '{name}'" if name else "conversation yet"
        raise NotFound(f"There is no {which}. `vaultos session list` shows those that there are.")
    store, path = max(found, key=lambda row: _modified_ns(*row))
    transcript = Transcript(store.home, path)
    entries = transcript.read()
    return asdict(summarise(store.profile, transcript.note(), entries)), entries


def _modified_ns(store: Transcripts, path: str) -> int:
    return store.home.locate(path).stat().st_mtime_ns


def _turns(lines: list[Utterance]) -> Iterator[tuple[str, str]]:
    """The heading and the text of each message."""
    for line in lines:
        when = line.at if line.speaker == "person" else ""
        yield " · ".join(filter(None, [_SPEAKERS[line.speaker], when])), line.text.strip()


def _message_json(message: UserMessage | AssistantMessage | ToolResult) -> Json:
    if isinstance(message, AssistantMessage):
        calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
        about = {"model": message.model, "stop": message.stop, "usage": asdict(message.usage)}
        return {"role": "assistant", "text": message.text, "calls": calls, **about}
    role = "user" if isinstance(message, UserMessage) else "tool"
    values = asdict(message)
    values.pop("removed", None)  # only a running turn knows it
    for item in values.get("context", ()):
        del item["session"], item["reply"]  # likewise
    del values["asides"]  # no model was sent them
    return {"role": role, **values, "images": [image.path for image in message.images]}
