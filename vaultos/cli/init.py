"""`vaultos init`, which adds the Agent/ folder to a vault and chooses a model."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from vaultos.cli.options import JsonOption, VaultOption
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.config import Config
from vaultos.errors import ConfigError, UsageError
from vaultos.profiles.profile import load_profile
from vaultos.runtime.setup import initialise, set_model
from vaultos.vault import paths
from vaultos.vault.journal import Turn
from vaultos.vault.vault import Vault


def init(
    model: Annotated[
        str, typer.Option(help="Set the vault's model to this provider/id.", show_default=False)
    ] = "",
    vault_path: VaultOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the Agent/ folder to a vault, and choose a model. No file is overwritten."""
    config, model = Config(), model.strip()
    may_ask = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    vault = Vault(_find_root(config, vault_path, may_ask))
    if model:
        _check_model(config, model, may_ask)
    turn = Turn("init", "command")
    done = initialise(vault, config, turn)
    added = done.created
    if not as_json:
        for path in added:
            echo(f"created {path}")
        for path in done.moved:
            echo(f"moved {path} from this device into the vault")
        if added:
            echo(f"The vault is {vault.root}. In Obsidian, start at {paths.AGENT}/Home.")
        elif not (model or done.moved):
            echo(f"{paths.AGENT}/ is complete. Nothing was changed.")
    if may_ask and not model and not load_profile(vault, config).model:
        model = _choose_model(config)
    if model:
        set_model(vault, config, turn, model)
    if as_json:
        print_json({"created": added, "moved": done.moved})
        return
    if model := load_profile(vault, config).model:
        echo_err(f"The model is {model}. `vaultos init --model provider/id` sets another.")
    else:
        echo_err(
            "No model is set; search works without. `vaultos init --model provider/id` sets one."
        )
        if not may_ask:
            _show_local_models(config)
    echo_err('Next: vaultos ask "What have I been working on?"')


def _find_root(config: Config, given: Path | None, may_ask: bool) -> Path:
    try:
        return config.find_vault(given)
    except UsageError:
        # A folder with Markdown files may be a vault that Obsidian has not opened yet, or only a
        # project with a README.
        here = Path.cwd()
        if not any(here.glob("*.md")) or here == Path.home():
            raise
        if may_ask and not typer.confirm(f"Obsidian has not opened {here}. Is it your vault?"):
            raise
        return here


def _choose_model(config: Config) -> str:
    from vaultos.providers.local import local_models
    from vaultos.providers.models import suggest_models

    offers = {model.name: model.summary for model in local_models(config)}
    offers |= {n: "this device has its key" for n in suggest_models(config) if n not in offers}
    usable = list(offers)
    echo("\nWhich model should answer? Write it as provider/id, such as")
    for example in usable or ["anthropic/claude-sonnet-5-6", "ollama/qwen3"]:
        echo(f"  {example}" + (f"  ({offers[example]})" if usable else ""))
    while True:
        name: str = typer.prompt(
            "Model, or 'none'", default=usable[0] if usable else "none"
        ).strip()
        try:
            if name.lower() == "none":
                return ""
            _check_model(config, name, may_ask=True)
            return name
        except ConfigError as error:
            echo_err(str(error))


def _show_local_models(config: Config) -> None:
    from vaultos.providers.local import local_models

    for model in local_models(config):
        echo_err(f"On this computer: {model.name} ({model.summary})")


def _check_model(config: Config, model: str, may_ask: bool) -> None:
    """Check a model's name and key, and warn if its server here does not offer it."""
    from vaultos.providers.local import local_problem
    from vaultos.providers.settings import read_settings

    _check_key(config, model, may_ask)
    with suppress(ConfigError):  # a key that was skipped
        if problem := local_problem(read_settings(config, model)):
            warn(problem)


def _check_key(config: Config, model: str, may_ask: bool) -> None:
    """Check a model's name, and ask for its API key if that is missing. The key may be skipped."""
    from vaultos.providers.models import open_model
    from vaultos.providers.settings import BUILTIN_PROVIDERS

    try:
        open_model(config, model)
    except ConfigError as error:
        service = BUILTIN_PROVIDERS.get(model.partition("/")[0].lower())
        if not service or not service.key_env or config.secret(service.key_env[0]):
            raise
        variable = service.key_env[0]
        prompt = f"{variable} (kept in {config.env_path}, outside the vault; Enter to skip)"
        key = typer.prompt(prompt, "", hide_input=True, show_default=False) if may_ask else ""
        if key.strip():
            from vaultos.config.edit import add_secret

            add_secret(config, variable, key.strip())
        else:
            warn(str(error))
