"""Lists all toolsets, and selects those that a profile may use."""

import logging
from collections.abc import Iterable, Sequence
from importlib import import_module

from vaultos.config import Config
from vaultos.profiles.profile import Profile
from vaultos.tools.tool import Toolset

log = logging.getLogger(__name__)

# Each has `toolsets(config) -> list[Toolset]`. The order is the order in the prompt.
MODULES: list[str] = [
    "vaultos.tools.notes.read",
    "vaultos.tools.notes.write",
    "vaultos.memory.tools",
    "vaultos.skills.tools",
    "vaultos.tools.notes.organize",
    "vaultos.tools.notes.query",
    "vaultos.tools.planning",
    "vaultos.tools.web.tools",
    "vaultos.tools.shell.tools",
    "vaultos.tools.mcp.tools",
    "vaultos.wiki.tools",
    "vaultos.jobs.tools",
    "vaultos.calendars.tools",
    "vaultos.mail.tools",
    "vaultos.tools.notes.send",
    "vaultos.tools.delegate",
    "vaultos.tools.handover",
    "vaultos.tools.notes.board",
]
# Each group is a name for several toolsets. [toolsets] in config.toml adds more.
GROUPS = {"notes": ["read", "write", "organize", "query", "agenda"]}


def all_toolsets(config: Config) -> list[Toolset]:
    return [found for module in MODULES for found in import_module(module).toolsets(config)]


def profile_toolsets(
    profile: Profile, config: Config, extra: Sequence[Toolset] = ()
) -> list[Toolset]:
    """The toolsets that the device allows this profile, narrowed by `tools` in its SOUL.md."""
    known = [toolset for toolset in (*all_toolsets(config), *extra) if toolset.is_for(profile)]
    known = [
        toolset
        for toolset in known
        if not toolset.required_property or profile.soul.get(toolset.required_property)
    ]
    ceiling = profile.ceiling.texts("tools")
    allowed = select(known, ["default"] if ceiling is None else ceiling, config)
    asked = profile.soul.texts("tools")
    if asked is None:
        return allowed
    for name in asked:
        if not select(allowed, [name], config):
            log.warning(
                "%s names the toolset '%s', which is unknown or not allowed by 'tools' in %s.",
                profile.soul.where,
                name,
                profile.ceiling.where,
            )
    return select(allowed, asked, config)


def select(toolsets: Sequence[Toolset], names: Iterable[str], config: Config) -> list[Toolset]:
    """The toolsets with these names. A name may also be a group, or a comma-separated list."""
    custom = config.settings.table("toolsets")
    groups = {**GROUPS, "default": [t.name for t in toolsets if not t.off_by_default]}
    wanted: set[str] = set()
    waiting = [part.strip() for name in names for part in name.split(",")]
    while waiting:
        name = waiting.pop().lower()
        if name not in wanted:
            wanted.add(name)
            waiting += custom.texts(name) or groups.get(name, ())
    return [toolset for toolset in toolsets if toolset.name.lower() in wanted]
