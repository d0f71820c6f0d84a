"""Times the `search_conversations` tool among generated transcripts, for speed.py."""

import asyncio
import json
import random
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from sets import rows

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Prefix,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.agent.transcript.store import Transcripts
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.service import control
from vaultos.memory.tools import toolsets
from vaultos.profiles.profile import load_profile
from vaultos.tools.tool import ToolContext
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.journal import Turn
from vaultos.vault.vault import Vault

TRANSCRIPTS, PROFILE = 3000, "personal"


def write_transcripts(source: Path, root: Path) -> None:
    """Each has a prompt and two turns with recall and a tool call, all from one document."""
    if root.exists():
        return
    draft = root.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "Agent/Profiles" / PROFILE).mkdir(parents=True)
    (draft / "Agent/Profiles" / PROFILE / "SOUL.md").write_text("You are terse.\n")
    transcripts, chance = Transcripts(Vault(draft), PROFILE, "desk"), random.Random(0)
    texts = [row["text"] for row in rows(source / "corpus.jsonl")]
    for number in range(TRANSCRIPTS):
        now = datetime(2024, 1, 1) + timedelta(hours=6 * number)
        text = texts[number % len(texts)]
        entries = [Prefix("start", "lab/m", texts[0] * 2), *turns(text, now, chance)]
        transcripts.create(text, now, {"door": "cli"}, entries)
    draft.rename(root)


def turns(text: str, now: datetime, chance: random.Random) -> Iterator[Entry]:
    words = text.split()

    def some(count: int) -> str:
        start = chance.randrange(max(len(words) - count, 1))
        return " ".join(words[start : start + count])

    for call in "12":
        yield UserMessage(some(12), (Context("recall", some(80)),), at=f"{now:%A %Y-%m-%d %H:%M}")
        yield AssistantMessage((ToolCall(call, "search", json.dumps({"query": some(3)})),), "lab/m")
        yield ToolResult(call, "search", text)
        yield AssistantMessage((Text(some(40)),), "lab/m")


def search_times(root: Path, queries: list[str]) -> list[float]:
    """Seconds for each call, as a model makes it, once the service is warm."""
    vault, config = Vault(root), Config()
    profile = load_profile(vault, config)

    async def call(toolbox: Toolbox, query: str) -> float:
        asked = ToolCall("1", "search_conversations", json.dumps({"query": query}))
        started = time.perf_counter()
        result = (await toolbox.run(asked)).result
        if result.is_error:
            raise SystemExit(result.text)
        return time.perf_counter() - started

    try:
        with closing(open_index(vault, config)) as index:
            if index.update().pending:
                raise SystemExit("The vectors are missing, so this would not be a hybrid search.")
            turn = Turn("benchmark", "turn", profile.name)
            context = ToolContext(vault.scoped(profile.scope), config, profile, index, turn)
            toolbox = Toolbox(toolsets(config), context)
            return [asyncio.run(call(toolbox, query)) for query in queries[:1] + queries][1:]
    finally:
        control.stop(root, config)
