"""Small disks that really fill up, turn read-only and leave. test_disks.py runs this file inside a
private mount namespace, where its mounts are seen by nobody else and end with it."""

import gc
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.polling import eventually
from tests.vault.test_disks import COMMANDS
from vaultos.cli.app import run
from vaultos.testing.model_server import Reply

PAGE = 4096
HOME = "Agent/Profiles/personal"
NOTES = {
    "Agent/Settings.md": "---\ntimezone: UTC\n---\n",
    f"{HOME}/SOUL.md": "---\nlisten: [Asks]\n---\nYou help.\n",
    f"{HOME}/Memory/Tea.md": "The person drinks oolong tea.\n",
    f"{HOME}/Jobs/Brew.md": "---\nschedule: 2099-01-01\n---\nBrew.\n",
    "Asks/Now.md": "- [ ] @personal Which tea?\n",
    "Tea.md": "Oolong\n",
    "List.md": "Milk\n",
    # Each grows by a page when Tea gets a longer name.
    **{f"Links/{n}.md": "[[Tea]] ".ljust(PAGE - 2, "x") + "\n" for n in range(4)},
}


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def small_disk(folder, size="16m"):
    folder.mkdir(exist_ok=True)
    mount("-t", "tmpfs", "-o", f"size={size}", "none", folder)


@contextmanager
def full(folder, room=0):
    """With `room` pages left."""
    with suppress(OSError), open(ballast := folder / ".ballast", "wb", buffering=0) as stream:
        while stream.write(bytes(2**20)):
            pass
    os.truncate(ballast, ballast.stat().st_size - room * PAGE)
    yield
    ballast.unlink()


@contextmanager
def unmounted(root):
    (aside := root.with_name("aside")).mkdir(exist_ok=True)
    mount("--bind", root, aside)
    subprocess.run(["umount", "--lazy", root], check=True)
    yield aside
    assert not os.listdir(root)
    mount("--move", aside, root)


def notes(vault):
    return {vault.path_of(file): file.read_text() for file in vault.root.rglob("*.md")}


@pytest.fixture
def vault(tmp_path, make_vault, by_keyword):
    small_disk(tmp_path / "vault", "1m")
    return make_vault(NOTES)


@pytest.fixture
def attempt(vault, capsys):
    """A command that may fail, but only by naming the cause."""

    def call(*arguments, causes=("no space left", "disk is full")):
        gc.collect()  # closes the databases, which a new process would have to open
        code, errors = run([*arguments, "--vault", str(vault.root)]), capsys.readouterr().err
        assert "bug" not in errors and "damaged" not in errors, (arguments, errors)
        assert not code or any(cause in errors.lower() for cause in causes), (arguments, errors)
        return code, errors

    return call


@pytest.mark.parametrize("disk", ["vault", "home"])
def test_a_move_on_a_disk_with_little_room(vault, tmp_path, command, attempt, disk):
    if disk == "home":
        small_disk(tmp_path / "home", "1m")
    name, before, codes = "Tea from the hills", notes(vault), set()
    command(vault, "note", "move", "Tea", name)
    after = notes(vault)
    command(vault, "undo")
    for room in range(16):
        with full(tmp_path / disk, room):
            code, errors = attempt("note", "move", "Tea", name)
            attempt("note", "read", "List")
        command(vault, "note", "read", "List")
        codes.add(code)
        assert notes(vault) == (before if code and "unfinished" not in errors else after), room
        if notes(vault) == after:
            command(vault, "undo")
    assert codes == {0, 1}


@pytest.mark.parametrize("disk", ["vault", "home"])
@pytest.mark.parametrize("room", [0, 1, 3, 9, 20])
def test_every_command_on_a_full_disk(vault, tmp_path, request, command, attempt, disk, room):
    if disk == "home":
        small_disk(tmp_path / "home", "4m")
    request.getfixturevalue("model").respond = lambda request: "Hello."
    command(vault, "index", "--keyword-only")
    command(vault, "note", "append", "List", "Plums")
    (vault.root / "Links/0.md").write_text("Quince\n")
    index = sorted(tmp_path.glob("home/cache/vaults/*/keywords-*"))
    with full(tmp_path / disk, room):
        for arguments in [*COMMANDS, ("status",), ("history",), ("job", "run", "Brew")]:
            attempt(*arguments)
    found = command(vault, "search", "quince", "--mode", "keyword", "--json").stdout
    assert [hit["path"] for hit in json.loads(found)] == ["Links/0.md"]
    assert sorted(tmp_path.glob("home/cache/vaults/*/keywords-*")) == index
    command(vault, "ask", "Hello")
    assert notes(vault)["List.md"] in ("Milk\n", "Milk\n\nPlums\n")


