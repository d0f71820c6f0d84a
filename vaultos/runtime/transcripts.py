"""Where a profile's transcripts are kept, how one begins, and who may write to it."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vaultos.agent.events import Emit, Notice
from vaultos.agent.messages import Aside, Context, UserMessage
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.config import Config
from vaultos.config.files import temporary_lock
from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict, VaultosError
from vaultos.profiles.profile import Profile
from vaultos.vault import paths
from vaultos.vault.journal.files import remove_file, remove_leftovers, write_file
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


def open_transcripts(vault: Vault, config: Config, profile: Profile) -> Transcripts:
    """A profile's transcripts: in the vault, or on the device if the vault has no Agent/."""
    root = vault.root if profile.in_vault else config.data_folder(vault.root)
    return Transcripts(Vault(root), profile.name, config.device)


def begin_transcript(
    transcripts: Transcripts, vault: Vault, title: str, door: str, emit: Emit
) -> Transcript:
    transcript = transcripts.create(title, local_now(vault), {"door": door})
    if transcripts.home.root != vault.root:
        cause = "This vault has no Agent/ (`vaultos init` adds it)"
        where = transcripts.home.root
        text = f"{cause}, so the transcript is kept on this device, under {where}."
        emit(Notice(text, is_kept=False))
    return transcript


def move_into_vault(vault: Vault, config: Config) -> list[str]:
    """Move the transcripts that the device kept for want of Agent/, and return their paths.

    Each keeps its path, so whatever names it still finds it. The journal is left out, or undoing
    `init` would delete them.
    """
    device, moved = Vault(config.data_folder(vault.root)), []
    if not device.locate(paths.PROFILES).is_dir():
        return []
    for path in filter(paths.is_note, device.scan(paths.PROFILES).files):
        try:
            with transcript_lock(vault, config, path):
                data, status = device.locate(path).read_bytes(), device.locate(path).stat()
                if not vault.locate(path).exists():
                    write_file(vault, path, data, None)
                elif vault.locate(path).read_bytes() != data:  # else an earlier move was cut short
                    taken = "%s stays on this device, as the vault has another note at %s."
                    log.warning(taken, device.locate(path), path)
                    continue
                # Conversations are listed by when they were last written.
                os.utime(vault.locate(path), ns=(status.st_atime_ns, status.st_mtime_ns))
                remove_file(device, path, data)
            moved.append(path)
        except (VaultosError, OSError) as error:
            log.warning("%s stays on this device until the next `vaultos init`: %s", path, error)
    return moved


def branch_of(
    transcript: Transcript, transcripts: Transcripts, vault: Vault, door: str
) -> Transcript:
    return transcripts.branch(transcript, local_now(vault), door)


def branch_if_foreign(
    transcript: Transcript, transcripts: Transcripts, vault: Vault, door: str, emit: Emit
) -> Transcript:
    """The transcript, or a branch of it if another device began it: sync cannot merge turns."""
    owner = transcript.note().get("device")
    if not owner or str(owner) == transcripts.device:
        return transcript
    branch = branch_of(transcript, transcripts, vault, door)
    emit(Notice(f"{owner} began this conversation, so it goes on in {branch.path}."))
    return branch


@contextmanager
def transcript_lock(vault: Vault, config: Config, session: str) -> Iterator[None]:
    """Keep other turns, in any process, out of this transcript. Conflict if one is in it."""
    own = config.index_folder(vault.root)
    name = hashlib.sha256(f"{own.name}/{session}".encode()).hexdigest()[:24]
    refusal = Conflict(
        f"Another turn is running in {session}. Wait for it, or start a new conversation."
    )
    with temporary_lock(make_private_folder(own.with_name("locks")) / name, refusal):
        if session:  # a killed turn may have left a hidden copy of the transcript
            remove_leftovers(vault, session)
        yield


def add_asides(
    transcript: Transcript, vault: Vault, config: Config, asides: Sequence[Aside]
) -> None:
    """Record what the person saw between turns, unless another device writes this transcript."""
    if str(transcript.note().get("device") or config.device) == config.device:
        with transcript_lock(vault, config, transcript.path):
            for aside in asides:
                transcript.append_aside(aside)


def add_notice(vault: Vault, config: Config, session: str, text: str) -> None:
    """Tell a conversation's model of something that happened between turns, such as an undo."""
    for home in (Vault(vault.root), Vault(config.data_folder(vault.root))):
        if session and home.can_read(session):
            transcript = Transcript(home, session)
            notice = UserMessage("", (Context("notice", config.redact(text)),))
            try:
                transcript.append(notice, transcript.read())
            except VaultosError as error:
                log.warning("The conversation could not be told: %s", error)
            return
