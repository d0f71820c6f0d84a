"""Listing and reading a vault, and its settings."""

import errno
import json
import ntpath
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from vaultos.errors import ConfigError, EditRefused, NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.settings import local_zone, read_settings
from vaultos.vault.syntax.canvas import read_canvas
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault


def test_dot_files_are_not_listed_or_read(make_vault):
    vault = make_vault({"A.md": "", "B/c.png": "", ".trash/D.md": "", "B/.E.md": ""})
    assert list(vault.files()) == ["A.md", "B/c.png"]
    with pytest.raises(NotFound):
        vault.read(".trash/D.md")


def test_a_decomposed_name_is_listed_composed_and_found_either_way(make_vault):
    vault = make_vault({"Cafe\u0301/Cre\u0300me ☀️.md": "text"})
    assert list(vault.files()) == ["Café/Crème ☀️.md"]
    for name in ("Café/Crème ☀️.md", "cre\u0300me ☀️", "![[Crème ☀️#Top|shown]]"):
        assert vault.read(vault.find(name)).text == "text"


def test_names_and_text_are_utf_8_under_any_locale(make_vault):
    vault = make_vault({"Ďalej ☀️.md": "Ďalej ☀️ sunny", "Old.md": "café".encode("latin-1")})
    script = (
        "import sys; from vaultos.vault.vault import Vault;"
        "print(ascii([(note.path, note.text) for note in Vault(sys.argv[1]).notes()]))"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(
        [sys.executable, "-c", script, vault.root],
        env=os.environ | locale,
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == ascii([("Ďalej ☀️.md", "Ďalej ☀️ sunny")])
    assert "Old.md is not UTF-8" in result.stderr
    assert (vault.root / "Old.md").read_bytes() == b"caf\xe9"


def test_an_offloaded_or_oversized_note_is_named_and_stops_nothing(make_vault, monkeypatch, caplog):
    vault = make_vault({"Big.md": b"x" * (MAX_NOTE_BYTES + 1), "Cloud.md": "", "Fine.md": ""})
    read_bytes = Path.read_bytes

    def offloaded(file):
        if file.name == "Cloud.md":
            raise OSError(errno.EDEADLK, "Resource deadlock avoided")
        return read_bytes(file)

    monkeypatch.setattr(Path, "read_bytes", offloaded)
    assert [note.path for note in vault.notes()] == ["Fine.md"]
    assert "Big.md is larger than 10 MB" in caplog.text
    assert "Cloud.md cannot be read" in caplog.text


def test_linked_folders_are_followed_only_outward(make_vault, tmp_path):
    vault = make_vault({"Real/A.md": ""})
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/B.md").write_text("")
    (tmp_path / "outside/Loop").symlink_to(tmp_path / "outside")
    for name, target in {"Out": "outside", "In": "vault/Real", "Up": ""}.items():
        (vault.root / name).symlink_to(tmp_path / target)
    assert list(vault.files()) == ["Out/B.md", "Real/A.md"]


def test_a_missing_vault_is_not_an_empty_one(tmp_path):
    with pytest.raises(Unreadable, match="mounted"):
        Vault(tmp_path / "gone").files()


@pytest.mark.parametrize(
    "name", ["", "Missing", "Folder", "../vault/Folder/A.md", "a\0b", "x" * 300]
)
def test_what_is_no_note_is_not_found(make_vault, name):
    with pytest.raises(NotFound):
        make_vault({"Folder/A.md": ""}).find(name)


def test_excluded_files_are_prefixes_or_patterns(make_vault, caplog):
    filters = ["archive/", "/\\.draft\\.md$/", "*.png", "/(/"]
    settings = "\ufeff" + json.dumps({"userIgnoreFilters": filters})
    obsidian = make_vault({".config/app.json": settings}).obsidian
    names = ["Archive/A.md", "B.DRAFT.md", "c.png", "Old/Archive/D.md", "Archives.md"]
    assert [name for name in names if obsidian.is_excluded(name)] == ["Archive/A.md", "B.DRAFT.md"]
    assert "/(/" in caplog.text


@pytest.mark.parametrize("content", ["", "[]", '{"userIgnoreFilters": null}'])
def test_unusable_obsidian_settings_mean_the_defaults(make_vault, content):
    obsidian = make_vault({".obsidian/app.json": content}).obsidian
    assert obsidian.text("app", "newLinkFormat", "shortest") == "shortest"
    assert not obsidian.is_excluded("A.md")


def test_the_time_zone_may_be_typed_loosely(make_vault):
    vault = make_vault({paths.SETTINGS: "\ufeff---\r\nTimezone: america/new york\r\n---\r\n"})
    assert str(local_zone(vault)).lower() == "america/new_york"


@pytest.mark.parametrize(
    ("properties", "error"),
    [("timezone: Mars", "Europe/London"), ("format: 2", "Upgrade"), ("a: [", "line 2")],
)
def test_unusable_agent_settings_are_refused(make_vault, properties, error):
    with pytest.raises(ConfigError, match=error):
        local_zone(make_vault({paths.SETTINGS: f"---\n{properties}\n---\n"}))


def test_a_vault_needs_no_agent_settings(make_vault):
    assert read_settings(make_vault({})).values == {}


def test_a_canvas():
    nodes = [
        {"type": "text", "text": "See [[Tea]]", "x": 0},
        {"type": "file", "file": "In/Tea.md", "subpath": "#Brew"},
        {"type": "group", "label": "Drinks"},
    ]
    data = json.dumps({"nodes": nodes, "edges": [{"label": "then"}]}).encode("utf-8-sig")
    canvas = read_canvas("A.canvas", data)
    assert (canvas.cards, canvas.files) == (["See [[Tea]]"], [("In/Tea.md", "Brew")])
    assert canvas.labels == ["Drinks", "then"]
    assert read_canvas("A.canvas", b"").cards == []
    for broken in (b"{", b"[]", b'{"nodes": [1]}', b"\xff", b"[" * 100_000):
        with pytest.raises(Unreadable, match="not a valid canvas"):
            read_canvas("A.canvas", broken)


@pytest.mark.parametrize("name", ["a:b.md", "a#b.md", "CON.md", "dot.", ".md", "%%.md", "é" * 200])
def test_unportable_names_are_refused(name):
    paths.check_new_name("Console ☀️ v1.2.md")
    with pytest.raises(EditRefused):
        paths.check_new_name(name)


def test_an_obsidian_url():
    url = paths.obsidian_url("My Home", "Garden/Beds.md", "Soil")
    assert url == "obsidian://open?vault=My%20Home&file=Garden%2FBeds%23Soil"


def test_by_the_rules_of_windows_a_path_stays_in_the_vault(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(sep="\\", path=ntpath))
    # Obsidian's "/" for the root, joined to a name, is no network share.
    assert paths.clean("//2031/Photo.png") == paths.clean("2031\\Photo.png") == "2031/Photo.png"
    assert paths.clean("Work/Plan: draft.md") == "Work/Plan: draft.md"
    for outside in ("C:\\Note.md", "/C:/Note.md", "Work/D:/Note.md", "Work\\..\\..\\Note.md"):
        with pytest.raises(NotFound, match="leaves the vault"):
            paths.clean(outside)
