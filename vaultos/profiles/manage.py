"""Setting profiles up: the starter notes that `init` adds, a new profile, and the default one."""

import re
import unicodedata

from vaultos.errors import ConfigError, EditRefused, UsageError
from vaultos.profiles.profile import STARTER, Profile, has_agent_folder
from vaultos.vault import edits, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.syntax import frontmatter, properties
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_NAME = re.compile(r"[^\W_][\w-]{0,63}")
_SOUL = """\
%% Below this comment, say who this agent is and how it should work. It may read and write the \
whole vault until you add the properties `read` and `write`, each a list of folders. %%

You are a careful assistant. Answer from my notes, say when they do not tell, and change no more \
than I ask for.
"""


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"'{name}' cannot name a profile. Use up to 64 letters, digits, - and _, "
            "starting with a letter or digit."
        )
    if paths.fold(name) == "agent":
        raise UsageError("'agent' stands for the default profile in notes. Choose another name.")
    paths.check_new_name(name)


def plan_new(vault: Vault, name: str, like: Profile | None = None, description: str = "") -> Plan:
    """Plan a new profile. With `like`, that one's SOUL.md is copied, but not its memory."""
    name = unicodedata.normalize("NFC", name)
    check_name(name)
    _check_initialised(vault)
    if paths.fold(name) in map(paths.fold, vault.souls()):
        raise EditRefused(f"There is already a profile '{name}'. Choose another name.")
    folder = paths.profile_folder(name)
    blank = frontmatter.format_block({"description": None, "approval": "risky"}) + _SOUL
    soul = vault.read(vault.souls()[like.name]) if like else Note("SOUL.md", blank)
    text = properties.with_property(soul, "description", description) if description else soul.text
    files = {"SOUL.md": soul.encode(text)}
    for pinned in ("USER.md", "MEMORY.md"):
        if not vault.can_read(f"{folder}/{pinned}"):
            files[pinned] = (STARTER / "Profiles" / "personal" / pinned).read_bytes()
    changes = (
        Change(checks.new_path(vault, f"{folder}/{file}"), None, data)
        for file, data in files.items()
    )
    warnings = []
    if like and like.ceiling.values:
        warnings.append(f"The limits and keys under [profiles.{like.name}] are not the copy's.")
    path = f"{folder}/SOUL.md"
    return Plan(f"Create {path}", tuple(changes), tuple(warnings), done=f"Created {path}")


def plan_use(vault: Vault, profile: Profile) -> Plan:
    """Plan to make this the default profile."""
    _check_initialised(vault)
    if vault.can_read(paths.SETTINGS):
        plan = edits.set_property(vault, paths.SETTINGS, "default_profile", profile.name)
    else:
        starter = Note.from_bytes(paths.SETTINGS, (STARTER / "Settings.md").read_bytes())
        text = properties.with_property(starter, "default_profile", profile.name)
        plan = edits.create(vault, paths.SETTINGS, text)
    return Plan(f"The default profile is {profile.name}", plan.changes)


def _check_initialised(vault: Vault) -> None:
    if not has_agent_folder(vault):
        raise ConfigError(
            "Profiles are kept in Agent/, which this vault lacks. Run `vaultos init`."
        )


def plan_init(vault: Vault) -> Plan:
    """Plan the starter files that the vault lacks. Any that it has stay as they are."""
    changes = []
    for file in sorted(filter(lambda file: file.is_file(), STARTER.rglob("*"))):
        path = f"{paths.AGENT}/{file.relative_to(STARTER).as_posix()}"
        if not paths.is_hidden(path) and not vault.locate(path).exists():
            changes.append(Change(path, None, file.read_bytes()))
    return Plan(f"Add {paths.AGENT}/", tuple(changes))
