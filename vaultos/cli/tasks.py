"""`tasks` and `agenda`."""

from typing import Annotated, Any

import typer

from vaultos.cli.calendar import events_on
from vaultos.cli.options import JsonOption, ProfileOption, VaultOption, open_vault
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.errors import UsageError


def _days_option(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="DAYS", help=help)


def tasks(
    query: Annotated[
        str | None,
        typer.Option("--query", metavar="TEXT", help="A query in the Tasks plugin's language."),
    ] = None,
    this: Annotated[
        str, typer.Option("--this", metavar="NOTE", help="The note that holds the query.")
    ] = "",
    due: Annotated[
        str,
        _days_option(
            "--due",
            "Due by today, tomorrow, week, 3d, 2w or YYYY-MM-DD; or in a range, such as "
            "'next week', 2027-03 or 2027-03-01..2027-03-15.",
        ),
    ] = "",
    scheduled: Annotated[str, _days_option("--scheduled", "Scheduled on those days.")] = "",
    start: Annotated[str, _days_option("--start", "Starting then.")] = "",
    happens: Annotated[str, _days_option("--happens", "Due, scheduled or starting then.")] = "",
    created: Annotated[str, _days_option("--created", "Created then.")] = "",
    completed: Annotated[str, _days_option("--completed", "Done then, such as 'last week'.")] = "",
    cancelled_on: Annotated[str, _days_option("--cancelled-on", "Cancelled then.")] = "",
    overdue: Annotated[bool, typer.Option("--overdue", help="Due before today.")] = False,
    done: Annotated[bool, typer.Option("--done", help="Done tasks, latest first.")] = False,
    cancelled: Annotated[bool, typer.Option("--cancelled", help="Cancelled tasks.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Open or not.")] = False,
    tag: Annotated[
        list[str] | None, typer.Option("--tag", help="With this tag. Repeat it to require several.")
    ] = None,
    folder: Annotated[str, typer.Option("--folder", help="Only this folder or note.")] = "",
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """List open tasks, most urgent first, or run a Tasks query."""
    from vaultos.vault.tasks import find_tasks, run_query

    flags = {"done": done, "cancelled": cancelled, "all": everything}
    statuses = [status for status, given in flags.items() if given] or [""]
    if len(statuses) > 1:
        raise UsageError("Give only one of --done, --cancelled and --all.")
    if this and query is None:
        raise UsageError("--this names the note of a query. Give --query too.")
    dates = {"scheduled": scheduled, "start": start, "happens": happens, "created": created}
    dates |= {"completed": completed, "cancelled": cancelled_on}
    wanted: dict[str, Any] = {"status": statuses[0], "due": due, "overdue": overdue}
    wanted |= {"tags": tag or (), "folder": folder, "dates": {k: v for k, v in dates.items() if v}}
    vault = open_vault(vault_path, profile)[0]
    if query is not None:
        result = run_query(vault, query, this, narrowed=wanted)
        if as_json:
            print_json(result.to_json())
            if result.explanation or len(result.tasks) < result.total:
                echo_err("\n".join([*result.explanation, result.count()]))
        else:
            echo(str(result))
        for warning in result.warnings:
            warn(warning)
        return
    found = find_tasks(vault, **wanted)
    if as_json:
        print_json([vars(task) for task in found])
    elif found:
        echo("\n".join(map(str, found)))
    else:
        echo_err("No tasks match.")


def agenda(
    days: Annotated[
        str,
        typer.Argument(
            metavar="[DAYS]", help="A day or a range, such as friday, 'next week' or 2027-03."
        ),
    ] = "today",
    limit: Annotated[
        int, typer.Option("-n", "--limit", min=0, help="How many of each kind to show; 0 for all.")
    ] = 10,
    vault_path: VaultOption = None,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show events and what is overdue, due and scheduled, with birthdays and reminders."""
    from vaultos.jobs.agenda import make_agenda

    vault, config = open_vault(vault_path, profile)
    found = make_agenda(vault, days, limit, profile, events=events_on(vault, config, profile, days))
    if as_json:
        print_json(found.to_json())
    else:
        echo(str(found))
    for warning in found.warnings:
        warn(warning)
