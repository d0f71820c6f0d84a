"""The index in this process, brought up to date before it answers."""

import time
from collections.abc import Callable
from dataclasses import replace

from vaultos.config import Config
from vaultos.index.local import LocalIndex
from vaultos.index.meaning import tells_of_missing_vectors
from vaultos.index.types import Progress, Results, SearchRequest, Status
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

# A search waits for vectors only if few are missing: longer the first time, when a small vault
# may have none at all, and later just long enough for a note that was saved.
FEW_PASSAGES = 400
FIRST_WAIT_SECONDS = 20.0
LATER_WAIT_SECONDS = 0.3
EMBED_STEP = 32


class FreshIndex:
    """Nothing watches the vault here, so each search begins with a scan."""

    def __init__(self, vault: Vault, config: Config) -> None:
        self.local = LocalIndex(vault.scoped(None), config)
        self._scope = vault.scope
        self._vector_wait = FIRST_WAIT_SECONDS

    def search(self, request: SearchRequest) -> Results:
        scoped = replace(request, scope=request.scope or self._scope)
        return self._answer(lambda: self.local.search(scoped), vectors=request.mode != "keyword")

    def related(self, path: str, limit: int = 10, scope: Scope | None = None) -> Results:
        return self._answer(
            lambda: self.local.related(path, limit, scope or self._scope), vectors=True
        )

    def refresh(self, paths: list[str] | None = None) -> object:
        return self.local.refresh(paths)

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        return self.local.update(vectors, progress)

    def status(self) -> Status:
        return self.local.status()

    def close(self) -> None:
        self.local.close()

    def _answer(self, ask: Callable[[], Results], vectors: bool) -> Results:
        unread, unembedded = self._catch_up(), []
        if vectors:
            seconds, self._vector_wait = self._vector_wait, LATER_WAIT_SECONDS
            unembedded = self._await_vectors(seconds)
        found = ask()
        if tells_of_missing_vectors(found.warnings):
            unembedded = []
        return replace(found, warnings=unread + found.warnings + unembedded)

    def _catch_up(self) -> list[str]:
        self.local.refresh()
        return []

    def _await_vectors(self, seconds: float) -> list[str]:
        deadline = time.monotonic() + seconds
        pending = self.local.status().pending
        while 0 < pending <= FEW_PASSAGES and time.monotonic() < deadline:
            pending = self.local.embed_pending(EMBED_STEP)
        return [f"{describe_pending(pending)} `vaultos index` adds them."] if pending else []


def describe_pending(count: int) -> str:
    return f"Passages that lack a vector match by keyword alone ({count:,} so far)."
