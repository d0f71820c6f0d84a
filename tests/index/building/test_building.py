"""A large batch is parsed in a second process, which must change nothing but the time."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.index.helpers import hits, pdf, write
from vaultos.errors import VaultosError
from vaultos.index import text
from vaultos.index.build import documents, refresh, worker

FORM = "## Review\nWhat went well today, and what will you do differently tomorrow?\n" * 2
FORM += "Name three things that you are grateful for, however small they may be.\n"
TALK = "Agent/Profiles/personal/Sessions/2027-01/Talk.md"
LEFT_TO_THE_CALLER = [TALK, "Broken.canvas", "Latin.md"]
NOTES = {
    ".config/app.json": "{}",
    ".config/daily-notes.json": '{"format": "DD-MM-YYYY", "template": "Form"}',
    "Form.md": FORM,
    "Days/03-04-2027.md": f"Pruned the quince.\n\n{FORM}",
    "Board.canvas": '{"nodes": [{"id": "1", "type": "text", "text": "Quince and [[Tea 1]]"}]}',
    "Broken.canvas": "{",
    "Empty.md": "",
    "Häuser.md": "Die Häuser stehen seit vielen Jahren an der alten Straße.",
    "हिन्दी.md": "मुझे हरी चाय पसंद है।",
    TALK: "---\nformat: 1\n---\n## You\n\nQuince?\n",
    **{
        f"茶/Tea {n}.md": f"---\ntags: [tea/{n % 3}]\naliases:\n  - 乌龙{n}\n---\n"
        f"# Pot {n}\n\n我喜欢乌龙茶。 See [[Tea {n + 1}|the next]].\n\n- [ ] brew{' tea' * n}\n"
        for n in range(40)
    },
}
QUERIES = ("quince", "乌龙茶", "tea", "Haus Straße", "चाय", '"the next"', "tag:tea/1", "grateful")


@pytest.fixture
def vault(make_vault):
    made = make_vault(NOTES)
    (made.root / "Latin.md").write_bytes(b"caf\xe9")
    (made.root / "Paper.pdf").write_bytes(pdf("Quince jelly"))
    for file in made.root.rglob("*"):
        os.utime(file, (1e9, 1e9))
    return made


@pytest.fixture
def workers(monkeypatch):
    """Any batch gets a worker. These are the processes that were started."""
    started, start = [], worker._start

    def recorded(*arguments):
        started.append(start(*arguments))
        return started[-1]

    monkeypatch.setattr(worker, "_start", recorded)
    monkeypatch.setattr(worker, "_MIN_NOTES", 1)
    monkeypatch.setattr(worker, "_HEAD_START", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(refresh, "_BATCH", 20)
    yield started
    assert all(process.returncode is not None for process in started)


@pytest.fixture
def parsed_here(monkeypatch):
    paths, parse = [], documents.parse

    def recorded(path, *more):
        paths.append(path)
        return parse(path, *more)

    monkeypatch.setattr(documents, "parse", recorded)
    return paths


@pytest.fixture
def build(vault, open_index, tmp_path_factory):
    """Makes a first index, and gives all that it holds."""

    def run(progress=None):
        home = tmp_path_factory.mktemp("home")
        index = open_index(vault, home)
        index.refresh(progress=progress)
        with closing(sqlite3.connect(next(home.rglob("catalog.sqlite")))) as catalog:
            tables = ("files", "passages", "facts", "skipped")
            rows = [catalog.execute(f"SELECT * FROM {table}").fetchall() for table in tables]
        terms = [
            table.searcher.terms_with_prefix(field, "")
            for table in index._store.keywords.tables
            for field in table._fields
        ]
        found = [sorted((h.path, h.score) for h in hits(index, q, limit=99)) for q in QUERIES]
        assert all(found)
        return rows, terms, found

    return run


@pytest.fixture
def expected(build, workers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker, "_MIN_NOTES", 10_000)
        contents = build()
    assert not workers
    return contents


def test_the_worker_builds_the_same_index(expected, build, parsed_here):
    assert build() == expected
    assert sorted(parsed_here) == LEFT_TO_THE_CALLER


def test_the_first_notes_are_parsed_while_it_starts(expected, build, parsed_here, monkeypatch):
    monkeypatch.setattr(worker, "_HEAD_START", 10)
    assert build() == expected
    assert 10 < len(parsed_here) <= 10 + len(LEFT_TO_THE_CALLER)


def test_python_files_cannot_stand_in_for_its_modules(
    expected, vault, build, parsed_here, monkeypatch
):
    for name in ("pickle.py", "vaultos/__init__.py", "sitecustomize.py"):
        write(vault, name, "import os; os._exit(1)")
    monkeypatch.chdir(vault.root)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", os.environ.get("PYTHONPATH", "")]))
    assert build() == expected
    assert sorted(parsed_here) == LEFT_TO_THE_CALLER


@pytest.mark.parametrize(
    "fault",
    [
        "os._exit(1)",
        "print('Welcome!', flush=True)",
        "import vaultos.index.build.store as store; store.FORMAT = 'newer'",
        # It is cut off in the middle of an answer.
        "dumps = pickle.dumps; pickle.dumps = lambda answers: dumps(answers)[:-50]",
    ],
)
def test_a_worker_that_fails_loses_nothing(
    expected, build, parsed_here, fault, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, pickle, sys\nif sys.orig_argv[-1].endswith('worker'): {fault}\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    assert build() == expected
    assert len(parsed_here) > 40


def test_a_worker_that_cannot_start_loses_nothing(expected, build, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    assert build() == expected


@pytest.fixture
def long_vault(vault):
    """More than a pipe holds, so that the worker is still there when the first notes are stored."""
    for n in range(60):
        write(vault, f"Long {n}.md", f"Line {n} tells of the orchard.\n" * 1000)
    return vault


def test_a_worker_killed_halfway_loses_nothing(long_vault, workers, open_index, parsed_here):
    index = open_index(long_vault)
    index.refresh(progress=lambda *_: workers[0].kill())
    assert len(LEFT_TO_THE_CALLER) < len(parsed_here) < 100
    assert len(hits(index, "orchard OR 乌龙茶", limit=200)) == 100


def test_an_interruption_ends_the_worker(long_vault, workers, open_index):
    def interrupt(*_):
        raise VaultosError("Stopped.")

    with pytest.raises(VaultosError, match="Stopped"):
        open_index(long_vault).refresh(progress=interrupt)
    assert workers[0].returncode is not None


def test_the_worker_ends_with_its_parent(long_vault):
    # The worker is given the parent's stderr, which stays open for as long as either lives.
    script = """
