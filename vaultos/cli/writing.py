"""What the commands that write have in common: reading text, applying a plan, reporting it."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from vaultos.cli.options import open_vault
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.encoding import decode
from vaultos.errors import Forbidden, UsageError
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan, counted
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

KeyArgument = Annotated[str, typer.Argument(metavar="KEY", help="The property's name.")]
ValueArgument = Annotated[
    str, typer.Argument(metavar="VALUE", help="Text, a number, or [a, list].")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the diff and write nothing.")]
HeadingOption = Annotated[
    str, typer.Option("--heading", help="A heading's text, or Parent#Child.", show_default=False)
]
YesOption = Annotated[bool, typer.Option("--yes", help="Approve a change that needs approval.")]

_DASHED_TEXT = re.compile(r"--?[^A-Za-z-]|---")
_TEXT_MARK = "\0"  # no real argument can hold it


def _mark_text(arguments: list[str]) -> list[str]:
    """Prefix `- [ ] milk`, `-4` and the like, so that typer does not take them for options.

    A mistyped option is still refused. `text_of` removes the prefix.
    """
    return [_TEXT_MARK + each if _DASHED_TEXT.match(each) else each for each in arguments]


class TextCommand(TyperCommand):
    """A command whose arguments may start with a dash. They must be read with `text_of`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _mark_text(args))


class TextGroup(TyperGroup):
    """A TextCommand for the top level.

    A top-level command can choose its class only by being a group with no subcommands.
    """

    allow_interspersed_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _mark_text(args))


def text_of(argument: str) -> str:
    """An argument's text, or for `-` the standard input."""
    if argument == "-":
        data = sys.stdin.buffer.read(MAX_NOTE_BYTES + 1)
        if len(data) > MAX_NOTE_BYTES:
            raise UsageError(f"The text is larger than {MAX_NOTE_BYTES // 2**20} MB. Split it up.")
    else:  # under a locale that is not UTF-8, arguments arrive as escaped bytes
        data = argument.replace(_TEXT_MARK, "").encode(errors="surrogateescape")
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        raise UsageError("The text is not UTF-8. Convert it, then try again.") from error


def run_edit(
    label: str,
    planner: Callable[[Vault], Plan],
    vault_path: Path | None,
    profile: str | None,
    dry_run: bool,
    as_json: bool,
    approved: bool = False,
) -> None:
    """Plan an edit, apply it through the journal unless it is a dry run, and print the result."""
    vault, config = open_vault(vault_path, profile)
    turn = Turn(label, "command", vault.scope.profile if vault.scope else "")
    if dry_run:
        plan = checks.prepare(vault, planner(vault), by_person=True, approved=True)
    else:
        try:
            plan = Journal(vault, config).perform(lambda: planner(vault), turn, approved=approved)
        except checks.NeedsApproval as error:
            raise Forbidden(f"{error} Look with --dry-run, then add --yes.") from error
    for warning in plan.warnings:
        warn(warning)
    for _, reason in plan.skipped:
        warn(reason)
    if plan.skipped:
        warn(f"Skipped, in whole or in part: {counted(len(plan.skipped), 'file')}.")
    if as_json:
        written = turn.id if plan.changes and not dry_run else None
        result = {"id": written, "summary": plan.summary, "changes": changes_json(plan.visible)}
        skipped = [{"path": path, "reason": reason} for path, reason in plan.skipped]
        print_json({**result, "skipped": skipped} if skipped else result)
    elif dry_run:
        from vaultos.cli.terminal import print_diff

        print_diff(plan.diff())
        echo_err(f"{plan.summary}. Nothing was written.")
    else:
        echo(plan.confirmation)


def changes_json(changes: Sequence[Change]) -> list[dict[str, str | None]]:
    return [
        {"kind": each.kind, "path": each.path, "from": each.moved_from or None, "diff": each.diff()}
        for each in changes
    ]
