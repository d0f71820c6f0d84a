"""`vaultos memory list|add|forget|review`."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from vaultos.agent.messages import Json
from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json
from vaultos.cli.writing import TextCommand, changes_json, text_of
from vaultos.errors import ConfigError, NotFound, UsageError
from vaultos.index.connect import open_index
from vaultos.memory import facts, forgetting
from vaultos.memory.facts import Fact
from vaultos.memory.saving import FactPlanner, check_in_vault, save
from vaultos.memory.words import normalised
from vaultos.profiles.profile import load_profile
from vaultos.tools.tool import ToolContext
from vaultos.vault.journal import Turn

app = typer.Typer(help="What a profile remembers.")


@app.command("list")
def list_facts(
    text: Annotated[str, typer.Argument(help="Only facts that hold this text.")] = "",
    everything: Annotated[bool, typer.Option("--all", help="Superseded facts too.")] = False,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """The facts: the pinned ones, then the rest by name, which begins with the date."""
    with _open_context(vault_path, profile, "") as context:
        found = [
            fact
            for fact in facts.all_facts(context.vault, context.profile)
            if normalised(text) in normalised(fact.text)
            and (everything or not facts.is_superseded(fact.note))
        ]
    if as_json:
        print_json(list(map(_as_json, found)))
        return
    for fact in found:
        label = "pinned" if facts.is_pinned(fact.path) else fact.date
        echo(f"{label:10}  {fact.text}" + "  (superseded)" * facts.is_superseded(fact.note))
    if not found:
        echo_err("No fact was found. `vaultos memory add TEXT` saves one.")


@app.command(cls=TextCommand)
def add(
    fact: Annotated[str, typer.Argument(help="A full sentence; - reads stdin.")],
    replaces: Annotated[
        str, typer.Option(help="The words or note of a fact that it corrects.")
    ] = "",
    pin: Annotated[str, typer.Option(help="Keep it in the prompt: user or memory.")] = "",
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Save a fact."""
    if pin and pin not in facts.PINNED_FILES:
        raise UsageError("--pin takes user (for USER.md) or memory (for MEMORY.md).")
    with _open_context(vault_path, profile, "vaultos memory add") as context:
        replaces = text_of(replaces)
        saved = FactPlanner(context, text_of(fact), []).plan(replaces, pin)
        if saved.is_unresolved:
            raise NotFound(f"'{replaces}' names no one fact. Quote one from `vaultos memory list`.")
        plan = save(context, saved)
    if as_json:
        id, changes = context.turn.id if plan.changes else None, changes_json(plan.visible)
        near = list(map(_as_json, saved.similar))
        print_json({"id": id, "path": saved.path, "changes": changes, "near": near})
        return
    echo(" ".join([f"{plan.confirmation}.", *saved.remarks]))
    for other in saved.similar:
        echo_err(f"Also remembered (--replaces supersedes it): {other.text}")


@app.command(cls=TextCommand)
def forget(
    fact: Annotated[str, typer.Argument(help="Words of the fact, or its note.")],
    every: Annotated[bool, typer.Option("--all", help="Every fact that holds them.")] = False,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Delete a fact, and name the transcripts and runs that still hold it."""
    with _open_context(vault_path, profile, "vaultos memory forget") as context:
        found = forgetting.find(context, text_of(fact), every)
        forgetting.remove(context, found)
        transcripts = forgetting.transcripts_holding(context, found)
        runs = forgetting.runs_holding(context, found)
    if as_json:
        holding = {"transcripts": transcripts, "runs": runs}
        print_json({"id": context.turn.id, "forgotten": list(map(_as_json, found)), **holding})
        return
    for each in found:
        echo(f"Forgot: {each.text}")
    if transcripts:
        echo(
            "These transcripts still hold it. It is withheld from models; delete them to erase it:"
        )
        echo("\n".join(f"  {path}" for path in transcripts))
    if runs:
        echo("So do these entries of jobs, which no model can read:")
        echo("\n".join(f"  {path}" for path in runs))


@app.command()
def review(
    profile: ProfileOption = None,
    model: Annotated[str | None, typer.Option(help="provider/id. Default: the profile's.")] = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Review now the turns that are due."""
    from vaultos.cli.agent import open_agent
    from vaultos.runtime import review as reviewing

    agent = open_agent(vault_path, profile, model)

    async def run() -> int:
        async with agent:
            check_in_vault(agent.profile)
            turn = await agent.prepare_in_thread()
            if not reviewing.review_every(turn.context):
                raise ConfigError("The review is switched off, by `review` or VAULTOS_REVIEW.")
            count = await reviewing.review(turn)
            if not reviewing.can_review(turn):
                raise ConfigError(
                    f"{turn.small_model.name} cannot use tools, so it can save nothing. "
                    "The turns stay due. Set a `small_model` that has tools."
                )
            return count

    with closing(agent.index):
        count = asyncio.run(run())
    if as_json:
        print_json({"turns": count})
    else:
        echo(f"Reviewed {count} turn{'s' * (count != 1)}. `vaultos history` shows what was saved.")


@contextmanager
def _open_context(vault_path: Path | None, name: str | None, label: str) -> Iterator[ToolContext]:
    vault, config = open_vault(vault_path)
    profile = load_profile(vault, config, name)
    check_in_vault(profile)
    with closing(open_index(vault, config)) as index:
        turn = Turn(label, "command", profile.name)
        yield ToolContext(vault.scoped(profile.scope), config, profile, index, turn)


def _as_json(fact: Fact) -> Json:
    source = fact.note.get("source") or []
    return {
        "text": fact.text,
        "path": fact.path,
        "line": fact.note.line_at(fact.start),
        "date": fact.date or None,
        "sources": list(map(str, source if isinstance(source, list) else [source])),
        "pinned": facts.is_pinned(fact.path),
        "superseded": facts.is_superseded(fact.note),
    }
