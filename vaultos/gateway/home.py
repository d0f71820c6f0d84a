"""Which device is the home device: the one that runs jobs and answers requests in notes."""

import logging
import time
from contextlib import suppress

from vaultos.errors import VaultosError
from vaultos.gateway.hub import Hub
from vaultos.jobs.audience import OWNER
from vaultos.profiles.profile import default_profile
from vaultos.vault import edits, paths
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.settings import read_settings

log = logging.getLogger(__name__)


def claim_home(hub: Hub) -> bool:
    """Make this the `home_device`, if Settings.md names none. Returns whether it is that now."""
    vault, config = hub.vault, hub.config
    try:
        if vault.can_read(paths.SETTINGS) and not read_settings(vault).text("home_device"):
            Journal(vault, config).perform(
                lambda: edits.set_property(vault, paths.SETTINGS, "home_device", config.device),
                Turn("Claim the home device", "job"),
            )
        _tell_if_renamed(hub)
        return hub.is_home()
    except VaultosError as error:
        log.warning("Cannot tell whether this is the home device: %s", error)
        return False


def _tell_if_renamed(hub: Hub) -> None:
    """A Mac's host name can change with the network, and no job would ever run again."""
    state, name = hub.state("home"), hub.config.device
    before, home = state.get("device", name), read_settings(hub.vault).text("home_device")
    if name.casefold() != before.casefold() == home.casefold():
        text = (
            f"Jobs and requests in notes have stopped: this device was '{before}', and is now "
            f"named '{name}'. Put `device = \"{before}\"` at the top of its config.toml, "
            "or change `home_device` in Settings.md."
        )
        log.warning("%s", text)
        delivery = hub.delivery(default_profile(hub.vault))
        for target in delivery.expand(OWNER):
            with suppress(VaultosError):
                delivery.deliver(target, text, f"renamed:{time.time()}", outside=False)
                break
    state.set("device", name)
