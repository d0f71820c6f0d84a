"""Opens a vault's index, through the index service or in this process."""

from vaultos.config import Config
from vaultos.index.service.client import service_allowed
from vaultos.index.types import Index
from vaultos.vault.vault import Vault


def open_index(vault: Vault, config: Config, *, service: bool = True) -> Index:
    """The vault's index, safe to share between threads and to keep for hours. Close it after use.

    It lives in the service, which the first call starts, or in this process if `service` is
    false or VAULTOS_NO_SERVICE is set. A request without a scope of its own gets the vault's.
    """
    if service and service_allowed():
        from vaultos.index.service.remote import RemoteIndex

        return RemoteIndex(vault, config)
    from vaultos.index.local import ScanningIndex

    return ScanningIndex(vault, config)
