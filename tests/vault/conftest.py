import shutil

import pytest

from vaultos.vault.journal import Journal, Turn


class Desk:
    """A vault with its journal, and the person's editor beside it."""

    def __init__(self, vault, config):
        self.vault, self.config = vault, config
        self.journal = Journal(vault, config)

    def scoped(self, scope):
        return Desk(self.vault.scoped(scope), self.config)

    def apply(self, plan, origin="command", **options):
        return self.journal.apply(plan, Turn(plan.summary, origin), **options)

    def do(self, planner, *arguments, **options):
        return self.apply(planner(self.vault, *arguments, **options))

    def __getitem__(self, path):
        return (self.vault.root / path).read_bytes().decode()

    def __setitem__(self, path, text):
        (self.vault.root / path).write_bytes(text.encode())

    def discard(self):
        """The device's folder goes too, or each new vault is compared with all earlier ones."""
        shutil.rmtree(self.vault.root)
        shutil.rmtree(self.config.home)

    def snapshot(self):
        """Every file and folder, hidden ones too."""
        root = self.vault.root
        return {
            path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None
            for path in root.rglob("*")
        }


@pytest.fixture
def make_desk(make_vault, config):
    """Deleted files go to the vault's own trash, unless a test sets otherwise."""
    settings = {".obsidian/app.json": '{"trashOption": "local"}'}
    return lambda files: Desk(make_vault(settings | files), config)
