"""Settings that are cut short, folders linked in from outside, and notes in UTF-16."""

import json

import pytest

from tests.index.conftest import endpoint, open_index
from vaultos.doctor.examine import CHECKS, examine
from vaultos.errors import Unreadable
from vaultos.vault.lint import lint
from vaultos.vault.scope import Scope

__all__ = ["endpoint", "open_index"]

SOUL = "Agent/Profiles/personal/SOUL.md"
APP, DAILY = ".obsidian/app.json", ".obsidian/daily-notes.json"
SETTINGS = {APP: '{"userIgnoreFilters": ["Old/"]}', DAILY: '{"folder": "Days"}'}
NOTES = {"Old/Plum.md": "plum", "Tart.md": "plum"}


def search(command, vault, *more):
    printed = command(vault, "search", "plum", "--mode", "keyword", "--json", *more).stdout
    return {hit["path"] for hit in json.loads(printed)}


def findings(vault, check, monkeypatch):

    monkeypatch.setattr("vaultos.doctor.examine.CHECKS", {check: CHECKS[check]})
    return examine(vault.root)


@pytest.mark.parametrize("cut", [lambda text: text[:-5], lambda text: "", lambda text: "\0" * 9])
def test_the_last_good_settings_hold(make_vault, command, monkeypatch, cut):
    vault = make_vault(NOTES | SETTINGS)
    assert search(command, vault) == {"Tart.md"}
    make_vault({name: cut(text) for name, text in SETTINGS.items()})
    [app, daily] = findings(vault, "obsidian", monkeypatch)
    assert APP in app.message and "last good" in daily.message
    assert search(command, vault) == {"Tart.md"}
    command(vault, "capture", "milk")
    assert [note.path[:5] for note in vault.notes() if "milk" in note.text] == ["Days/"]
    assert search(command, make_vault({APP: "{}"})) == set(NOTES)


def test_settings_that_were_never_seen_whole_are_refused(make_vault, command):
    vault = make_vault(NOTES | {name: text[:-5] for name, text in SETTINGS.items()})
    assert APP in command(vault, "search", "plum", "--mode", "keyword", code=1).stderr
    assert DAILY in command(vault, "capture", "milk", code=1).stderr
    assert set(vault.files()) == set(NOTES)
    assert search(command, make_vault({APP: SETTINGS[APP]})) == {"Tart.md"}


def test_a_linked_folder_is_the_agents_too_once_the_device_says_so(
    make_vault, command, config, tmp_path, monkeypatch, endpoint, open_index
):
    soul = f"---\ndeny: [Shared/Pay]\nlinked_folders: [{tmp_path}]\n---\nYou are Pip."
    vault = make_vault(
        {
            SOUL: soul,
            "../outside/Jam.md": "plum jam",
            "../outside/Pay.md": "plum zqsecret",
            "../outside/Diary.md": "---\nprivate: true\n---\nplum zqsecret",
        }
    )
    (vault.root / "Shared").symlink_to(tmp_path / "outside")
    (vault.root / "Again").symlink_to(tmp_path / "outside")
    profile, jam = ("--profile", "personal"), {"Shared/Jam.md", "Again/Jam.md"}
    assert search(command, vault) > jam and not search(command, vault, *profile)

    [finding] = findings(vault, "links", monkeypatch)
    setting = finding.fix[finding.fix.index("linked_folders") :]
    config.path.write_text(f"{setting}\n{config.path.read_text()}")
    assert findings(vault, "links", monkeypatch)[0].status == "ok"
    assert search(command, vault, *profile) == jam
    command(vault, "note", "append", "Shared/Jam", "Sweet.", *profile)
    assert "Sweet." in (tmp_path / "outside/Jam.md").read_text()
    command(vault, "note", "read", "Again/Pay", *profile, code=1)
    open_index(vault).update()
    assert "jam" in "".join(endpoint.texts) and "zqsecret" not in "".join(endpoint.texts)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Tea", "# Plum\r\nA tart.\r\n", "Чай с вареньем и хлеб\n", "Thé"])
def test_utf_16_without_its_mark_is_refused(make_vault, encoding, text):
    private = f"---\nprivate: true\n---\n{text}".encode(encoding)
    files = {"Wide.md": text.encode(encoding), "Diary.md": private, "Stray.md": "One\0 stray."}
    vault = make_vault(files).scoped(Scope("personal"))
    with pytest.raises(Unreadable, match="UTF-16"):
        vault.read("Wide.md")
    assert [problem.path for problem in lint(vault, ["unreadable"])] == ["Wide.md"]
