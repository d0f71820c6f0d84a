"""How a run hands a request to another profile: through the owner's chat, where that answers."""

from vaultos.jobs.services import Delivery


class RunHandovers:
    """The `Handovers` of a job or a card."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery

    def profiles(self) -> list[str]:
        return list(self._delivery.profiles_in_reach())

    def submit(self, profile: str, request: str) -> None:
        self._delivery.hand_over(profile, request)

    async def finish(self, profile: str, request: str) -> None:
        """The other profile answers in its own time."""
