"""`vaultos profile list|new|use|show`."""

from typing import Annotated, Any

import typer

from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import echo, print_json
from vaultos.cli.writing import DryRunOption, run_edit
from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.profiles.manage import plan_new, plan_use
from vaultos.profiles.profile import (
    Profile,
    default_profile,
    load_profile,
    model_override,
    profile_names,
)
from vaultos.vault import paths
from vaultos.vault.edits.plan import Plan
from vaultos.vault.vault import Vault

app = typer.Typer(help="Who the agent is, and what it may do.")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The profile's name.")]


@app.command("list")
def list_profiles(as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Every profile. A star marks the default one."""
    vault, config = open_vault(vault_path)
    default = paths.fold(default_profile(vault))
    rows = []
    for name in profile_names(vault):
        row: dict[str, Any] = {"name": name, "default": paths.fold(name) == default}
        try:
            profile = load_profile(vault, config, name)
            row |= {"description": profile.description, "model": _model(profile), "error": None}
        except VaultosError as error:
            row |= {"description": "", "model": None, "error": str(error)}
        rows.append(row)
    if as_json:
        print_json(rows)
        return
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        about = f"cannot start: {row['error']}" if row["error"] else row["description"]
        echo(f"{'*' if row['default'] else ' '} {row['name']:{width}}  {about}".rstrip())


@app.command()
def new(
    name: NameArgument,
    source: Annotated[
        str | None, typer.Option("--from", help="Copy this profile's SOUL.md, not its memory.")
    ] = None,
    description: Annotated[str, typer.Option(help="One line on what it is for.")] = "",
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Add a profile."""

    def plan(vault: Vault) -> Plan:
        like = load_profile(vault, Config(), source) if source else None
        return plan_new(vault, name, like, " ".join(description.split()))

    run_edit(f"profile new {name}", plan, vault_path, None, dry_run, as_json)


@app.command()
def use(name: NameArgument, as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Make a profile the default one, on every device that syncs this vault."""

    def plan(vault: Vault) -> Plan:
        return plan_use(vault, load_profile(vault, Config(), name))

    run_edit(f"profile use {name}", plan, vault_path, None, False, as_json)


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(help="Default: the default profile.")] = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """What a profile may do on this device."""
    vault, config = open_vault(vault_path)
    shown = _effective_settings(vault, config, load_profile(vault, config, name))
    if as_json:
        print_json(shown)
        return
    narrowed, not_found = shown.pop("narrowed"), shown.pop("not_found")
    for key, value in shown.items():
        if value is None and key in ("read", "write"):
            value = "the whole vault"
        text = ", ".join(value) if isinstance(value, list) else value
        echo(f"{key:18}{'none' if text in (None, '') else text}")
    for line in narrowed:
        echo(f"{'narrowed':18}{line}")
    for entry in not_found:
        echo(f"{'not_found':18}No folder or note has the path '{entry}' from the vault's root.")


def _effective_settings(vault: Vault, config: Config, profile: Profile) -> dict[str, Any]:
    from vaultos.providers.spend import Spend
    from vaultos.vault.settings import local_now

    toolsets, withheld = _toolsets(vault, config, profile)
    model, scope = _model(profile), profile.scope
    spend, day = Spend(config, vault.root), local_now(vault).date()
    return {
        "name": profile.name,
        "description": profile.description,
        "soul": profile.soul.where,
        "model": model,
        "fallback": list(profile.fallback),
        "small_model": profile.small_model or None,
        "own_keys": profile.own_keys(model or ""),
        "toolsets": toolsets,
        "read": None if scope.read is None else list(scope.read),
        "write": None if scope.write is None else list(scope.write),
        "deny": list(scope.deny),
        "board": profile.soul.text("board") or None,
        "approval": profile.approval,
        "max_steps": profile.max_steps,
        "daily_budget_usd": profile.daily_budget_usd,
        "spent_today_usd": round(spend.known_cost(day, profile.name), 4),
        "estimated_usd": round(spend.estimated_cost(day, profile.name), 4),
        "narrowed": _device_restrictions(profile, withheld),
        "not_found": scope.not_found(vault),
    }


def _toolsets(vault: Vault, config: Config, profile: Profile) -> tuple[list[str], list[str]]:
    """The toolsets that a profile has, and those that it asks for but this device forbids."""
    from vaultos.plugins.loader import load_plugins
    from vaultos.tools.registry import all_toolsets, profile_toolsets, select

    extra = load_plugins(config, vault.root).toolsets
    granted = [toolset.name for toolset in profile_toolsets(profile, config, extra)]
    asked = profile.soul.texts("tools")
    known = [
        t
        for t in (*all_toolsets(config), *extra)
        if t.is_for(profile) and (not t.required_property or profile.soul.get(t.required_property))
    ]
    wanted = select(known, ["default"] if asked is None else asked, config)
    return granted, [toolset.name for toolset in wanted if toolset.name not in granted]


def _device_restrictions(profile: Profile, withheld: list[str]) -> list[str]:
    """A sentence for each way in which this device allows less than the profile asks for."""
    lines = (
        [f"The device does not allow these toolsets: {', '.join(withheld)}."] if withheld else []
    )
    if (asked := profile.soul.text("approval", "risky").lower()) != profile.approval:
        lines.append(f"The device makes approval '{profile.approval}', not '{asked}'.")
    for model in filter(None, (_model(profile), *profile.fallback, profile.small_model)):
        try:
            profile.check_model(model)
        except ConfigError:
            lines.append(f"The device does not allow the provider of {model}.")
    return lines


def _model(profile: Profile) -> str | None:
    return model_override() or profile.model or None
