import asyncio
from threading import Event

import pytest

from tests.polling import until
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.providers.spend import Spend
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.vault.settings import local_now

pytestmark = pytest.mark.anyio

OTHER = {"home": "shop", "shop": "home"}
PARTS = ("soul", "pinned", "fact", "skill", "note", "said")


def notes_of(name, tools):
    folder = f"Agent/Profiles/{name}"
    return {
        f"{folder}/SOUL.md": (
            f"---\nmodel: lab/{name}-model\nread: [{name}]\ntools: {tools}\n---\nI am {name}soul."
        ),
        f"{folder}/MEMORY.md": f"- The quince is {name}pinned\n",
        f"{folder}/Memory/Quince.md": f"The quince is {name}fact\n",
        f"{folder}/Skills/jam/SKILL.md": f"---\nname: jam\ndescription: {name}skill\n---\nBoil.",
        f"{name}/Quince.md": f"The quince is {name}note\n",
    }


async def test_one_process_serves_two_profiles_at_once_without_a_leak(
    make_vault, model, config, monkeypatch
):
    monkeypatch.delenv("VAULTOS_MODEL")
    tools = {"home": "[read, memory, skills, write]", "shop": "[read, memory, skills]"}
    vault = make_vault(notes_of("home", tools["home"]) | notes_of("shop", tools["shop"]))
    config.env_path.write_text("SHARED=key-for-home\nOWN=key-for-shop\n")
    config.path.write_text(
        model.config(context_window=100_000)
        + 'key_env = "SHARED"\n[profiles.shop]\nlab_key_env = "OWN"\n'
    )
    release = Event()

    def respond(request):
        if request.messages[-1]["role"] == "tool":
            return "Done."
        other = OTHER[request.body["model"].removesuffix("-model")]
        calls = [("read_note", {"path": path}) for path in notes_of(other, "")]
        calls += [(name, {"query": "quince"}) for name in ("search", "search_conversations")]
        return Reply(calls=calls, hold=release)

    model.respond = respond
    index = open_index(vault, Config(), service=False)
    async with (
        Agent(vault.root, profile="home", index=index) as home,
        Agent(vault.root, profile="shop", index=index) as shop,
    ):
        turns = asyncio.gather(
            home.ask("The quince is homesaid"), shop.ask("The quince is shopsaid: key-for-shop")
        )
        await until(lambda: len(model.requests) == 2)
        release.set()
        answers = dict(zip(OTHER, await turns, strict=True))
    index.close()

    for name, other in OTHER.items():
        own = [request for request in model.requests if request.body["model"] == f"{name}-model"]
        sent = "".join(request.raw for request in own)
        assert [part for part in PARTS if name + part in sent] == list(PARTS)
        assert [part for part in PARTS if other + part in sent] == [] and "key-for" not in sent
        assert {request.key for request in own} == {f"key-for-{name}"}
        offered = {tool["function"]["name"] for tool in own[0].body["tools"]}
        assert ("write_note" in offered) == (name == "home")
        assert answers[name].session.startswith(f"Agent/Profiles/{name}/Sessions/")
        spent = Spend(config, vault.root).by_model(local_now(vault).date(), name)
        assert list(spent) == [f"lab/{name}-model"]
