"""Fits a turn's first message into the window. Compaction cannot shrink the latest message."""

from collections.abc import Callable
from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.messages import Context, UserMessage
from vaultos.agent.model import Model
from vaultos.errors import UsageError
from vaultos.vault import paths

_LEAST = 100  # tokens of an attachment that is shortened
_CUT = "\n[The rest is left out, for lack of room. Read it with a tool, or say that you lack it.]"


def check_fits(message: UserMessage, model: Model, measure_room: Callable[[], int]) -> None:
    """Refuse a message that has no room in the model's window, even if it is `shortened`."""
    size, window = tokens.count(_capped(message, _LEAST).content), model.context_window
    room, takes = window * 3 // 4, f"{model.name}, which takes {window:,} tokens in all"
    if size <= room and (size > room // 6 or tokens.is_small(window)):
        room = measure_room()
        if size > room and room < window // 16:
            raise UsageError(
                f"The instructions alone leave no room in {takes}. "
                f"Shorten SOUL.md and {paths.INSTRUCTIONS}, or give the model a larger window."
            )
    if size > room:
        raise UsageError(
            f"That message is too long for {takes}. "
            "Put it in a note and ask about that, or raise context_window."
        )


def shortened(message: UserMessage, room: int) -> UserMessage:
    """The message itself if it fits. Otherwise its longest attachments are cut, and say so."""
    if tokens.count(message.content) <= room:
        return message
    most = target = room * 2 // 3  # so that a tool's result fits too
    while most > _LEAST and tokens.count(_capped(message, most).content) > target:
        most = most * 7 // 8
    return _capped(message, max(most, _LEAST))


def _capped(message: UserMessage, most: int) -> UserMessage:
    def capped(item: Context) -> Context:
        # What the person brought, and is nowhere else, is refused: they can send less.
        is_elsewhere = item.sources or item.kind in ("delivered", "quoted")
        may_cut = item.kind != "notice" and (is_elsewhere or not message.typed)
        if may_cut and tokens.count(item.text) > most + tokens.count(_CUT):
            return replace(item, text=tokens.clip(item.text, most) + _CUT)
        return item

    return replace(message, context=tuple(map(capped, message.context)))
