"""The gateway that docs/reference/plugins.md shows works as it stands."""

import re
from pathlib import Path

import pytest

from tests.gateway.contract import NOTES
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.serve.supervisor import serving

PAGE = Path(__file__).parents[2] / "docs/reference/plugins.md"


@pytest.mark.anyio
async def test_the_documented_gateway_chats(tmp_path, make_vault, config, model):
    section = PAGE.read_text("utf-8").split("\n## A gateway\n")[1].split("\n## ")[0]
    code, table = re.findall(r"```(?:python|toml)\n(.*?)```", section, re.DOTALL)
    (config.folder / "plugins/folders").mkdir(parents=True)
    (config.folder / "plugins/folders/__init__.py").write_text(code)
    desk = tmp_path / "desk"
    (desk / "in").mkdir(parents=True)
    (desk / "in/1.txt").write_text("Hello")
    table = table.replace("/home/me/agent", desk.as_posix())
    config.path.write_text(f'{config.path.read_text()}\n[plugins]\nenabled = ["folders"]\n{table}')
    model.script("Good morning.")
    async with serving(make_vault(NOTES), Config(), with_tasks=False):
        await until(lambda: [file.read_text() for file in desk.glob("*.md")] == ["Good morning."])
