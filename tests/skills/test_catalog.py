import json

import pytest

from tests.skills.conftest import OWN, PROFILES, SHARED, skill
from tests.tools.desk import SOUL, soul
from vaultos.skills.catalog import Catalog


def test_skills_are_found_in_categories_and_a_profiles_own_comes_first(make_vault):
    vault = make_vault(
        {
            f"{SHARED}/home/kitchen/tea/SKILL.md": skill("tea", "Shared."),
            f"{SHARED}/home/kitchen/tea/references/old/SKILL.md": skill("a-reference"),
            f"{SHARED}/templates/letter/SKILL.md": skill("letter"),
            f"{SHARED}/letter/node_modules/x/SKILL.md": skill("a-dependency"),
            f"{SHARED}/Archive/past/SKILL.md": skill("past"),
            f"{OWN}/tea/SKILL.md": skill("tea", "Mine."),
        }
    )
    assert list(Catalog(vault, "personal").by_name) == ["letter", "tea"]
    assert Catalog(vault, "personal").find("Tea").description == "Mine."
    assert Catalog(vault, "ceo").find("tea").description == "Shared."


@pytest.mark.parametrize(
    ("text", "name", "description", "problem"),
    [
        ("\ufeff" + skill("tea", "Brew.").replace("\n", "\r\n"), "tea", "Brew.", None),
        (
            skill("tea", ">\n  Brew\n  well.", extra="metadata:\n  a: b\n"),
            "tea",
            "Brew well.",
            None,
        ),
        (skill("tea", "Use when: thirsty"), "tea", "Use when: thirsty", "not valid YAML"),
        (skill("Tea", "Brew."), "tea", "Brew.", "lower-case"),
        (skill("chai", "Brew."), "chai", "Brew.", "differs from its folder"),
        ("# Tea\n\nBoil water.\n", "tea", "Boil water.", "no description"),
        (skill("tea", "x" * 2000), "tea", "x" * 1024, "is cut"),
        (skill("{a: b}", "[Brew, it]"), "tea", "Brew it", "no name"),
        ("", "tea", "", "no instructions"),
    ],
)
def test_a_deviation_is_named_and_the_skill_loads(make_vault, text, name, description, problem):
    found = Catalog(make_vault({f"{SHARED}/tea/SKILL.md": text})).find("tea")
    assert (found.name, found.description) == (name, description)
    assert problem in " ".join(found.problems) if problem else not found.problems


def test_support_files_are_read_within_the_folder_and_the_scope(desk):
    work = desk(
        {
            SOUL: soul(f"deny: [{SHARED}/tea/denied.md]"),
            f"{SHARED}/tea/SKILL.md": skill("tea", body="See ${HERMES_SKILL_DIR}/references."),
            f"{SHARED}/tea/references/Times.md": "Three minutes.",
            f"{SHARED}/tea/denied.md": "hush",
            f"{SHARED}/tea/private.md": "---\nprivate: true\n---\nhush",
            f"{SHARED}/tea/cup.png": b"\x89PNG\0",
            f"{SHARED}/other/SKILL.md": skill("other", "hush"),
            "Note.md": "hush",
        }
    )
    work.vault.locate(f"{SHARED}/tea/link.md").symlink_to(work.vault.locate("Note.md"))
    text = work.ok("read_skill", name="tea")
    assert f"See {SHARED}/tea/references." in text and text.endswith("cup.png, references/Times.md")
    assert "Three minutes." in work.ok("read_skill", name="tea", file="./references/times.md")
    for file in ("denied.md", "private.md", "link.md", "../other/SKILL.md", "/Note.md", "cup.png"):
        assert "hush" not in work.refused("read_skill", name="tea", file=file)


def test_a_hidden_skill_is_not_even_suggested(desk):
    work = desk(
        {
            f"{SHARED}/tea-a/SKILL.md": skill("tea-a", extra="private: true\n"),
            "Agent/Profiles/ceo/Skills/tea-b/SKILL.md": skill("tea-b"),
            f"{SHARED}/tea-c/SKILL.md": skill("tea-c"),
        }
    )
    for name in ("tea-a", "tea-b"):
        assert "The nearest names: tea-c. " in work.refused("read_skill", name=name)


def test_new_list_show_and_check(make_vault, run):
    vault = make_vault({**PROFILES, f"{SHARED}/old/odd/SKILL.md": skill("Odd One")})
    run(vault, "skill", "new", "Pay Day", "--description", "When: monthly", "--profile", "ceo")
    assert "already there" in run(vault, "skill", "new", "odd-one", code=1).err
    run(vault, "skill", "new", "...", code=2)
    rows = json.loads(run(vault, "skill", "list", "--json").out)
    assert [(row["name"], row["profile"]) for row in rows] == [
        ("odd-one", None),
        ("pay-day", "ceo"),
    ]
    assert (rows[1]["description"], rows[1]["problems"]) == ("When: monthly", [])
    assert "pay-day" not in run(vault, "skill", "list", "--profile", "personal").out
    assert "What to do" in run(vault, "skill", "show", "pay_day").out
    assert "lower-case" in run(vault, "skill", "check").out
    make_vault({f"{SHARED}/bad/SKILL.md": b"caf\xe9", f"{SHARED}/z/SKILL.md": skill("odd-one")})
    report = run(vault, "skill", "check", code=1).out
    assert "not UTF-8" in report and "has the same name" in report
    assert "not UTF-8" in run(vault, "skill", "check", "Bad", code=1).out


def test_check_names_a_note_that_was_meant_as_a_skill(make_vault, run):
    others = ["tea/SKILL.md", "tea/references/Kinds.md", "money/DESCRIPTION.md", "Archive/Old.md"]
    files = {f"{SHARED}/{path}": skill("tea") for path in ["Pay day.md", *others]}
    [found] = json.loads(run(make_vault(PROFILES | files), "skill", "check", "--json").out)
    assert found["path"] == f"{SHARED}/Pay day.md" and "not offered" in found["problem"]
