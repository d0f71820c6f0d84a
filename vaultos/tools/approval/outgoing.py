"""Approval of what cannot be taken back, such as a mail. No mode or setting skips it."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace

from vaultos.agent.protocols import Approval
from vaultos.errors import Forbidden, UsageError
from vaultos.threads import uninterrupted
from vaultos.tools.approval.legible import legible
from vaultos.tools.sent_log import SentLog
from vaultos.tools.tool import ToolContext
from vaultos.vault.edits.draft import Draft

MAX_LENGTH = 16_000  # characters, which every door can show whole
RETRY_SECONDS = 12 * 3600  # the same thing within this time is taken for a retry

# Emoji and some scripts need one or two of these together. More could spell a hidden message.
_INVISIBLE_RUN = re.compile(
    "[\xad\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]{3}"
)


def hides_text(text: str) -> bool:
    """Whether it could hold something that a reader would not see."""
    return legible(text) != text or bool(_INVISIBLE_RUN.search(text))


async def require_approval(context: ToolContext, request: Approval) -> None:
    """Show the request, whose `detail` is all that will leave. Raise unless the person agrees."""
    shown = f"{request.title}\n{request.detail}"
    if len(request.detail) > MAX_LENGTH:
        raise UsageError(f"The person must read it whole, so keep it to {MAX_LENGTH:,} characters.")
    if hides_text(shown):
        raise UsageError("It holds invisible characters, which could hide text. Take them out.")
    if context.config.redact(shown) != shown:
        raise Forbidden("It holds a password or a key, so it was not sent.")
    if isinstance(context.vault, Draft):
        raise Forbidden("A dry run sends nothing. A real run would ask the person first.")
    approved = await context.approve(request)
    if approved is None:
        raise Forbidden(
            "Not sent: this always needs the person's approval, and nobody answered. "
            "Say so, and give them the text."
        )
    if not approved:
        raise Forbidden("Not sent: the person declined. Do not try it another way.")


async def send_once(
    context: ToolContext, request: Approval, send: Callable[[], str], again: bool = False
) -> str:
    """Get approval, then call `send` in a thread and return what it says.

    A repeat is refused without asking. With `again`, or much later, the person is asked, and is
    told that it is a repeat. See `SentLog.send` for the errors of `send`.
    """
    log = await asyncio.to_thread(SentLog, context)
    if earlier := await asyncio.to_thread(log.last, request.detail):
        warning = await asyncio.to_thread(log.describe, earlier)
        is_same_call = bool(earlier.key) and earlier.key == context.write_key
        if is_same_call or (not again and time.time() - earlier.time < RETRY_SECONDS):
            raise Forbidden(
                f"{warning} It was not sent a second time. Tell the person. Only if they then "
                "ask for that, call this with again=true."
            )
        request = replace(request, reason=f"{warning} {request.reason}")
    await require_approval(context, request)
    return await uninterrupted(log.send, request.detail, earlier, send)
