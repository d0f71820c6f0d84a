"""The agent's own notes as people, Obsidian's property editor and sync services leave them."""

import re

import pytest

from vaultos.errors import VaultosError
from vaultos.jobs.job import read_job
from vaultos.profiles.profile import load_profile
from vaultos.skills import catalog
from vaultos.vault.settings import local_zone, read_settings

SETTINGS, SOUL = "Agent/Settings.md", "Agent/Profiles/ceo/SOUL.md"
JOB, SKILL = "Agent/Profiles/ceo/Jobs/Sums.md", "Agent/Skills/brew/SKILL.md"
CLEAN = {
    SETTINGS: "format: 1\ndefault_profile: ceo\ntimezone: Asia/Tokyo\ncapture_time: false",
    SOUL: "model: lab/m\nfallback: [lab/a, lab/b]\nread: [Studio, Shop]\ndeny: [Studio/Pay]\n"
    "approval: always\nmax_steps: 12",
    JOB: "schedule: 2027-04-09T18:00\nenabled: false\ndeliver: [phone, mail]\ncatch_up: 4h",
    SKILL: "name: brew\ndescription: Makes tea",
}
NOTES = {path: f"---\n{block}\n---\nBe brief.\nBe kind.\n" for path, block in CLEAN.items()}
OTHERS = {"Studio/Pay/Ann.md": "", "Shop/Till.md": "", "Odds, ends/Keys.md": ""}


def values(change):
    return lambda text: re.sub(r"(?m)^(\w+): (.*)", lambda m: f"{m[1]}: {change(m[2])}", text)


def keys(change):
    return lambda text: re.sub(r"(?m)^\w+(?=:)", lambda found: change(found[0]), text)


def reordered(text):
    _, block, body = text.split("---\n")
    return f"---\n{''.join(reversed(block.splitlines(True)))}---\n{body}"


SAVED = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "capitals": keys(str.upper),
    "spaces in keys": keys(lambda key: key.replace("_", " ").replace("timezone", "time zone")),
    "reordered": reordered,
    "all as text": values(lambda value: f'"{value.strip("[]")}"'),
    "all as lists": values(lambda v: "".join(f"\n  - {i}" for i in v.strip("[]").split(", "))),
    "curly quotes": values(lambda v: v if v == "Makes tea" else re.sub(r"[^][, ]+", r"“\g<0>”", v)),
    "text with curly quotes": lambda text: text.replace("[Studio, Shop]", "“Studio”, Shop"),
    "Windows paths": lambda text: text.replace("Studio/Pay", "Studio\\Pay\\"),
    "another date": lambda text: text.replace("2027-04-09T18:00", "9 April 2027 at 6pm"),
}


def meaning(vault, config):
    profile, job = load_profile(vault, config), read_job(vault, JOB)
    brew = catalog.parse(vault.read(SKILL))
    return (
        (local_zone(vault), read_settings(vault).flag("capture_time", True)),
        (profile.name, profile.identity, profile.scope, profile.model, profile.fallback),
        (profile.approval, profile.max_steps, brew.name, brew.description),
        (job.problem, job.prompt, job.schedule.once, job.enabled, job.deliver, job.catch_up),
    )


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_means_the_same(make_vault, config, way):
    clean = meaning(make_vault(NOTES | OTHERS), config)
    saved = {path: SAVED[way](text) for path, text in NOTES.items()}
    assert saved != NOTES and not clean[-1][0]
    assert meaning(make_vault(saved), config) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NOTES[SOUL].encode("utf-16"), "Save it as UTF-8"),
        ("—-\ndeny: Studio\n—-\nBe brief.", "line 2: 'deny' is not among the properties"),
        ("deny: Studio\n\nBe brief.", "line 1: 'deny' is not among"),
        ("# Me\n---\nread: Shop\n---\nBe brief.", "line 3: 'read' is not among"),
        ("```yaml\nread: Shop\n```\nBe brief.", "line 2: 'read' is not among"),
        ("---\ntags: a\n---\n---\nread: Shop\n---\n", "line 5: 'read' is not among"),
        ("---\nread:\xa0Shop\nmodel: a/b\n---\n", "no-break space"),
        ("---\nread:\n\t- Shop\n---\n", "line 3: a tab"),
        ('---\nread: "C:\\Users\\me"\n---\n', "single quotes"),
        ("---\na: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> x\n---\n", "sync conflict"),
        ("---\ndeny: Studio, Gone\n---\n", "'Studio, Gone' matches no folder"),
    ],
)
def test_a_soul_that_would_lose_its_limits_names_the_cause(make_vault, config, text, cause):
    with pytest.raises(VaultosError, match=rf"SOUL\.md.*{cause}"):
        load_profile(make_vault({SOUL: text, **OTHERS}), config, "ceo")


def test_a_folder_with_a_comma_in_its_name_is_one_folder(make_vault, config):
    vault = make_vault({SOUL: "---\ndeny: Odds, ends\n---\nHi", "Odds/A.md": "", **OTHERS})
    assert load_profile(vault, config, "ceo").scope.deny == ("Odds, ends",)


def test_a_date_that_reads_two_ways_says_so(make_vault):
    vault = make_vault({JOB: "---\nschedule: 09/04/2027 18:00\n---\nSums"})
    assert "order of day and month" in read_job(vault, JOB).problem