import os, subprocess, sys
from vaultos.index.build import worker
from vaultos.vault.vault import Vault
subprocess.DEVNULL = None
process = worker._start(Vault(sys.argv[1]), "", [f"Long {n}.md" for n in range(60)])
os._exit(0 if process.stdout.read(1) else 1)
"""
    command = [sys.executable, "-c", script, str(long_vault.root)]
    subprocess.run(command, capture_output=True, check=True, timeout=120)


def test_notes_that_are_indexed_already_start_no_worker(vault, workers, open_index):
    index = open_index(vault)
    index.refresh()
    for name in ("Broken.canvas", "Latin.md"):
        (vault.root / name).unlink()
    for file in vault.root.rglob("*.md"):
        os.utime(file, (2e9, 2e9))
    assert index.refresh() == 0 and len(workers) == 1


@pytest.mark.parametrize("code", ["[[Quince]]\n```", "[x] quince\n```", '{"a": 1}\n\nQuince'])
def test_a_commented_code_block_that_is_no_plugins_state_is_kept(code):
    [passage] = documents.parse("Note.md", f"%%\n```\n{code}\n%%\n".encode()).passages
    assert "quince" in passage.text.lower()


@given(st.text("乌龙茶𠀀のカ한น้ำ a\n。"))
def test_runs_spaced_together_are_as_each_would_be_alone(folded):
    alone = text.UNSPACED_RUN.sub(lambda run: text._characters_and_pairs(run[0]), folded)
    assert text.with_runs_spaced(folded) == alone
