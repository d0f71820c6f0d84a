"""What checks share: the way to run one, and the `Setup` that they look at."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from vaultos.config import Config
from vaultos.config.folders import MARKER_FILE
from vaultos.errors import VaultosError
from vaultos.findings import Finding, failure, warning
from vaultos.plugins.extensions import Extensions
from vaultos.profiles.profile import Profile, load_profile, profile_names
from vaultos.vault.obsidian.settings import LAST_GOOD
from vaultos.vault.recovery import check_usable
from vaultos.vault.vault import Vault

_MAX_NAMED = 5

_COPIED_FILES = (MARKER_FILE, "gateways.sqlite", "gateways.sqlite-wal")


def attempt(check: Callable[[], Iterable[Finding]], subject: str = "") -> list[Finding]:
    """Run a check, and return its findings.

    What it logs becomes a warning, and what it raises a failure. `subject` starts each message.
    """
    found: list[Finding] = []
    with _warnings_into(found):
        try:
            for finding in check():
                found.append(finding)
        except VaultosError as error:
            found.append(failure(str(error)))
        except OSError as error:
            found.append(failure(str(error), "Check that it exists, and who may use it."))
        except (Exception, SystemExit) as error:
            found.append(failure(repr(error), "This is a bug in vaultos, or in a plugin."))
    lead = f"{subject}: " if subject else ""
    return [Finding(each.status, lead + each.message, each.fix) for each in found]


def first_few(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def counted(count: int, thing: str) -> str:
    """The count with its noun, as in `1 note` and `2 notes`."""
    return f"{count:,} {thing}{'s' * (count != 1)}"


@contextmanager
def _warnings_into(found: list[Finding]) -> Iterator[None]:
    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            found.append(warning(record.getMessage()))

    log = logging.getLogger("vaultos")
    before, log.handlers = log.handlers, [Collector(logging.WARNING)]
    try:
        yield
    finally:
        log.handlers = before


class ReadOnlyConfig(Config):
    """A Config that creates no folder and records no vault."""

    makes_folders = False


class ScratchConfig(ReadOnlyConfig):
    """A Config whose data folder is a scratch copy, for code that writes as it starts."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch / "data"

    def data_folder(self, vault_root: Path) -> Path:
        if not self._scratch.exists():
            real = super().data_folder(vault_root)
            self._scratch.mkdir()
            for name in _COPIED_FILES:
                with suppress(OSError):  # the device's own check names one that cannot be read
                    shutil.copyfile(real / name, self._scratch / name)
            with suppress(OSError):
                shutil.copytree(real / LAST_GOOD, self._scratch / LAST_GOOD)
        return self._scratch


class Setup:
    """The device and the vault that are being checked, opened so that nothing changes.

    `config` has a scratch copy of the data folder. `real_config` has the real one, only to be read.
    `online` allows checks that use the network.
    """

    def __init__(self, given: Path | None, online: bool, scratch: Path) -> None:
        self._given, self.online, self.scratch = given, online, scratch
        self.real_config, self.config = ReadOnlyConfig(), ScratchConfig(scratch)
        self.extensions = Extensions()  # the check of the plugins fills it

    @cached_property
    def vault(self) -> Vault:
        vault = Vault(self.config.find_vault(self._given))
        check_usable(vault, self.config)
        return vault

    @cached_property
    def profiles(self) -> list[Profile]:
        """The profiles that load. The `profiles` check reports the others."""
        self.config.settings.tables("profiles")  # a fault here is every profile's, so it is raised
        loaded = []
        for name in profile_names(self.vault):
            with suppress(VaultosError):
                loaded.append(load_profile(self.vault, self.config, name))
        return loaded
