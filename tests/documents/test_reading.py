"""Documents in the tools and the index, through the real child process."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.documents.samples import TEAM, mail, samples
from tests.index.helpers import found, hits
from tests.index.service.helpers import without_a_model
from tests.polling import eventually
from tests.tools.desk import SOUL, pdf, soul
from vaultos.cli import app
from vaultos.documents import process, reader
from vaultos.index.build import backlog
from vaultos.index.service import watched
from vaultos.index.service.watched import WatchedIndex

# The real child, but for the files whose names tell it to misbehave.
MISBEHAVING = """
import ctypes, os, time
from vaultos.documents import parse, process
print("Welcome!", end="", flush=True)
def misbehave(name, data, real=parse.parse):
    hoard = b"x" * 2**28 if name == "Hoards.csv" else b""
    while name in ("Hangs.csv", "Hoards.csv"):
        pass
    while name == "Waits.csv" and not os.path.exists(data):
        time.sleep(0.01)
    if name == "Stopped.csv":
        os.kill(os.getpid(), 15)
    return ctypes.string_at(1) if name == "Crashes.csv" else real(name, data)
parse.parse = misbehave
process.main()
"""


@pytest.fixture
def misbehaving(monkeypatch):
    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-c", MISBEHAVING))


@pytest.fixture
def keywords_only(desk, config):
    approval = config.path.read_text()
    without_a_model(config)
    config.path.write_text(config.path.read_text().replace(approval, "") + "\n" + approval)


def test_a_firms_files_are_searched_and_read_with_their_places(desk, keywords_only):
    files = samples("Lease.docx", "Sales.xlsx", "Invoice.pdf", "Locked.docx")
    files |= {
        "Team.ics": TEAM,
        "Awning.eml": mail(),
        "Old.doc": b"\xd0",
        "~$ease.docx": b"\x05Bram",
    }
    d = desk(files | {"Stock.csv": "Tea;Tins\r\nKukichä;4\r\n".encode("utf-16")})
    assert "\n[[Lease.docx#Ending]]" in d.ok("search", query="break clause")
    assert "\n[[Sales.xlsx#Suppliers]]" in d.ok("search", query="Harrowgate")
    assert "\nMarch row 5: 2026-03-03 | Lapsang" in d.ok("search", query="Lapsang", lines=True)
    for word, path in [("Cellar", "Team.ics"), ("£300", "Awning.eml"), ("Tins", "Stock.csv")]:
        assert d.call("search", query=word).sources == (path,)
        assert word in d.ok("read_note", path=path)

    rent = d.ok("read_note", path="[[Lease.docx#Rent]]")
    assert "| Keys | 80 |" in rent and "break clause" not in rent
    assert d.ok("read_note", path="Sales.xlsx#old").endswith("table.)\n# Old (hidden)\n1: Rooibos")
    assert "March; Suppliers" in d.refused("read_note", path="Sales.xlsx#April")
    assert "Tea;Tins\nKukichä;4" in d.ok("read_note", path="Stock.csv")
    assert "'ocr' extra" in d.refused("read_note", path="Invoice.pdf")
    assert "Locked.docx is protected by a password" in d.refused("read_note", path="Locked.docx")
    assert "Save a copy as .docx" in d.refused("read_note", path="Old.doc")
    assert "lock file" in d.refused("read_note", path="~$ease.docx")
    assert list(d.context.index.status().skipped) == ["Invoice.pdf", "Locked.docx"]


def test_a_later_page_says_where_it_begins(desk):
    d = desk(samples("Lease.docx"), output_tokens=100)
    assert d.ok("read_note", path="Lease.docx", page=2).startswith("Lease.docx\n[Continuing #")


def test_hidden_documents_are_neither_found_nor_read(desk, keywords_only):
    hidden = ["Home/Pay.csv", "Shown in diary.csv", ".old/Pay.csv"]
    files = dict.fromkeys([*hidden, "Open.csv"], "quince,1\n")
    files["Marked.csv"] = "---\nprivate: true\n---\nquince,1\n"
    files["Diary.md"] = "---\nprivate: true\n---\n![[Shown in diary.csv]]\n![[Letter.eml]]"
    d = desk(files | {"Letter.eml": "Subject: quince\n\n", SOUL: soul("deny: [Home]")})
    result = d.call("search", query="quince")
    assert result.sources == ("Open.csv",) and result.text.startswith("1 note matches")
    for path in [*hidden, "Marked.csv", "Letter.eml"]:
        assert "quince" not in d.refused("read_note", path=path)


def test_index_and_doctor_name_what_is_not_read(make_vault, command, capsys):
    vault = make_vault(samples("Invoice.pdf", "Locked.pdf") | {"Tea.md": "oolong", "a.png": "x"})
    warnings = command(vault, "index", "--keyword-only").stderr
    assert "Locked.pdf is protected" in warnings and "a.png" not in warnings
    assert "Scans not read yet: Invoice.pdf." in warnings and "'ocr' extra" in warnings
    app.run(["doctor", "--vault", str(vault.root)])
    findings = capsys.readouterr().out
    assert "Left out: Locked.pdf." in findings and "Scans not read yet: Invoice.pdf." in findings


def test_a_parser_that_hangs_hoards_or_crashes_costs_only_its_file(
    indexed, misbehaving, monkeypatch
):
    monkeypatch.setattr(process, "MAX_SECONDS", 1)
    monkeypatch.setattr(process, "MAX_MEMORY", 200 * 2**20)
    names = ["Hangs.csv", "Hoards.csv", "Crashes.csv", "Sound.csv"]
    _, index = indexed({name: f"quince,{name}" for name in names})
    skipped = index.status().skipped
    assert found(index, "quince") == ["Sound.csv"], skipped
    assert "1 seconds" in skipped["Hangs.csv"] and "crashes" in skipped["Crashes.csv"]
    assert "takes more than" in skipped["Hoards.csv"]


def test_a_child_that_is_stopped_does_not_condemn_the_file(indexed, misbehaving):
    _, index = indexed({"Stopped.csv": "quince", "Then.csv": "quince,1"})
    assert found(index, "quince") == ["Then.csv"]
    assert index.waiting_documents() == ["Stopped.csv"]


def test_a_child_does_not_outlive_a_parent_that_is_killed():
    script = (
        "import sys; from vaultos.documents import process\n"
        "process._COMMAND = (sys.executable, '-c', sys.argv[1])\n"
        "parser = process.ParserProcess(); parser.parse('Sound.csv', b'a')\n"
        "process._watch = lambda *_: print(flush=True) or input()\n"
        "parser.parse('Waits.csv', b'never')"
    )
    command = [sys.executable, "-c", script, MISBEHAVING]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(has_ended)


def test_a_slow_document_holds_up_nothing(make_vault, config, tmp_path, misbehaving, monkeypatch):
    without_a_model(config)
    monkeypatch.setattr(backlog, "_COMMIT_SECONDS", 0.05)
    monkeypatch.setattr(watched, "DOCUMENT_WAIT_SECONDS", 0.01)
    vault = make_vault({"Waits.csv": str(tmp_path / "go"), "Tea.md": "oolong", "A.csv": "fig"})
    index = WatchedIndex(vault, config)
    try:
        assert found(index, "oolong") == ["Tea"]
        make_vault({"New.md": "sencha"})
        eventually(lambda: found(index, "sencha") and found(index, "fig"))
        assert "Not read yet: Waits.csv." in " ".join(index.status().warnings)
        (tmp_path / "go").touch()
        eventually(lambda: found(index, "file:Waits"))
    finally:
        (tmp_path / "go").touch()
        index.close()


def test_text_is_kept_through_a_rename_and_goes_with_its_file(indexed, config, monkeypatch):
    vault, index = indexed({"a.csv": "quince,1", "b.csv": "medlar,1"})
    (vault.root / "b.csv").write_text("damson,1")
    assert not found(index, "medlar")
    index.refresh()
    assert found(index, "damson") == ["b.csv"]
    monkeypatch.setattr(process, "_COMMAND", ("no-such-program",))
    monkeypatch.setattr(reader, "_KEPT_SECONDS", -10)
    os.rename(vault.root / "a.csv", vault.root / "c.csv")
    (vault.root / "b.csv").unlink()
    index.update(vectors=False)
    assert found(index, "quince") == ["c.csv"]
    (kept,) = (config.index_folder(vault.root) / "documents").iterdir()
    assert "quince" in kept.read_text()


def test_exports_and_mail_go_to_no_model_unasked(indexed, endpoint):
    files = {"Logins.csv": "awning,hunter2", "Offer.eml": mail(), "Guide.pdf": pdf("An awning")}
    _, index = indexed(files, vectors=True)
    assert len(found(index, "awning")) == 3
    assert [hit.path for hit in hits(index, "awning", unasked=True)] == ["Guide.pdf"]
    sent = " ".join(endpoint.texts)
    assert "An awning" in sent and "hunter2" not in sent and "£300" not in sent
