"""`vaultos service`: have the system keep `serve` running."""

from typing import Annotated

import typer

from vaultos.cli.options import VaultOption, open_vault
from vaultos.cli.output import say, tell, warn
from vaultos.gateway.serve.process import unit_for

app = typer.Typer(help="Have systemd or launchd keep `serve` running.")


@app.command()
def install(
    only_print: Annotated[
        bool, typer.Option("--print", help="Show the unit, and write nothing.")
    ] = False,
    root: VaultOption = None,
) -> None:
    """Write a unit for this vault, and show how to start it."""
    vault, config = open_vault(root)
    unit = unit_for(config, vault.root)
    if only_print:
        print(unit.text, end="")
        return
    if unit.path.exists() and unit.path.read_bytes() != unit.text.encode():
        kept = unit.path.replace(unit.path.with_name(f"{unit.path.name}.old"))
        warn(f"The unit that was there is kept as {kept}.")
    unit.path.parent.mkdir(parents=True, exist_ok=True)
    unit.path.write_bytes(unit.text.encode())
    say(f"Wrote {unit.path}. To start it now and from now on:\n\n{unit.start}")
    tell(f"\nIt does not see your shell's variables. Put keys and tokens in {config.env_path}.")


@app.command()
def uninstall(root: VaultOption = None) -> None:
    """Remove this vault's unit."""
    vault, config = open_vault(root)
    unit = unit_for(config, vault.root)
    if not unit.path.exists():
        say("No unit is installed for this vault.")
        return
    unit.path.unlink()
    (unit.path.parent / "default.target.wants" / unit.path.name).unlink(missing_ok=True)
    say(f"Removed {unit.path}. If it is running, end it with:\n\n{unit.end}")
