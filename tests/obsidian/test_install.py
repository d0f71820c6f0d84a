"""`vaultos obsidian install`, and what the server allows Obsidian's origins."""

import json
import sys

import pytest

from tests.gateway.cockpit.test_gateway import door  # noqa: F401
from tests.obsidian.conftest import PLUGIN
from vaultos import __version__
from vaultos.cli.app import run
from vaultos.cli.obsidian import FILES
from vaultos.gateway.cockpit import page
from vaultos.gateway.http.guard import OBSIDIAN_ORIGINS


def contents(root):
    files = (file for file in root.rglob("*") if file.is_file())
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("folder", [".obsidian", ".config-laptop"])
def test_it_writes_three_files_and_an_upgrade_keeps_the_rest(make_vault, config, capsys, folder):
    vault = make_vault({f"{folder}/app.json": "{}", f"{folder}/community-plugins.json": "[]"})
    own, before = f"{folder}/plugins/vaultos", contents(vault.root)
    expected = before | {f"{own}/{name}": (PLUGIN / name).read_bytes() for name in FILES}
    install = ["obsidian", "install", "--vault", str(vault.root)]
    assert run(install) == 0
    assert "Community plugins" in capsys.readouterr().out
    assert contents(vault.root) == expected
    assert json.loads((config.folder / "obsidian.json").read_text())["command"][0] == sys.executable

    (vault.root / own / "main.js").write_text("old")
    (vault.root / own / "data.json").write_text("{}")
    assert run([*install, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["upgraded"]
    assert contents(vault.root) == expected | {f"{own}/data.json": b"{}"}


def test_the_manifest_has_the_packages_version():
    manifest = json.loads((PLUGIN / "manifest.json").read_text())
    assert manifest["version"] == __version__, "Run `make plugin`."


def test_the_page_and_the_server_name_the_same_origins():
    assert json.dumps(OBSIDIAN_ORIGINS) in (page._FOLDER / "host.js").read_text()
    assert f"frame-ancestors {' '.join(OBSIDIAN_ORIGINS)};" in page.POLICY


@pytest.mark.anyio
async def test_obsidians_origins_may_call_a_cockpit_but_only_with_a_key(api, door):  # noqa: F811
    async def status(http, route, origin, **more):
        return (await http.get(route, headers={"origin": origin, **more})).status_code

    await door.start("cockpit = true")
    for http, route in ((api.http, "/api/overview"), (door.http, "/cockpit/api/overview")):
        for origin in OBSIDIAN_ORIGINS:
            assert await status(http, route, origin) == 200
            assert await status(http, route, origin, authorization="") == 401
        for origin in ("http://localhost:3000", "https://localhost", "app://other", "null"):
            assert await status(http, route, origin) == 403
    await door.stop()
    await door.start()
    assert await status(door.http, "/v1/models", OBSIDIAN_ORIGINS[0]) == 403
