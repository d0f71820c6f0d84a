import pytest

from vaultos.tools.shell import backends as module
from vaultos.vault.scope import Scope

PRIVATE = "---\nprivate: true\n---\nA confession\n"
FILES = {
    "Garden/Tea.md": "Pick the top two leaves.\r\n",
    "Garden/Map.png": b"\x89PNG",
    "Garden/Mine.md": PRIVATE,
    "Health/Scan.md": "A result",
    ".obsidian/app.json": "{}",
    "Agent/Profiles/ceo/MEMORY.md": "A plan",
    "Agent/Profiles/personal/Sessions/2026-01/Chat.md": "A transcript",
}


@pytest.fixture
def workspace():
    made = module.Workspace()
    yield made
    made.close()


@pytest.fixture
def vault(make_vault):
    return make_vault(FILES).scoped(Scope("personal", deny=("Health",)))


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_the_view_holds_only_what_the_profile_may_read(workspace, vault, config):
    config.env_path.write_text("KEY=1")
    (vault.root / "Garden/Link.md").symlink_to(vault.root / "Health/Scan.md")
    (vault.root / "Garden/Device").symlink_to(config.folder)
    assert workspace.refresh(vault) == []
    assert listing(workspace.view) == ["Garden", "Garden/Map.png", "Garden/Tea.md"]
    assert (workspace.view / "Garden/Tea.md").read_bytes() == FILES["Garden/Tea.md"].encode()


def test_the_view_follows_the_vault_and_hiding_a_note_empties_scratch(workspace, vault):
    workspace.refresh(vault)
    (workspace.scratch / "copy").write_text("Pick the top two leaves.")
    (vault.root / "Garden/Map.png").unlink()
    (vault.root / "Garden/Tea.md").write_text("Changed")
    assert workspace.refresh(vault) == [] and listing(workspace.scratch) == ["copy"]
    assert (workspace.view / "Garden/Tea.md").read_text() == "Changed"
    (vault.root / "Garden/Tea.md").write_text(PRIVATE)
    assert "was emptied" in workspace.refresh(vault)[0]
    assert listing(workspace.root) == ["scratch", "vault"]


def test_attachments_give_way_to_notes_at_the_limit(workspace, vault, monkeypatch):
    monkeypatch.setattr(module, "MAX_VIEW_BYTES", len(FILES["Garden/Tea.md"]) + 1)
    assert "lacks 1 file" in workspace.refresh(vault)[0]
    assert listing(workspace.view) == ["Garden", "Garden/Tea.md"]


def test_sources_are_the_files_named_or_quoted(workspace, vault):
    workspace.refresh(vault)
    assert workspace.sources("cat */*", "Pick the top two leaves.") == ("Garden/Tea.md",)
    assert workspace.sources("wc Map.png", "4") == ("Garden/Map.png",)
    (vault.root / "Garden/Twin.md").write_text("Pick the top two leaves.")
    workspace.refresh(vault)
    assert workspace.sources("cat Twin.md", "Pick the top two leaves.") == ("Garden/Twin.md",)
    assert workspace.sources("date", "Friday morning") == ()


def test_closing_removes_locked_folders_and_follows_no_link(workspace, vault):
    locked, mode = workspace.scratch / "locked", vault.root.stat().st_mode
    locked.mkdir()
    (locked / "link").symlink_to(vault.root)
    locked.chmod(0)
    workspace.close()
    assert not workspace.root.exists()
    assert vault.root.stat().st_mode == mode and vault.can_read("Garden/Tea.md")
