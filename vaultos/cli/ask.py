"""`vaultos ask`, which runs one turn and prints the reply."""

import asyncio
import re
import sys
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any

import typer

from vaultos.agent.model import ModelError
from vaultos.cli.agent import (
    ContinueOption,
    ModelOption,
    SessionOption,
    open_agent,
    printing_session,
)
from vaultos.cli.options import JsonOption, ProfileOption, VaultOption
from vaultos.cli.output import echo_err, print_json, report_failure
from vaultos.cli.printer import Printer
from vaultos.cli.writing import TextGroup, text_of
from vaultos.runtime.answer import Answer
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.user_input import UserInput

_SUCCESSFUL_ENDINGS = ("end", "length", "refusal")
_DASHED_SENTENCE = re.compile(r"-[^=\s]*\s")


class _AskCommand(TextGroup):
    """Also takes "-rf means what?" as text, since no option holds a space."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [f"\0{a}" if _DASHED_SENTENCE.match(a) else a for a in args])


app = typer.Typer(cls=_AskCommand, subcommand_metavar="")


@app.callback(invoke_without_command=True)
def ask(
    text: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="Your message; - reads stdin.")
    ] = None,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    model: ModelOption = None,
    resume: ContinueOption = False,
    session: SessionOption = None,
    image: Annotated[
        list[str] | None, typer.Option(help="An image in the vault to show the model.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes without making them.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Ask the agent, which reads and edits your notes to answer."""
    message, images = text_of(" ".join(text or ())), list(map(text_of, image or ()))
    agent = open_agent(vault_path, profile, model, dry_run)
    printer = Printer(streams=not as_json, diffs=dry_run or sys.stderr.isatty())
    advice: list[str] = []
    answers = printer.answers  # also those of a turn that Ctrl-C stops

    async def converse() -> None:
        async with agent:
            if resume or session:
                await agent.resume(session and text_of(session))
            try:
                await printing_session(agent, printer).ask(UserInput(Prompt(message, images)))
            except (ModelError, asyncio.CancelledError):
                is_unfinished = not answers or answers[0].ending == "interrupted"
                if is_unfinished and agent.session and not dry_run:
                    advice.append(_resume_advice(printer.has_seen_changes, profile))
                raise

    try:
        asyncio.run(converse())
    except (ModelError, KeyboardInterrupt) as error:
        printer.end_line()
        code = report_failure(error) if isinstance(error, ModelError) else 130
        for line in advice:
            echo_err(line)
        if as_json and isinstance(error, KeyboardInterrupt):
            so_far = reduce(Answer.followed_by, answers or [Answer("", model=agent.model_name)])
            print_json(replace(so_far, ending="interrupted").as_json())
        raise typer.Exit(code) from error
    finally:
        printer.end_line()
        agent.index.close()
    answer = reduce(Answer.followed_by, answers)
    if as_json:
        print_json(answer.as_json())
    if dry_run:
        echo_err("This was a dry run: nothing was changed or recorded.")
    elif answer.changes:
        count = len({change.path for change in answer.changes})
        echo_err(f"Changed {count} file{'s' * (count > 1)}. `vaultos undo` takes it back.")
    if answer.ending not in _SUCCESSFUL_ENDINGS or (answer.ending == "length" and not answer.text):
        raise typer.Exit(1)


def _resume_advice(has_changes: bool, profile: str | None) -> str:
    command = "vaultos ask --continue" + (f" --profile {profile}" if profile else "")
    changes = " Its changes so far stand; `vaultos undo` takes them back." * has_changes
    return f"The turn is unfinished: `{command}` goes on with it.{changes}"
