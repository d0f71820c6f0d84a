import pytest

from vaultos.jobs.job import read_job
from vaultos.profiles.profile import load_profile
from vaultos.vault.lint import lint

SOUL = "Agent/Profiles/personal/SOUL.md"
JOBS = "Agent/Profiles/personal/Jobs"
PRIVATE = "---\nprivate: true\n---\n"
TEXT = "The rent is due on the first, and the deposit is in the blue account."
MARKS = [
    *(" 2", " 3", " (1)", "(2)", " 2 (1)", " copy", " - Copy (2)", " (ada@example.com)"),
    *("-DESKTOP-4F7A1BC", "-LAPTOP-9QK2M7AB-2", "-Ada’s MacBook Pro", "-ADA-PC"),
    *(" (Conflicted copy Pixel 8 203104090815)", ".sync-conflict-20310409-081500-ABC1234"),
    *(" (Ada's conflicted copy 2031-04-09)", " (In Konflikt stehende Kopie von Ada 2031-04-09)"),
    *(" (SFConflict ada 2031-04-09-08-15-00)", "_nas_Apr-09-081500-2031_Conflict"),
    *(" (# Edit conflict 2031-04-09 k3j4h5C #)", " [conflicted]", "_conflict-20310409-081500"),
]


@pytest.fixture
def seen(make_vault, config):
    """seen(files, deny) gives those of the files that the profile can read."""

    def call(files, deny=""):
        vault = make_vault({SOUL: f"---\ndeny: [{deny}]\n---\nYou are Pip.", **files})
        scoped = vault.scoped(load_profile(vault, config).scope)
        readable = {path for path in files if scoped.can_read(path)}
        assert readable == scoped.files().keys() - {SOUL}
        return readable

    return call


@pytest.mark.parametrize("front, deny", [("", "Ledger, Money, Bank/Pay"), (PRIVATE, "")])
def test_a_copy_is_hidden_with_its_original_however_old_it_is(seen, front, deny):
    files = dict.fromkeys(["Ledger.md", "Money/Tax.md", "Bank/Pay.md"], front + TEXT)
    for mark in MARKS:
        copies = (f"Ledger{mark}.md", f"Money{mark}/Tax.md", f"Bank{mark}/Pay 2.md")
        files |= dict.fromkeys(copies, "An early draft.")
    files |= dict.fromkeys(
        ["Ledger-study.md", "Ledger-laptop2.md", "Ledger (Bo conflict).md", "Ledger 12.md"], TEXT
    )
    own = ["Ledger ideas.md", "Ledger 2031.md", "Ledger-Ideas.md", "Ledgers 2.md", "Bank 2/Fee.md"]
    words = ("-laptop setup", "-Laptop", "-PC build", "-MacBook Pro repair", "-desktop-UPGRADE")
    words += (" (conflict resolution)", " (sync conflict notes)", " [Konflikt mit Bo 2031-04-09]")
    own += [f"Ledger{each}.md" for each in words]
    assert seen(files | dict.fromkeys(own, "Of its own."), deny) == set(own)


@pytest.mark.parametrize("front, deny", [("", "Chapter"), (PRIVATE, "")])
def test_a_series_stays_open_but_for_a_real_copy(seen, front, deny):
    series = {"Chapter 1.md": "It was a dark night.", "Chapter 2.md": "Then the sun came up."}
    assert seen({"Chapter.md": front + TEXT, "Chapter 3.md": TEXT, **series}, deny) == set(series)


@pytest.mark.parametrize("front, deny", [("", "Moved"), (PRIVATE, "")])
def test_a_copy_stays_hidden_when_its_original_is_renamed(seen, front, deny):
    copies = dict.fromkeys(["Diary 2.md", "Diary (conflicted copy 2031-04-09).md"], TEXT)
    files = {"Moved/Journal.md": f"{front}{TEXT}\nAnd more.", "Room 2.md": "Paint it.", **copies}
    assert seen(files, deny) == {"Room 2.md"}


def test_a_copy_of_the_agents_folders_opens_nothing(seen):
    own = "Agent 2/Profiles/personal/MEMORY.md"
    hidden = [
        "Agent 2/Profiles/ceo/MEMORY.md",
        "Agent/Profiles (1)/ceo/MEMORY.md",
        "Agent/Profiles/personal/Sessions 2/Talk.md",
    ]
    assert seen(dict.fromkeys([own, *hidden], TEXT)) == {own}


def test_no_note_is_written_that_its_writer_could_not_read(make_vault, config):
    vault = make_vault({SOUL: "You are Pip.", "Diary.md": PRIVATE, "Tea.md": ""})
    scoped = vault.scoped(load_profile(vault, config).scope)
    assert (scoped.may_write("Diary 2.md"), scoped.may_write("Tea 2.md")) == (False, True)


def job(prompt, schedule="every 2h", more=""):
    return f"---\nschedule: {schedule}\n{more}---\n{prompt}\n"


def test_a_copied_job_is_reported_and_a_numbered_one_runs(make_vault):
    copies = {f"Hello{mark}": job("Say hello.") for mark in MARKS}
    copies["Water 2"] = job("Water the ferns, and the moss.")
    copies["Water 3"] = job("Water the ferns.", "every 3h")
    copies["Due (1)"] = job("List the tasks that are due this week.")
    own = {
        "Due": job("List the tasks that are due today."),
        "Hello": job("Say hello.", more="enabled: false\n"),
        "Water": job("Water the ferns."),
        "Water-Evening": job("Water the ferns.", "every 3h"),
        "Report": job("Write the weekly report on sales."),
        "Report 2": job("Write down what the garden needs."),
        "Sum 1": job("Add it all up."),
        "Sum 2": job("Add it all up again."),
    }
    vault = make_vault({f"{JOBS}/{name}.md": text for name, text in (copies | own).items()})
    jobs = [read_job(vault, path) for path in vault.files()]
    assert {each.name for each in jobs if "copy of" in each.problem} == set(copies)
    assert {each.name for each in jobs if not each.problem} == set(own)
    reported = {problem.path for problem in lint(vault, ["sync-conflict"])}
    assert reported == {f"{JOBS}/{name}.md" for name in copies}
