"""The real tools on a real vault, index and journal, without a model."""

import asyncio
import json
from dataclasses import replace

import pytest

from vaultos.agent.messages import ToolCall
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.profiles.profile import load_profile
from vaultos.tools.approval.proposals import Proposals
from vaultos.tools.registry import all_toolsets
from vaultos.tools.tool import ToolContext
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.journal import Turn

HOME = "Agent/Profiles/personal"
SOUL = f"{HOME}/SOUL.md"
ESSAY = "".join(f"Line {n} tells of crop{n} in bed{n} by wall{n}.\n" for n in range(10))


def soul(*properties):
    return "---\n" + "".join(f"{line}\n" for line in properties) + "---\nYou help.\n"


def pdf(*pages):
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for n, text in enumerate(pages):
        stream = f"BT /F 12 Tf 20 700 Td ({text}) Tj ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{font}/Contents {4 + 2 * n} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


class Person:
    def __init__(self, says=True, meanwhile=lambda: None):
        self.says, self.meanwhile, self.asked = says, meanwhile, []

    async def approve(self, request):
        self.asked.append(request)
        self.meanwhile()
        return self.says


class Desk:
    def __init__(self, vault, **context):
        self.vault, config = vault, Config()
        profile = load_profile(vault, config)
        index = open_index(vault, config)
        turn = Turn("test", "turn", profile.name)
        self.context = ToolContext(vault.scoped(profile.scope), config, profile, index, turn)
        self.change(**context)
        self.config, self.proposals = config, Proposals(vault, config)

    def change(self, **context):
        self.context = replace(self.context, **context)

    def next_turn(self):
        self.change(turn=Turn("test", "turn", self.context.profile.name))

    async def run(self, name, /, call_id="", **arguments):
        toolbox = Toolbox(all_toolsets(self.config), self.context)
        return await toolbox.run(ToolCall(call_id, name, json.dumps(arguments)))

    def call(self, name, /, **arguments):
        return asyncio.run(self.run(name, **arguments)).result

    def ok(self, name, /, **arguments):
        result = self.call(name, **arguments)
        assert not result.is_error, result.text
        return result.text

    def refused(self, name, /, **arguments):
        before = self.files()
        result = self.call(name, **arguments)
        assert result.is_error, result.text
        assert self.files() == before
        return result.text

    def text(self, path):
        return (self.vault.root / path).read_bytes().decode()

    def type(self, path, text):
        """What the person does in their editor."""
        (self.vault.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.vault.root / path).write_bytes(text.encode())

    def files(self):
        """Every file but the proposals."""
        found = (path for path in self.vault.scan().files if "/Proposals/" not in path)
        return {path: self.vault.locate(path).read_bytes() for path in found}


@pytest.fixture
def desk(make_vault, config):
    """desk(files, **context). The profile is `personal`, and `approval: never` is allowed."""
    config.path.write_text('[profiles.personal]\napproval = "never"\n')
    opened = []

    def make(files, agent=True, **context):
        opened.append(Desk(make_vault({SOUL: soul(), **files} if agent else files), **context))
        return opened[-1]

    yield make
    for each in opened:
        each.context.index.close()
