"""Finding plugins on the device. Nothing of a plugin runs until `Plugin.load`."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata, util
from pathlib import Path
from typing import Any

from vaultos.config import Config
from vaultos.encoding import decode
from vaultos.errors import ConfigError, NotFound
from vaultos.fields import Fields
from vaultos.vault.syntax import yaml12

GROUPS = ("vaultos.plugins", "hermes_agent.plugins")


@dataclass(frozen=True)
class Plugin:
    """A plugin that was found, in a folder or as an installed package's entry point."""

    name: str  # of its folder or entry point
    source: str  # that folder, or the entry point's target
    code: tuple[Path, ...]  # where its code comes from
    load: Callable[[], Any]  # a module with `register`, or that function
    manifest_name: str = ""
    version: str = ""
    description: str = ""
    requires_env: tuple[str, ...] = ()
    manifest_error: str = ""

    def problem(self, config: Config, vault_root: Path | None) -> str:
        """Why it cannot be loaded, as far as that shows without running it."""
        if vault_root and any(path.resolve().is_relative_to(vault_root) for path in self.code):
            return (
                f"Its code lies in the vault, which sync can change. Move it to {folder(config)}."
            )
        if missing := [name for name in self.requires_env if not config.secret(name)]:
            return f"It needs {', '.join(missing)}, in the environment or in {config.env_path}."
        return self.manifest_error


def folder(config: Config) -> Path:
    return config.folder / "plugins"


def discover(config: Config) -> Iterator[Plugin]:
    """Every plugin. Folders come first, and win over an installed package of the same name."""
    seen = set()
    for source in (partial(_in_folder, folder(config)), _installed):
        for plugin in source():
            if plugin.name not in seen:
                seen.add(plugin.name)
                yield plugin


def find(config: Config, name: str) -> Plugin:
    """The plugin with that name, else the one whose manifest has it."""
    known = []
    for plugin in discover(config):
        if plugin.name == name:
            return plugin
        known.append(plugin)
    if alias := next((plugin for plugin in known if name and plugin.manifest_name == name), None):
        return alias
    names = f"The plugins are: {', '.join(plugin.name for plugin in known)}. " if known else ""
    raise NotFound(
        f"There is no plugin '{name}'. {names}To add one, put its folder, with an __init__.py, "
        f"in {folder(config)}, or install its package."
    )


def variable_names(required: object) -> tuple[str, ...]:
    """The names in a `requires_env`, whose items are names or maps with a `name`."""
    items = required if isinstance(required, Sequence) and not isinstance(required, str) else None
    names = (i.get("name") if isinstance(i, dict) else i for i in items or [required])
    return tuple(name for name in names if name and isinstance(name, str))


def _in_folder(plugins: Path) -> Iterator[Plugin]:
    for entry in sorted(plugins.glob("[!._]*/__init__.py")):
        home = entry.parent
        found = partial(Plugin, home.name, str(home), (home, entry), partial(_import, entry))
        try:
            manifest = _manifest(home / "plugin.yaml")
            about = [manifest.text(key) for key in ("name", "version", "description")]
            required = variable_names(manifest.get("requires_env"))
        except ConfigError as error:
            yield found(manifest_error=str(error))
        else:
            yield found(about[0], about[1], " ".join(about[2].split()), required)


def _manifest(file: Path) -> Fields:
    try:
        text = decode(file.read_bytes()) if file.exists() else ""
        values = yaml12.load(text).value or {}
    except (yaml12.InvalidYaml, OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"{file} cannot be read: {error}") from error
    if not isinstance(values, dict):
        raise ConfigError(f"{file} must hold keys and values, such as `name: my-plugin`.")
    return Fields(values, str(file))


def _import(entry: Path) -> Any:
    """Import a plugin's folder as a package, under a name that shadows no other module."""
    name = f"vaultos_plugin_{hashlib.sha256(os.fsencode(entry)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, entry)
        if not spec or not spec.loader:
            raise ImportError(entry)
        sys.modules[name] = module = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _installed() -> Iterator[Plugin]:
    points = metadata.entry_points()
    for point in (point for group in GROUPS for point in points.select(group=group)):
        # `python -m vaultos` puts the working folder, which may be a vault, on the import path.
        try:
            spec = util.find_spec(point.value.partition(":")[0].partition(".")[0].strip())
        except (ImportError, ValueError):
            spec = None
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        places.append(str(point.dist.locate_file("")) if point.dist else None)
        yield Plugin(
            point.name,
            point.value,
            tuple(Path(place) for place in places if place),
            point.load,
            version=point.dist.version if point.dist else "",
            description=str(point.dist.metadata.json.get("summary", "")) if point.dist else "",
        )
