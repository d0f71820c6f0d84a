"""`vaultos question list|answer`, and the questions' section of `status`."""

from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import StatusSection, echo, echo_err, print_json
from vaultos.cli.writing import TextCommand, text_of
from vaultos.config import Config
from vaultos.errors import Forbidden, NotFound
from vaultos.gateway.serve.process import ServeProcess
from vaultos.profiles.profile import load_profile
from vaultos.runtime.store import Store
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.jobs.questions import WaitingQuestion

app = typer.Typer(help="Questions and approvals for which a job or a card waits.")

ProfileOption = Annotated[str | None, typer.Option("--profile", help="Only this profile's.")]


@app.command("list")
def show_questions(
    profile: ProfileOption = None, as_json: JsonOption = False, vault_path: VaultOption = None
) -> None:
    """Every open question, with all that is to be approved."""
    vault, config = open_vault(vault_path)
    found = _open_questions(vault, config, profile)
    if as_json:
        print_json([_as_json(each, config) for each in found])
        return
    for each in found:
        request = each.approval
        lines = [f"{each.id}  {each.asker} ({each.profile}) asks:", each.text]
        lines += [request.reason, request.overview, request.detail] if request else []
        lines += [f"{number}. {choice}" for number, choice in enumerate(each.choices, 1)]
        echo(config.redact("\n".join(filter(None, lines))).rstrip() + "\n")
    echo_err("Answer with: vaultos question answer ID REPLY" if found else "No question waits.")


@app.command(cls=TextCommand)
def answer(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `question list` shows it.")],
    reply: Annotated[
        str, typer.Argument(metavar="REPLY", help="yes or no, a choice's number, or your words.")
    ],
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Answer a question. Its run goes on under `serve`."""
    from vaultos.jobs.questions import WaitingQuestions
    from vaultos.runtime.session.questions import YES

    vault, config = open_vault(vault_path)
    found = (each for each in _open_questions(vault, config, profile) if each.id == id.lower())
    if not (asked := next(found, None)):
        raise NotFound(f"No question '{id[:40]}' is open. `vaultos question list` gives the ids.")
    given = asked.question.read(config.redact(text_of(reply)))
    is_permission = asked.approval and asked.approval.kind == "permissions"
    if is_permission and given == YES:  # an agent may have a shell
        raise Forbidden(f"That changes permissions. Run: vaultos proposal accept {asked.proposal}")
    with closing(Store(config, vault.root)) as store:
        WaitingQuestions(store).answer(asked.id, given)
    if as_json:
        print_json({**_as_json(asked, config), "reply": given})
    else:
        echo(f"{asked.asker} has your answer: {given}")
    if not ServeProcess(config, vault.root).find_running():
        echo_err("It goes on when `vaultos serve` next runs.")


def questions_section(vault: Vault, config: Config) -> StatusSection:
    found = _open_questions(vault, config, None)
    lines = [f"{len(found)} open. `vaultos question list` shows them."] if found else []
    return StatusSection(len(found), lines)


def _open_questions(vault: Vault, config: Config, profile: str | None) -> list["WaitingQuestion"]:
    from vaultos.jobs.questions import WaitingQuestions

    name = profile and load_profile(vault, config, profile).name
    with closing(Store(config, vault.root)) as store:
        return [each for each in WaitingQuestions(store).open() if name in (None, each.profile)]


def _as_json(asked: "WaitingQuestion", config: Config) -> dict[str, Any]:
    request = asked.approval
    return {
        "id": asked.id,
        "profile": asked.profile,
        "run": asked.run,
        "asked": datetime.fromtimestamp(asked.asked).astimezone().isoformat(timespec="seconds"),
        "kind": request.kind if request else "question",
        "text": config.redact(asked.text),
        "choices": list(asked.choices),
        "detail": config.redact(request.detail) if request else None,
        "proposal": asked.proposal or None,
    }