def test_a_read_only_vault_is_read_and_not_written(vault, model, command, attempt):
    command(vault, "note", "append", "List", "Plums")
    before = notes(vault)
    mount("-o", "remount,ro", vault.root)
    codes = {each[:2]: attempt(*each, causes=["read-only"])[0] for each in COMMANDS}
    refused = [name[0] for name, code in codes.items() if code]
    assert refused == ["capture", "note", "undo", "ask"]
    mount("-o", "remount,rw", vault.root)
    command(vault, "history")
    assert notes(vault) == before
    command(vault, "undo")
    assert notes(vault) == NOTES


def test_a_read_only_folder_refuses_all_of_a_move(vault, command, attempt):
    mount("--bind", "-o", "ro", vault.root / "Links", vault.root / "Links")
    for arguments in [("move", "Tea", "Chai"), ("new", "Links/New", "Text"), ("delete", "Links/0")]:
        assert attempt("note", *arguments, causes=["read-only"])[0]
        assert notes(vault) == NOTES
    command(vault, "note", "append", "List", "Plums")


def test_a_read_only_device_folder_refuses_before_any_write(vault, config, command, attempt):
    command(vault, "note", "append", "List", "Plums")
    command(vault, "index", "--keyword-only")
    before = notes(vault)
    mount("--bind", "-o", "ro", config.home, config.home)
    for arguments in COMMANDS[:7]:
        attempt(*arguments, causes=["read-only", "readonly"])
    assert notes(vault) == before


def test_serve_and_the_index_service_outlast_an_unmount(vault, model, config, cli, monkeypatch):
    def state():
        status = json.loads(cli(vault, "status", "--json").stdout)
        return status["index"]["notes"], status["jobs"], status["serve"]["pid"]

    def has_logged(text):
        return any(text in log.read_text() for log in config.home.glob("data/vaults/*/serve.log"))

    monkeypatch.delenv("VAULTOS_NO_SERVICE")
    model.respond = lambda request: Reply("Oolong, I think.")
    serve = subprocess.Popen([sys.executable, "-m", "vaultos", "serve", "--vault", vault.root])
    try:
        eventually(lambda: has_logged("Serving"))
        cli(vault, "index", "--keyword-only")
        before = state()
        with unmounted(vault.root) as drive:
            (drive / "Asks/Now.md").write_text("- [x] @personal Which tea?\n")
            eventually(lambda: has_logged("not there"))
            for arguments in [("search", "oolong"), ("capture", "Milk"), ("init",)]:
                assert "mounted" in cli(vault, *arguments, code=1).stderr
        assert state()[1:] == before[1:] and state()[0] >= before[0]
        eventually(lambda: "Oolong, I think." in (vault.root / "Asks/Now.md").read_text())
        assert "drinks oolong" in model.requests[0].raw
        assert "Asks/Now.md" in cli(vault, "search", "think", "--mode", "keyword").stdout
        with unmounted(vault.root):
            assert "Stopped serve" in cli(vault, "stop").stdout
    finally:
        serve.kill()
        serve.wait()
        cli(vault, "stop")


def test_a_stray_file_does_not_make_the_mount_point_a_vault(vault, capsys):
    assert run(["capture", "Milk", "--vault", str(vault.root)]) == 0
    with unmounted(vault.root):
        (stray := vault.root / "Stray.md").write_text("Saved by another program.\n")
        assert run(["capture", "Eggs", "--vault", str(vault.root)]) == 1
        assert "mounted" in capsys.readouterr().err
        stray.unlink()
    assert run(["undo", "--vault", str(vault.root)]) == 0


@pytest.mark.parametrize("inside", ["", "Notes"])
def test_a_copy_does_not_take_the_place_of_an_unmounted_vault(tmp_path, capsys, inside):
    def changes(root):
        capsys.readouterr()
        assert run(["history", "--json", "--vault", str(root)]) == 0
        return len(json.loads(capsys.readouterr().out))

    small_disk(drive := tmp_path / "drive")
    (root := drive / inside).mkdir(exist_ok=True)
    assert run(["note", "new", "Tea", "Oolong", "--vault", str(root)]) == 0
    twin = shutil.copytree(root, tmp_path / "Copy")
    (hidden := tmp_path / ".hidden").mkdir()
    mount("--move", drive, hidden)
    assert changes(twin) == changes(twin) == 0
    (elsewhere := tmp_path / "drive 1").mkdir()
    mount("--move", hidden, elsewhere)
    assert (changes(elsewhere / inside), changes(twin)) == (1, 0)
