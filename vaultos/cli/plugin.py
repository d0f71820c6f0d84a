"""`vaultos plugin list|enable|disable`."""

from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.config import Config
from vaultos.errors import NotFound, UsageError
from vaultos.plugins.discovery import Plugin, discover, find, folder

app = typer.Typer(help="Code on this device that extends the agent.")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="As `plugin list` shows it.")]


@app.command("list")
def list_plugins(as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """The plugins on this device. None of them is run."""
    from vaultos.plugins.loader import enabled_names

    config = Config()
    enabled, plugins, root = (
        enabled_names(config),
        list(discover(config)),
        _vault_root(config, vault_path),
    )
    rows = [
        {
            "name": plugin.name,
            "enabled": bool(_names(plugin) & set(enabled)),
            "version": plugin.version,
            "description": plugin.description,
            "source": plugin.source,
            "problem": plugin.problem(config, root) or None,
        }
        for plugin in plugins
    ]
    for name in enabled:
        if not any(name in _names(plugin) for plugin in plugins):
            warn(f"'{name}' is enabled, but is not on this device.")
    if as_json:
        print_json(rows)
        return
    for row in rows:
        title = f"{row['name']} {row['version']}".strip()
        echo(f"{'on ' if row['enabled'] else 'off'}  {title}  {row['description']}".rstrip())
        if row["problem"]:
            echo(f"     {row['problem']}")
    if not rows:
        echo_err(
            f"There are no plugins. Put one's folder in {folder(config)}, or install its package."
        )


@app.command()
def enable(name: NameArgument, vault_path: VaultOption = None) -> None:
    """Let a plugin run. It can do all that you can, so read it first."""
    config = Config()
    plugin = find(config, name)
    listed = _read_list(config, "enabled")
    _write_list(
        config, "enabled", listed if _names(plugin) & set(listed) else [*listed, plugin.name]
    )
    _write_list(
        config, "disabled", [n for n in _read_list(config, "disabled") if n not in _names(plugin)]
    )
    echo(f"Enabled {plugin.name}, from {plugin.source}. It runs from the next start of vaultos.")
    if problem := plugin.problem(config, _vault_root(config, vault_path)):
        warn(f"It cannot load yet. {problem}")


@app.command()
def disable(name: NameArgument, vault_path: VaultOption = None) -> None:
    """Stop loading a plugin. Its files stay."""
    config = Config()
    listed = _read_list(config, "enabled")
    try:
        names = _names(find(config, name))
    except NotFound:
        if name not in listed:
            raise
        names = {name}
    _write_list(config, "enabled", [each for each in listed if each not in names])
    echo(f"Disabled {name}." if names & set(listed) else f"{name} was not enabled.")


def _names(plugin: Plugin) -> set[str]:
    return {plugin.name, plugin.manifest_name}


def _read_list(config: Config, key: str) -> list[str]:
    return config.settings.table("plugins").texts(key) or []


def _write_list(config: Config, key: str, names: list[str]) -> None:
    from vaultos.config.edit import set_setting

    if names != _read_list(config, key):
        set_setting(config, ["plugins", key], names)


def _vault_root(config: Config, vault_path: Path | None) -> Path | None:
    """The vault's folder, or None. Plugins belong to the device, so no vault is needed."""
    try:
        return config.find_vault(vault_path)
    except UsageError:
        return None
