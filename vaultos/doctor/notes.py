"""Checks of the vault, and of the notes in Agent/ that configure the agent."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from vaultos.capture.rules import Rules
from vaultos.doctor.checks import Setup, attempt, counted, first_few
from vaultos.doctor.device import misspelt, usable
from vaultos.findings import Finding, failure, ok, warning
from vaultos.gateway.delivery import deliveries
from vaultos.gateway.serve.process import ServeProcess
from vaultos.jobs.listing import list_jobs
from vaultos.profiles.profile import default_profile, has_agent_folder, load_profile, profile_names
from vaultos.skills.catalog import Catalog
from vaultos.tools.registry import profile_toolsets
from vaultos.vault import icloud, lint, paths, symlinks
from vaultos.vault.graph import Graph
from vaultos.vault.hiding import HidingCheck, is_private_file
from vaultos.vault.mount import write_marker
from vaultos.vault.permissions import strictest_scope
from vaultos.vault.settings import FORMAT, local_now, read_settings

_SETTINGS = (
    *("format", "default_profile", "model", "fallback", "small_model", "timezone", "home_device"),
    "locale",
    *("capture_to", "capture_heading", "capture_routes", "capture_time", "capture_clip"),
    *("capture_clip_folder", "capture_watch", "review", "review_every", "wiki_folder"),
)
_OBSIDIAN_FILES = ("app", "daily-notes", "templates", "types", "community-plugins")


def vault(setup: Setup) -> Iterator[Finding]:
    root, listing = setup.vault.root, setup.vault.scan()
    yield ok(f"{root} has {counted(sum(map(paths.is_note, listing.files)), 'note')}.")
    yield from usable(root)
    if listing.unreadable:
        named = first_few(f"{path} ({reason})" for path, reason in listing.unreadable.items())
        yield warning(
            f"These cannot be read: {named}.",
            "Download them, or check their names and permissions.",
        )
    holders = {PurePosixPath(paths.folder_of(path)) for path in listing.files}
    folders = {str(each) for folder in holders for each in (folder, *folder.parents)} - {"."}
    if locked := sorted(f for f in folders if not os.access(setup.vault.locate(f), os.W_OK)):
        report = failure if any(paths.is_within(f, paths.AGENT) for f in locked) else warning
        yield report(
            f"You cannot write in {first_few(locked)}.", "Check their owner and permissions."
        )


def settings(setup: Setup) -> Iterator[Finding]:
    vault = setup.vault
    icloud.check_downloaded(vault, paths.SETTINGS)
    if not vault.can_read(paths.SETTINGS):
        missing = paths.SETTINGS if has_agent_folder(vault) else "Agent/"
        yield warning(f"There is no {missing}, so the defaults apply.", "Run `vaultos init`.")
        return
    found, now = read_settings(vault), local_now(vault)
    yield ok(f"Format {found.integer('format', FORMAT)}, in the time zone {now.tzinfo}.")
    yield from misspelt(found.values, _SETTINGS, paths.SETTINGS)
    rules = Rules(vault)
    rules.place([], now)
    yield from map(warning, rules.warnings)


def profiles(setup: Setup) -> Iterator[Finding]:
    vault, config = setup.vault, setup.config

    def one(name: str) -> Iterator[Finding]:
        profile = load_profile(vault, config, name)
        toolsets = counted(
            len(profile_toolsets(profile, config, setup.extensions.toolsets)), "toolset"
        )
        yield ok(f"{profile.name} loads, with {toolsets} and approval: {profile.approval}.")

    names = {paths.fold(name): name for name in (default_profile(vault), *profile_names(vault))}
    for name in names.values():
        yield from attempt(partial(one, name))
    for name in config.settings.tables("profiles"):
        if paths.fold(name) not in names:
            yield warning(
                f"[profiles.{name}] in config.toml limits no profile of this vault.",
                f"Unless it is for another vault, name one of: {', '.join(names.values())}.",
            )


def skills(setup: Setup) -> Iterator[Finding]:
    catalogs = [Catalog(setup.vault, name) for name in ("", *setup.vault.souls())]
    loaded = {skill.path: skill for catalog in catalogs for skill in catalog.every}
    yield ok(f"{counted(len(loaded), 'skill')} can be loaded.")
    for catalog in catalogs:
        for reason in catalog.unreadable.values():
            yield failure(reason, "Mend the note, or move it out of Skills.")
    if odd := [skill.name for skill in loaded.values() if skill.problems]:
        yield warning(
            f"These stray from the format: {first_few(odd)}.", "Run `vaultos skill check`."
        )


def jobs(setup: Setup) -> Iterator[Finding]:
    vault, config = setup.vault, setup.config
    rows = list_jobs(vault, config, deliveries(vault, config), runs=0)
    active = [row for row in rows if row["state"] == "active"]
    yield ok(f"{counted(len(rows), 'job')}, {len(active)} active.")
    for row in rows:
        if row["problem"]:
            yield (failure if row["enabled"] else warning)(row["problem"])
    own = [
        row for row in active if (row["device"] or config.device).lower() == config.device.lower()
    ]
    if own and not ServeProcess(setup.real_config, vault.root).find_running():
        names = first_few(row["name"] for row in own)
        yield warning(f"Nothing runs these: {names}.", "Start `vaultos serve`.")


def sync(setup: Setup) -> Iterator[Finding]:
    found = [path for path, _, _ in lint.sync_conflicts(Graph(setup.vault))]
    fix = "Merge and delete each, or rename it if it is no copy. `vaultos lint` lists them all."
    yield (
        warning(f"Conflict copies: {first_few(found)}.", fix)
        if found
        else ok("No conflict copies.")
    )
    scope = strictest_scope(setup.vault)
    hiding = HidingCheck(setup.vault.scoped(scope))
    doubtful = [
        path
        for path in sorted(setup.vault.scan().files.keys() - set(found))
        if paths.is_note(path) and not any(paths.is_within(path, entry) for entry in scope.deny)
        if hiding.copies_hidden(path) or scope.denies(path)
        if not is_private_file(setup.vault, path)
    ]
    if doubtful:
        yield warning(
            f"These are hidden, being named like a hidden note's copy: {first_few(doubtful)}.",
            "If one is a note in its own right, rename it.",
        )


def links(setup: Setup) -> Iterator[Finding]:
    allowed = symlinks.allowed_folders(setup.config)
    found = symlinks.outward_links(setup.vault)
    if closed := {path: to for path, to in found.items() if not symlinks.is_allowed(to, allowed)}:
        wanted = list(dict.fromkeys([*allowed, *map(str, closed.values())]))
        yield warning(
            f"Your own searches follow these links out of the vault, but the agent may not: "
            f"{first_few(closed)}.",
            f"To let it, put this at the top of {setup.config.path}: "
            f"{symlinks.SETTING} = {json.dumps(wanted, ensure_ascii=False)}",
        )
    elif found:
        yield ok(f"The agent may follow {first_few(found)} out of the vault.")


def obsidian(setup: Setup) -> Iterator[Finding]:
    """Check Obsidian's settings by reading each file, which warns or raises if it is broken."""

    def one(name: str) -> Iterator[Finding]:
        setup.vault.obsidian.file(name)
        yield from ()

    for name in _OBSIDIAN_FILES:
        yield from attempt(partial(one, name))


def journal(setup: Setup) -> Iterator[Finding]:
    if write_marker(setup.vault.root, setup.real_config).exists():
        yield warning(
            "A change was interrupted, or is being written just now.",
            "Run `vaultos history`. It finishes the change, or says what stands in its way.",
        )
    else:
        yield ok("No change is unfinished.")
