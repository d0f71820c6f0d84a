"""Today's code opens a vault and device data of format 1. If this fails, mend the code or add a
migration: people's vaults are as the sample is."""

import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.formats.sample import DEVICE, receive, run_jobs, services_of
from vaultos.gateway.outbox import Outbox
from vaultos.memory.words import word_digests
from vaultos.testing.model_server import Reply
from vaultos.vault.vault import Vault

SAMPLE = Path(__file__).with_name("format-1")
HOME = "Agent/Profiles/personal"
TEA = "# Tea\n\nOolong steeps for three minutes. Use a [[{}]].\n"


@pytest.fixture
def vault(tmp_path, config, model, by_keyword):
    config.path.write_text(DEVICE + config.path.read_text())
    vault = Vault(shutil.copytree(SAMPLE / "vault", tmp_path / "vault"))
    shutil.copytree(SAMPLE / "device", config.data_folder(vault.root), dirs_exist_ok=True)
    return vault


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_transcript_resumes(vault, model, command):
    model.script("One minute.")
    assert not command(vault, "session", "show", "Add sencha").stderr
    command(vault, "ask", "How long was that?", "--session", "Add sencha")
    (request,) = model.requests
    roles = [message["role"] for message in request.messages[1:]]
    assert roles == ["user", *["assistant", "tool"] * 2, "assistant", "user"]
    assert "three minutes" in request.messages[3]["content"]
    assert request.messages[-2]["content"] == "Added to [[Tea]]."
    (transcript,) = vault.root.glob(f"{HOME}/Sessions/*/*Add sencha*.md")
    assert "One minute." in transcript.read_text()


def test_the_memory_is_recalled(vault, model, command):
    model.script("Bergamot.")
    command(vault, "ask", "What is Maren allergic to?")
    assert "allergic to bergamot" in model.requests[0].messages[-1]["content"]


def test_the_index_is_rebuilt_unasked(vault, config, cli):
    folder = config.index_folder(vault.root)
    with tarfile.open(SAMPLE / "index.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    old = [*folder.glob("keywords-*"), *folder.glob("vectors-*")]
    found = cli(vault, "search", "porcelain vessel for brewing", "--mode", "semantic")
    assert "Gaiwan.md" in found.stdout and "another version" in found.stderr
    assert len(old) == 2 and not any(each.exists() for each in old)


@pytest.mark.parametrize(
    ("text", "digests"),
    [
        ("The person writes C++ in Łódź 🎉", "10fd874b 1996c130 4952439a 9ad52448"),
        ("Les chevaux, die Bücher", "394c69b0 6ca86996 7b5454f7 a8d79f40"),
        ("我对青霉素过敏", "42f0900b 635bd208 725eb0df 7331cc52 a37e8716 c98281af"),
        ("हिन्दी أحمد שָׁלוֹם", "559e09b3 5b554796 5ff239a8 64ec8d74"),
        ("ฉันแพ้ чай", "15eab447 53675c2c 5816705a 916c925e d75143c8"),
    ],
)
def test_the_ledger_hashes_words_as_it_did(text, digests):
    assert word_digests(text) == set(digests.split())


def test_the_ledger_keeps_a_deleted_fact_forgotten(vault, model, command):
    shutil.rmtree(vault.root / HOME / "Memory")
    model.script("I do not know.")
    command(vault, "ask", "And so?", "--session", "Remember that")
    assert "bergamot" not in model.requests[0].raw


def test_the_turn_and_the_move_are_undone(vault, command):
    command(vault, "undo")
    assert vault.read("Tea.md").text == TEA.format("Gaiwan")
    command(vault, "undo")
    assert not list(vault.root.glob(f"{HOME}/Memory/*.md"))
    command(vault, "undo")
    assert vault.read("Tea.md").text == TEA.format("Cup")
    assert vault.read("Cup.md").text == "White, with a lid.\n"


@pytest.mark.parametrize("by_box", [False, True])
def test_the_proposal_is_accepted(vault, model, command, by_box):
    (proposal,) = json.loads(command(vault, "proposal", "list", "--json").stdout)
    note = vault.root / proposal["path"]
    if by_box:
        note.write_bytes(note.read_bytes().replace(b"- [ ] Accept", b"- [x] Accept"))
        model.script("Hello.")
    command(vault, *(["ask", "Hello"] if by_box else ["proposal", "accept", proposal["id"]]))
    assert vault.read("Plan.md").text == "A new plan.\n"
    assert "status: accepted" in note.read_text()


@pytest.mark.anyio
@pytest.mark.parametrize("without", ["nothing", "the entry", "the store"])
async def test_the_slot_is_not_run_again_and_the_next_is(vault, config, model, without):
    (entry,) = vault.root.glob(f"{HOME}/Runs/Brew/*.md")
    slot = datetime.fromisoformat(entry.stem)
    if without == "the entry":
        entry.unlink()
    elif without == "the store":
        (config.data_folder(vault.root) / "gateways.sqlite").unlink()
        os.utime(vault.root / HOME / "Jobs/Brew.md", (slot.timestamp() - 60,) * 2)
    model.script("Try an assam.")
    with services_of(vault, config) as services:
        await run_jobs(services, slot + timedelta(minutes=1))
        assert not model.requests
        await run_jobs(services, slot + timedelta(hours=1))
        assert len(model.requests) == 1


@pytest.mark.anyio
async def test_the_store_holds_the_unsent_message_and_knows_the_capture(vault, config):
    before = contents(vault.root)
    with services_of(vault, config) as services:
        assert Outbox(services.store, "phone").count("waiting") == 1
        await receive(services, "Buy a strainer")
    assert contents(vault.root) == before


@pytest.mark.parametrize("spelling", ["format: 2", 'Format: "2"', "format: 10"])
@pytest.mark.parametrize(
    "arguments",
    [
        *("init", "capture Milk", "note append Tea Milk", "note move Tea Chai", "undo", "serve"),
        *("ask Hello", "search tea", "memory add Milk", "job run Brew", "proposal list"),
    ],
)
def test_a_later_vault_is_refused_and_left_as_it_is(vault, config, command, arguments, spelling):
    settings, data = vault.root / "Agent/Settings.md", config.data_folder(vault.root)
    settings.write_text(settings.read_text().replace("format: 1", spelling))
    before = contents(vault.root) | contents(data)
    assert "Upgrade vaultos" in command(vault, *arguments.split(), code=1).stderr
    after = contents(vault.root) | contents(data)
    assert after.keys() - before.keys() <= {data / "vault-folder"}
    assert before.items() <= after.items()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("journal", each) for each in ("undo", "history", "capture Milk", "init")),
        *(("gateways", each) for each in ("serve", "pair list", "job run Brew")),
    ],
)
def test_a_later_database_is_refused_and_left_as_it_is(vault, config, command, name, arguments):
    file = config.data_folder(vault.root) / f"{name}.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    before = file.read_bytes(), contents(vault.root)
    errors = command(vault, *arguments.split(), code=1).stderr
    assert f"{file} has format 2" in errors and "Upgrade vaultos" in errors
    assert (file.read_bytes(), contents(vault.root)) == before


def test_under_a_later_journal_an_agent_edits_nothing(vault, config, model, command):
    with closing(sqlite3.connect(config.data_folder(vault.root) / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    before = vault.read_bytes("Tea.md")
    model.script(Reply(calls=[("append_note", {"path": "Tea", "text": "Milk"})]), "I cannot.")
    command(vault, "ask", "Add milk", code=1)
    assert "Upgrade vaultos" in model.requests[1].messages[-1]["content"]
    assert vault.read_bytes("Tea.md") == before
