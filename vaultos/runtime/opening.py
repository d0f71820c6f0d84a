"""What a turn opens with. All that cannot be answered is refused before a transcript is begun."""

from collections.abc import Callable, Sequence

from vaultos.agent import history, tokens
from vaultos.agent.messages import AssistantMessage, Context, Entry, Image, UserMessage
from vaultos.agent.protocols import Model, Request
from vaultos.errors import UsageError
from vaultos.runtime.run import Run
from vaultos.tools.images import read_image
from vaultos.vault.vault import Vault

_GO_ON = UserMessage("", (Context("notice", "Your reply was cut short. Go on from there."),))


def new_message(
    vault: Vault, text: str, images: Sequence[str], context: Sequence[Context]
) -> UserMessage | None:
    shown = tuple(Image(read_image(vault, vault.find(name)).path) for name in images)
    if shown and not text.strip():
        text = "(image)"  # only a message with words begins a turn, for /retry and compaction
    return UserMessage(text, tuple(context), shown) if text.strip() else None


def was_untyped(text: str, entries: Sequence[Entry]) -> bool:
    """Sending a job's prompt again, as /retry does, does not make it the person's words."""
    return any(isinstance(e, UserMessage) and not e.typed and e.text == text for e in entries)


def check_fits(message: UserMessage, model: Model, prepare: Callable[[], Run]) -> None:
    """Compaction cannot shorten it, and some local servers would cut it without a word."""
    size, room = tokens.count(message.content), model.context_window * 3 // 4
    if room // 6 < size <= room:
        run = prepare()
        prefix = run.prefix()
        room = run.window.limit - tokens.count_request(Request(prefix.system, (), prefix.tools))
    if size > room:
        raise UsageError(
            f"That message is too long for {model.name}, which takes {model.context_window:,} "
            "tokens in all. Put it in a note and ask about that, or raise context_window."
        )


def to_go_on(entries: Sequence[Entry]) -> list[UserMessage]:
    """What the model must be told, if anything, to finish a turn that was cut short."""
    messages = history.view(entries, lambda path: True)
    last = messages[-1] if messages else None
    if not last or (isinstance(last, AssistantMessage) and last.stop in ("end", "refusal")):
        raise UsageError("There is no message, and no unfinished turn. Say something.")
    return [_GO_ON] if isinstance(last, AssistantMessage) else []


def to_take_back(entries: Sequence[Entry]) -> UserMessage:
    """The message that began the last turn."""
    standing = history.standing(entries)
    at = history.last_turn_start(standing)
    if at == len(standing) or not isinstance(asked := standing[at], UserMessage):
        raise UsageError("This conversation has no turn to take back.")
    return asked
