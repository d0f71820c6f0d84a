"""Loads the plugins that config.toml enables. With none, it imports and searches nothing."""

import inspect
import logging
from collections.abc import Callable
from pathlib import Path

from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.plugins.extensions import Extensions

log = logging.getLogger(__name__)


def enabled_names(config: Config) -> list[str]:
    table = config.settings.table("plugins")
    disabled = table.texts("disabled") or ()
    return [name for name in dict.fromkeys(table.texts("enabled") or ()) if name not in disabled]


def load_plugins(
    config: Config, vault_root: Path, on_failure: Callable[[str], object] = log.warning
) -> Extensions:
    """Load the enabled plugins in order. One that fails adds nothing, and `on_failure` is told."""
    extensions = Extensions()
    loaded: set[str] = set()
    for name in enabled_names(config):
        from vaultos.plugins.guards import describe_with_line

        try:
            _load(name, config, vault_root.resolve(), extensions, loaded)
        except (Exception, SystemExit) as error:
            reason = config.redact(describe_with_line(error))
            on_failure(f"The plugin '{name}' is skipped: {reason}")
    return extensions


def _load(name: str, config: Config, root: Path, extensions: Extensions, loaded: set[str]) -> None:
    from vaultos.plugins.discovery import find
    from vaultos.plugins.registration import PluginContext, export_secrets

    plugin = find(config, name)
    if plugin.name in loaded:
        return
    loaded.add(plugin.name)
    if problem := plugin.problem(config, root):
        raise ConfigError(problem)
    export_secrets(config, plugin.requires_env)
    target = plugin.load()
    register = getattr(target, "register", target)
    if not callable(register) or inspect.iscoroutinefunction(register):
        raise ConfigError(f"{plugin.source} needs a plain function `register(ctx)`.")
    context = PluginContext(plugin, config, extensions)
    register(context)
    context.commit()
