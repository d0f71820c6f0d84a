"""Loading a profile from its SOUL.md, within the limits that config.toml sets for it."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from vaultos.config import Config
from vaultos.errors import ConfigError, NotFound
from vaultos.fields import Fields, bare_key, fold_key
from vaultos.vault import paths
from vaultos.vault.permissions import read_scope, strict_properties
from vaultos.vault.scope import Scope
from vaultos.vault.settings import read_settings
from vaultos.vault.symlinks import allowed_folders
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

STARTER = Path(__file__).parent / "starter"
DEFAULT_PROFILE = "personal"
COMMENT = re.compile(r"%%.*?%%", re.DOTALL)

ApprovalMode = Literal["always", "risky", "never"]
_STRICTEST_FIRST: tuple[ApprovalMode, ...] = ("always", "risky", "never")
_LIMITS = ("read", "write", "deny", "tools", "approval", "max_steps", "daily_budget_usd")
_SYNONYMS = {
    "denied": "deny",
    "exclude": "deny",
    "read_only": "write",
    "readonly": "write",
    "budget": "daily_budget_usd",
}

_PERSONAL = ("USER.md", "MEMORY.md", "Memory", "Sessions")
_GROUP_NOTICE = (
    "Others read this chat. Here you have no memory or past conversations, and save none."
)


@dataclass(frozen=True)
class Profile:
    """One agent's identity, scope, models and limits.

    SOUL.md is a note that sync can change, so `ceiling`, which is on the device, caps what it may
    ask for.
    """

    name: str
    description: str
    identity: str  # the body of SOUL.md, for the prompt
    scope: Scope
    model: str  # empty if none is set
    fallback: tuple[str, ...]
    small_model: str  # a cheaper one for summaries; empty if none is set
    approval: ApprovalMode
    max_steps: int
    daily_budget_usd: float | None
    soul: Fields  # all of SOUL.md's properties
    ceiling: Fields  # [profiles.NAME] in config.toml
    vault_root: Path
    in_vault: bool  # False on the built-in defaults, in a vault without Agent/
    in_group: bool = False  # others read its replies

    @property
    def folder(self) -> str:
        return paths.profile_folder(self.name)

    def is_given(self, table: Fields) -> bool:
        """Whether a table's `profiles` lists this one. Without the key, only `personal` is.

        It is not the vault's default profile, which a note could change.
        """
        names = table.names("profiles")
        return paths.fold(self.name) in map(
            paths.fold, [DEFAULT_PROFILE] if names is None else names
        )

    def board_path(self, vault: Vault) -> str:
        """The path of the note that its `board` names. Raises NotFound if there is none."""
        if not (name := "".join((self.soul.texts("board") or [])[:1])):
            raise NotFound(f"The profile '{self.name}' has no board.")
        return vault.find(name) if name.startswith("[[") else paths.with_md(paths.clean(name))

    def check_model(self, model: str) -> None:
        """Raise ConfigError if the ceiling does not allow the model's provider."""
        allowed = self.ceiling.names("providers")
        provider = model.partition("/")[0]
        if allowed is not None and provider.lower() not in map(str.lower, allowed):
            raise ConfigError(
                f"The profile '{self.name}' may not use the provider '{provider}'. "
                f"Choose another model, or add it to 'providers' in {self.ceiling.where}."
            )

    def own_keys(self, model: str) -> list[str]:
        """The variables that hold this profile's own keys for the model's provider, if any."""
        return self.ceiling.texts(f"{model.partition('/')[0].strip()}_key_env") or []

    def with_own_keys(self, config: Config, models: Iterable[str]) -> Config:
        """The device's settings, with this profile's keys in place of the shared ones."""
        providers = {
            name.lower(): t.values for name, t in config.settings.tables("providers").items()
        }
        for model in models:
            if variables := self.own_keys(model):
                name = model.partition("/")[0].strip().lower()
                providers[name] = _with_key(providers.get(name, {}), "key_env", variables)
        own = copy(config)
        own.settings = Fields(
            _with_key(config.settings.values, "providers", providers), config.settings.where
        )
        return own


def has_agent_folder(vault: Vault) -> bool:
    return vault.locate(paths.PROFILES).is_dir() or vault.can_read(paths.SETTINGS)


def profile_names(vault: Vault) -> list[str]:
    return list((vault if has_agent_folder(vault) else _StarterProfiles()).souls())


def default_profile(vault: Vault) -> str:
    return read_settings(vault).text("default_profile", DEFAULT_PROFILE)


