"""The device and the vault under examination, set up so that looking leaves no trace."""

import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.plugins.extensions import Extensions
from vaultos.profiles.profile import Profile, load_profile, profile_names
from vaultos.vault.obsidian.settings import LAST_GOOD
from vaultos.vault.recovery import check_usable
from vaultos.vault.vault import Vault

_COPIED = ("vault-folder", "gateways.sqlite", "gateways.sqlite-wal")


class Untouched(Config):
    makes_folders = False


class Rehearsal(Untouched):
    """For code that writes as it starts: its data folder is a scratch copy."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch / "data"

    def data_folder(self, vault_root: Path) -> Path:
        if not self._scratch.exists():
            real = super().data_folder(vault_root)
            self._scratch.mkdir()
            for name in _COPIED:
                with suppress(OSError):  # the device's own check names one that cannot be read
                    shutil.copyfile(real / name, self._scratch / name)
            with suppress(OSError):
                shutil.copytree(real / LAST_GOOD, self._scratch / LAST_GOOD)
        return self._scratch


class Patient:
    def __init__(self, given: Path | None, online: bool, scratch: Path) -> None:
        self._given, self.online = given, online
        self.device, self.config = Untouched(), Rehearsal(scratch)
        self.extensions = Extensions()  # the check of the plugins fills it

    @cached_property
    def vault(self) -> Vault:
        vault = Vault(self.config.find_vault(self._given))
        check_usable(vault, self.config)
        return vault

    @cached_property
    def profiles(self) -> list[Profile]:
        """Those that load. The check of the profiles names the others."""
        self.config.settings.tables("profiles")  # a fault here is every profile's, so it is raised
        loaded = []
        for name in profile_names(self.vault):
            with suppress(VaultosError):
                loaded.append(load_profile(self.vault, self.config, name))
        return loaded
