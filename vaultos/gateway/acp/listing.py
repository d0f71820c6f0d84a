"""Lists past conversations, from every door, each under an id that an editor can keep."""

import heapq
from contextlib import suppress
from datetime import UTC, datetime
from uuid import uuid4

from acp import schema

from vaultos.agent.transcript.store import Transcript
from vaultos.errors import UsageError, VaultosError
from vaultos.gateway.acp.prompts import DOOR
from vaultos.gateway.services import Services
from vaultos.profiles.profile import load_profile, profile_names
from vaultos.runtime.transcripts import open_transcripts
from vaultos.vault import paths

PAGE_SIZE = 50


def list_page(services: Services, cwd: str, cursor: str | None) -> schema.ListSessionsResponse:
    """Return one page of conversations, the most recently written first."""
    if cursor and not (cursor.isdecimal() and len(cursor) < 10):
        raise UsageError("That cursor did not come from this list. Ask for the list again.")
    start, state = int(cursor or 0), services.state(DOOR)
    found = heapq.nlargest(start + PAGE_SIZE + 1, _transcripts(services), key=lambda each: each[:2])
    ids, listed = {path: id for id, (_, path) in state.all().items()}, []
    shown = [each for each in found[start : start + PAGE_SIZE] if _is_conversation(each[3])]
    with services.store.transaction():
        for written, path, profile, _ in shown:
            if path not in ids:
                ids[path] = uuid4().hex
                state.set(ids[path], [profile, path])
            when = datetime.fromtimestamp(written / 1e9, UTC).isoformat(timespec="seconds")
            title = paths.title_of(path)
            listed.append(
                schema.SessionInfo(session_id=ids[path], cwd=cwd, title=title, updated_at=when)
            )
    more = str(start + PAGE_SIZE) if found[start + PAGE_SIZE :] else None
    return schema.ListSessionsResponse(sessions=listed, next_cursor=more)


def _transcripts(services: Services) -> list[tuple[int, str, str, Transcript]]:
    vault, config, found = services.vault, services.config, []
    for name in profile_names(vault):
        with suppress(VaultosError):  # a broken profile's conversations could not be loaded
            transcripts = open_transcripts(vault, config, load_profile(vault, config, name))
            for path, info in transcripts.home.scan(transcripts.folder).files.items():
                if paths.is_note(path):
                    found.append((info.mtime_ns, path, name, Transcript(transcripts.home, path)))
    return found


def _is_conversation(transcript: Transcript) -> bool:
    try:
        return str(transcript.note().get("door")) != "delegate"
    except VaultosError:
        return False
