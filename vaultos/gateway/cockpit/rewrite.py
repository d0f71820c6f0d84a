"""The routes by which the Obsidian plugin has a selection rewritten. They change no note."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from difflib import SequenceMatcher

import regex

from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.cockpit.chat import DOOR
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.editor import EditorFiles
from vaultos.runtime.rewrite import rewrite

_LONGEST_SELECTION = 30_000  # characters
# Where a script has no spaces, each character is a word.
_WORD = regex.compile(r"\s+|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\X", regex.V1)

RewriteId = tuple[str, str]  # the key's name, and the id that the client chose


class RewriteRoutes:
    """The rewrites under way. Stopping is a route, since Obsidian cannot abort a request."""

    def __init__(self) -> None:
        self._running: dict[RewriteId, asyncio.Task[Json]] = {}
        self._stopped: deque[RewriteId] = deque(maxlen=100)  # a stop may overtake its request

    def run(self, context: RequestContext) -> Awaitable[Json]:
        """Rewrite `selection`, of the note at `path`, as `instruction` says.

        `before` and `after` are the rest of the editor's text, which may differ from the file.
        """
        path, selection = context.text("path"), context.text("selection")
        note = context.text("before") + selection + context.text("after")
        files = EditorFiles(context.vault, context.profile.name)
        try:
            files.saved(path)
            files.check_unsaved(note)
        except VaultosError as error:  # one answer for all, which tells nobody that a note exists
            raise NotFound(
                f"The profile '{context.profile.name}' cannot read this note, so nothing was sent "
                "to a model. It is private, outside the profile's scope, or not yet synced."
            ) from error
        if not selection.strip() or not context.text("instruction").strip():
            raise UsageError("Select some text, and say how to rewrite it.")
        if len(selection) > _LONGEST_SELECTION:
            raise UsageError(f"Select {_LONGEST_SELECTION:,} characters at most.")
        return self._until_stopped(context)

    async def stop(self, context: RequestContext) -> Json:
        self._stopped.append(id := _id_of(context))
        if task := self._running.get(id):
            task.cancel()
        return {}

    async def _until_stopped(self, context: RequestContext) -> Json:
        if (id := _id_of(context)) in self._running:
            raise Conflict("A rewrite with that id is running. Choose another.")
        if id not in self._stopped:
            self._running[id] = task = asyncio.create_task(_rewritten(context))
            try:
                await asyncio.wait([task])
            finally:
                del self._running[id]
                task.cancel()
            if not task.cancelled():
                return task.result()
        raise Conflict("The rewrite was stopped.")


def word_diff(old: str, new: str) -> list[tuple[str, str]]:
    """The texts as a list of ("same" | "removed" | "added", text)."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    parts = []
    matcher = SequenceMatcher(str.isspace, before, after, autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        was, now = "".join(before[start:end]), "".join(after[new_start:new_end])
        parts += [("same", was)] if tag == "equal" else [("removed", was), ("added", now)]
    return [part for part in parts if part[1]]


async def _rewritten(context: RequestContext) -> Json:
    selection, before, after = map(context.text, ("selection", "before", "after"))
    agent = await asyncio.to_thread(context.services.agent, context.profile.name, DOOR)
    async with agent:
        text = await rewrite(agent, selection, context.text("instruction"), before, after)
    return {"text": text, "diff": await asyncio.to_thread(word_diff, selection, text)}


def _id_of(context: RequestContext) -> RewriteId:
    return context.key.name, context.text("id")[:100]