def load_profile(vault: Vault, config: Config, name: str | None = None) -> Profile:
    """The named profile, else the default one, as its notes are now."""
    vault = vault.scoped(None)
    settings = read_settings(vault)
    wanted = name or default_profile(vault)
    in_vault = has_agent_folder(vault)
    source = vault if in_vault else _StarterProfiles()
    souls = source.souls()
    name = next((known for known in souls if paths.fold(known) == paths.fold(wanted)), None)
    if name is None:
        raise ConfigError(
            f"There is no profile '{wanted}': {paths.profile_folder(wanted)}/SOUL.md is missing. "
            + (f"The profiles are: {', '.join(souls)}." if souls else "Run `vaultos init`.")
        )
    note = source.read(souls[name])
    if not note.text.strip():  # as a broken sync leaves it, and it would mean no limits
        raise ConfigError(f"{note.path} is empty. Restore it, or write who this agent is.")
    soul = strict_properties(note)
    _check_spelling(soul)
    ceiling = config.settings.table("profiles").table(name)
    return Profile(
        name=name,
        description=soul.text("description"),
        identity=prompt_text(note),
        scope=read_scope(vault, name, soul, allowed_folders(config)),
        model=soul.text("model") or settings.text("model") or config.settings.text("model"),
        fallback=tuple(soul.names("fallback") or settings.names("fallback") or ()),
        small_model=soul.text("small_model") or settings.text("small_model"),
        approval=_approval(soul, ceiling),
        max_steps=soul.integer("max_steps", 40, minimum=1),
        daily_budget_usd=soul.number("daily_budget_usd"),
        soul=soul,
        ceiling=ceiling,
        vault_root=vault.root,
        in_vault=in_vault,
    )


def prompt_text(note: Note) -> str:
    """A note's body as a model gets it: without comments, whatever its line ends."""
    return COMMENT.sub("", note.body).replace("\r\n", "\n").replace("\r", "\n").strip()


def without_comment_marks(text: str) -> str:
    """Break up each %%, so that `prompt_text` does not take the text for a comment."""
    return re.sub("%(?=%)", "% ", text)


def _with_key(table: Mapping[str, object], key: str, value: object) -> dict[str, object]:
    """The table with that key set, however the table spelled it."""
    others = {k: v for k, v in table.items() if bare_key(k) != bare_key(key)}
    return {**others, key: value}


def _approval(soul: Fields, ceiling: Fields) -> ApprovalMode:
    """The stricter of the modes in SOUL.md and in the ceiling."""
    asked = soul.choice("approval", _STRICTEST_FIRST, "risky")
    loosest = ceiling.choice("approval", _STRICTEST_FIRST, "risky")
    if asked == "never" and loosest != "never":
        log.warning(
            '%s asks for `approval: never`, which also needs approval = "never" in %s.',
            soul.where,
            ceiling.where,
        )
    return min(asked, loosest, key=_STRICTEST_FIRST.index)


def _check_spelling(soul: Fields) -> None:
    """Refuse a property that is close to a limit's name: a misspelt limit would be no limit."""
    from difflib import get_close_matches

    for given in soul.values:
        if bare_key(given) in map(bare_key, _LIMITS):
            continue
        near = get_close_matches(fold_key(given), _LIMITS, 1, 0.75)
        if meant := _SYNONYMS.get(fold_key(given)) or "".join(near):
            raise ConfigError(f"{soul.where}: '{given}' is no setting. Did you mean '{meant}'?")


class _StarterProfiles:
    """Stands in for a vault without Agent/, with the profiles that `init` would add."""

    def souls(self) -> dict[str, str]:
        return {soul.parent.name: str(soul) for soul in sorted(STARTER.glob("Profiles/*/SOUL.md"))}

    def read(self, path: str) -> Note:
        return Note.from_bytes("the built-in SOUL.md", Path(path).read_bytes())


def model_override() -> str:
    """The model that the environment sets over every profile's, if any."""
    return os.environ.get("VAULTOS_MODEL", "").strip()


def for_group(profile: Profile) -> Profile:
    """The profile for a group chat: its scope denies its own memory and transcripts."""
    personal = (f"{profile.folder}/{name}" for name in _PERSONAL)
    scope = replace(profile.scope, deny=(*profile.scope.deny, *personal))
    identity = f"{profile.identity}\n\n{_GROUP_NOTICE}".lstrip()
    return replace(profile, scope=scope, identity=identity, in_group=True)


def without_other_jobs(profile: Profile, vault: Vault, chat: str) -> Profile:
    """The profile, denied its jobs and reminders unless they report to `chat` or a topic in it."""
    folder, own = paths.jobs_folder(profile.name), set()
    for note in vault.notes(folder) if chat else ():
        named = note.get("deliver")
        targets = named if isinstance(named, list) else [named]
        if any(f"{target}:".startswith(f"{chat}:") for target in targets):
            own.add(note.path)
    others = sorted(vault.scan(folder).files.keys() - own)
    return replace(profile, scope=replace(profile.scope, deny=(*profile.scope.deny, *others)))
