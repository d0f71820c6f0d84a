"""Makes a sample vault and its device data by using vaultos, with a scripted model.

    python -m tests.formats.make_sample tests/formats/format-N

Run it once, when a new format is released. A sample that exists is never made again.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.formats.sample import DEVICE, receive, run_jobs, services_of
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.testing.model_server import ModelServer, Reply
from vaultos.vault.vault import Vault

NOTES = {
    ".obsidian/app.json": '{"trashOption": "local"}',
    "Agent/Settings.md": "---\nformat: 1\ntimezone: Europe/Berlin\nhome_device: desk\n---\n",
    "Agent/Profiles/personal/SOUL.md": "You help with tea.\n",
    "Tea.md": "# Tea\n\nOolong steeps for three minutes. Use a [[Cup]].\n",
    "Cup.md": "White, with a lid.\n",
    "Plan.md": "".join(f"Step {n} of the old plan for the tasting.\n" for n in range(1, 9)),
}
KEPT = ("journal.sqlite", "gateways.sqlite", "proposals", "spend")


def use(vault, config, model):
    def command(*arguments):
        assert run([*arguments, "--vault", str(vault.root)]) == 0

    def ask(text, *calls, answer):
        model.script(*(Reply(calls=[call]) for call in calls), answer)
        command("ask", text)

    command("job", "new", "Brew", "Name a tea.", "--schedule", "every 1h", "--deliver", "phone")
    with services_of(vault, config) as services:
        model.script("Try a sencha.")
        for hours in (0, 1):
            asyncio.run(run_jobs(services, datetime.now(UTC) + timedelta(hours=hours)))
        asyncio.run(receive(services, "Buy a strainer"))
    command("note", "move", "Cup", "Things/Gaiwan")
    fact = ("remember", {"fact": "Maren is allergic to bergamot."})
    ask("Remember that Maren is allergic to bergamot", fact, answer="Noted.")
    rewrite = ("write_note", {"path": "Plan", "content": "A new plan.\n", "overwrite": True})
    ask("Rewrite the plan", ("read_note", {"path": "Plan"}), rewrite, answer="It waits for you.")
    append = ("append_note", {"path": "Tea", "text": "Sencha steeps for one."})
    ask("Add sencha", ("read_note", {"path": "Tea"}), append, answer="Added to [[Tea]].")


def main(target):
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        vault, config = Vault(Path(scratch, "vault")), Config(Path(scratch))
        for path, text in NOTES.items():
            (vault.root / path).parent.mkdir(parents=True, exist_ok=True)
            (vault.root / path).write_text(text)
        config.path.write_text(DEVICE + model.config("chat", context_window=100_000))
        os.environ.update(VAULTOS_HOME=scratch, VAULTOS_MODEL="lab/m", VAULTOS_NO_SERVICE="1")
        use(vault, config, model)
        shutil.copytree(vault.root, target / "vault")

        def left_out(folder, names):
            is_top = Path(folder) == config.data_folder(vault.root)
            return [name for name in names if (name not in KEPT if is_top else "lock" in name)]

        assert not list(config.data_folder(vault.root).glob("*-wal"))
        shutil.copytree(config.data_folder(vault.root), target / "device", ignore=left_out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
