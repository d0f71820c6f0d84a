"""A profile's models, kept open from turn to turn."""

from vaultos.agent.model import Model
from vaultos.config import Config
from vaultos.plugins.extensions import Extensions
from vaultos.profiles.profile import Profile
from vaultos.providers.models import open_model


class ModelCache:
    """One agent's open models. A change of address or key opens a new one."""

    def __init__(self, extensions: Extensions) -> None:
        self._factories = extensions.providers
        self._open: dict[tuple[str, ...], Model] = {}

    def main(self, config: Config, profile: Profile, name: str) -> Model:
        return self._get(config, profile, name, *profile.fallback)

    def small(self, config: Config, profile: Profile, name: str) -> Model:
        """The model for summaries: the profile's `small_model`, or else the main one."""
        if profile.small_model:
            return self._get(config, profile, profile.small_model)
        return self.main(config, profile, name)

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close()

    def _get(self, config: Config, profile: Profile, *names: str) -> Model:
        for name in names:
            profile.check_model(name)
        config = profile.with_own_keys(config, names)
        # A changed address or key must not go on using the old connection.
        secrets = (*config.secrets.values, *config.secrets.words.values())
        key = (*names, repr(config.settings.get("providers")), *secrets)
        if key not in self._open:
            self._open[key] = open_model(config, names[0], names[1:], self._factories)
        return self._open[key]
