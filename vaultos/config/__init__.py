"""`Config`: the device's folders, config.toml and secrets. Every command imports this module."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vaultos.config.folders import holds_notes, make_private_folder, recorded_name
from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields

if TYPE_CHECKING:
    from vaultos.config.identity.vaults import Vaults
    from vaultos.config.redaction import Secrets

# Unless this is set when it is imported, onnxruntime sends telemetry.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}


class Config:
    """The device's settings, secrets and folders.

    An instance keeps config.toml and .env as it first read them, so make a new one to see edits.
    With `home` or VAULTOS_HOME, everything lives under that folder.
    """

    makes_folders = True  # `doctor` turns this off, so as to change nothing

    def __init__(self, home: Path | None = None) -> None:
        if home is None and os.environ.get("VAULTOS_HOME"):
            home = Path(os.environ["VAULTOS_HOME"])
        self.home = home.expanduser().absolute() if home else None
        if self.home:
            self.folder, self._data, self.cache_folder = (
                self.home,
                self.home / "data",
                self.home / "cache",
            )
        else:
            from platformdirs import PlatformDirs

            folders = PlatformDirs("vaultos", appauthor=False)
            self.folder = folders.user_config_path
            self._data, self.cache_folder = folders.user_data_path, folders.user_cache_path
        self.path = self.folder / "config.toml"
        self.env_path = self.folder / ".env"
        self.token_folder = self._data / "mcp-tokens"

    @cached_property
    def settings(self) -> Fields:
        """The values of config.toml."""
        from vaultos.config.reading import read_toml  # late: a plain `search` needs no settings

        return Fields(read_toml(self.path), str(self.path))

    @property
    def device(self) -> str:
        """This device's name among those that sync a vault."""
        from vaultos.config.identity.device import device_name

        return self.settings.text("device") or device_name(self._data, self.makes_folders)

    def keep_device_name(self) -> None:
        """Store the host name as the device's name now, before it can change."""
        from vaultos.config.identity.device import device_name

        device_name(self._data, self.makes_folders)

    @property
    def vaults(self) -> "Vaults":
        from vaultos.config.identity.vaults import Vaults

        return Vaults(self._data, self.makes_folders)

    def is_for_vault(self, table: Fields, root: Path) -> bool:
        """Whether a gateway's table names no `vault`, or this one, where it is or has been."""
        if not table.text("vault"):
            return True
        named = Path(table.text("vault")).expanduser().resolve()
        return named == root or self.vaults.was_at(root, named)

    def secret(self, name: str) -> str:
        """A variable from the environment, else from .env; empty if neither has it."""
        return os.environ.get(name, "").strip() or self._in_dotenv(name)

    def secret_named(self, settings: Fields, key: str, default: str = "") -> str:
        """The value of the variable that a setting such as `token_env` names. It must have one."""
        variable = settings.text(key, default)
        if not variable:
            raise ConfigError(f"{settings.where} needs '{key}', the name of a variable.")
        if not variable.isidentifier():  # it may be the secret itself, so it is not shown
            raise ConfigError(
                f"{settings.where}: '{key}' takes the name of a variable. "
                f"Put the secret itself in {self.env_path}."
            )
        if not (value := self.secret(variable)):
            raise ConfigError(f"Set {variable}, in the environment or in {self.env_path}.")
        return value

    @cached_property
    def secrets(self) -> "Secrets":
        from vaultos.config.redaction import Secrets
        from vaultos.config.tokens import stored_tokens

        return Secrets(self._dotenv, self.settings.values, stored_tokens(self.token_folder))

    def known_secrets(self) -> list[str]:
        """The values to redact, longest first."""
        return self.secrets.values

    def redact(self, text: str) -> str:
        return self.secrets.redact(text)

    def index_folder(self, vault_root: Path) -> Path:
        """The vault's folder on the device for what can be rebuilt from the notes."""
        return self._vault_folder(self.cache_folder, vault_root, quickly=True)

    def data_folder(self, vault_root: Path) -> Path:
        """The vault's folder on the device for what cannot be rebuilt, such as the undo journal."""
        return self._vault_folder(self._data, vault_root)

    def find_vault(self, given: Path | None = None, must_exist: bool = True) -> Path:
        """The vault's root.

        It is `given`, else VAULTOS_VAULT, else the vault that holds the working folder, else
        `vault` in config.toml.
        """
        chosen = (
            given
            or os.environ.get("VAULTOS_VAULT")
            or _enclosing_vault(Path.cwd())
            or self.settings.text("vault")
        )
        if not chosen:
            raise UsageError(
                "No vault found. Run this inside one, pass --vault PATH, set VAULTOS_VAULT, "
                f'or put vault = "PATH" in {self.path}.'
            )
        root = Path(chosen).expanduser().resolve()
        # A remembered path must not lead to the empty folder that Obsidian leaves behind.
        if must_exist and (not root.is_dir() or (not given and self.vault_moved_from(root))):
            raise ConfigError(self._missing_vault_message(root, given))
        return root

    def vault_moved_from(self, path: Path) -> Path | None:
        """Where the vault is now, if it has left this path and no other has come there."""
        return None if holds_notes(path) else self.vaults.moved_from(path)

    def _missing_vault_message(self, root: Path, given: Path | None) -> str:
        if not (moved := self.vaults.moved_from(root)):
            return (
                f"The vault {root} is not a folder. Check the path, or mount it. "
                "If you have moved it, give its new path, and its history follows."
            )
        if given:
            way_out = "Give that path to --vault"
        elif os.environ.get("VAULTOS_VAULT"):
            way_out = "Set VAULTOS_VAULT to that path"
        else:
            way_out = f"Set `vault` in {self.path} to that path"
        return f"The vault {root} has moved to {moved}. {way_out}; its history follows it."

    @cached_property
    def _dotenv(self) -> dict[str, str]:
        from vaultos.config.reading import read_text

        text = read_text(self.env_path)
        if not text:
            return {}
        from vaultos.config.env_file import read_variables

        return dict(read_variables(text, str(self.env_path)))

    def _in_dotenv(self, name: str) -> str:
        """The variable's value in .env. Its name may be in any letter case, as on Windows."""
        alike = (value for key, value in self._dotenv.items() if key.upper() == name.upper())
        return self._dotenv.get(name) or next(filter(None, alike), "")

    def _vault_folder(self, base: Path, vault_root: Path, quickly: bool = False) -> Path:
        root, real = vault_root.resolve(), (base / "vaults").resolve()
        if real.is_relative_to(root) and not any(p[0] == "." for p in real.relative_to(root).parts):
            raise ConfigError(
                f"{base} lies inside the vault, where sync would copy it. "
                "Set VAULTOS_HOME to a folder outside."
            )
        name = recorded_name(self._data, root) if quickly else ""
        folder = base / "vaults" / (name or self.vaults.name_of(root))
        return make_private_folder(folder) if self.makes_folders else folder


def _enclosing_vault(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if (candidate / ".obsidian").is_dir() or (candidate / "Agent" / "Settings.md").is_file():
            return candidate
    return None
