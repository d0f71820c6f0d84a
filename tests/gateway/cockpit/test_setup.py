"""The set-up routes, on a vault where `init` has never run."""

import asyncio
import json
import tomllib

import pytest
from filelock import FileLock

from tests.gateway.cockpit.conftest import Api
from tests.gateway.http.conftest import KEY, Door
from tests.gateway.platforms.telegram.bot_api import OWNER, TOKEN, BotApi
from tests.polling import until
from tests.providers import pages
from vaultos.config import Config
from vaultos.gateway.cockpit.setup import SetupRoutes
from vaultos.gateway.platforms.telegram import bot_settings, connect
from vaultos.profiles.profile import load_profile
from vaultos.testing.model_server import ModelServer, Reply
from vaultos.vault.journal import Journal

pytestmark = pytest.mark.anyio

SECRET = "lab-Zq81xT0p'4\\Wm#${HOME}\"9vK2"
WEATHER = Reply(calls=[("get_weather", {"city": "Oslo"})])


@pytest.fixture
def vault(make_vault):
    return make_vault({"Tea.md": "Oolong steeps for three minutes.\n"})


@pytest.fixture
def model(config):
    """A server that config.toml does not know yet."""
    with ModelServer() as server:
        server.pages = pages.listing("m")
        yield server


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN", raising=False)
    monkeypatch.setattr(connect, "POLL_SECONDS", 0.02)
    with BotApi() as bot:
        monkeypatch.setattr(bot_settings, "BASE_URL", bot.url)
        yield bot


async def all_that_is_shown(api):
    return json.dumps([await api.get(route) for route in ("setup", "setup/models", "history")])


async def test_a_key_is_stored_only_once_it_works_and_is_never_shown(api, vault, config, model):
    config.path.write_text(
        own := "# Mine\n" + model.config(name="openai") + 'key_env = "LAB_KEY"\n'
    )
    model.script(Reply(status=401, body={"error": {"message": f"{SECRET} is wrong"}}))
    failed = await api.post("setup/model", model="openai/m", key=SECRET)
    assert not failed["is_saved"] and "Zq81" not in json.dumps(failed)
    assert not config.env_path.exists() and list(vault.files()) == ["Tea.md"]

    model.script(WEATHER, "Three minutes.")
    saved = await api.post("setup/model", model="openai/m", key=f" {SECRET}\n")
    assert saved["findings"][-1]["message"] == "openai/m made a tool call."
    assert (Config().secret("LAB_KEY"), config.path.read_text()) == (SECRET, own)
    assert (await (await api.chat()).ask("How long?"))[-1]["kind"] != "error"
    assert [request.key for request in model.requests] == [SECRET] * 3
    (offered,) = [p for p in (await api.get("setup/models"))["providers"] if p["has_key"]]
    assert offered["name"] == "openai"
    notes = "".join(file.read_text() for file in vault.root.rglob("*.md"))
    assert "Zq81" not in await all_that_is_shown(api) + notes + json.dumps(saved)


async def test_a_check_counts_in_the_days_spend(api, model):
    model.script(WEATHER)
    await api.post("setup/model", address=f"{model.url}/v1")
    (used,) = (await api.get("spend"))["today"]
    assert used["model"] == "server/m" and used["input_tokens"]


async def test_a_stored_key_does_not_follow_to_another_address(api, config, model):
    model.respond = lambda request: WEATHER
    first = await api.post("setup/model", address=f"{model.url}/v1/", key=SECRET)
    assert first["model"] == "server/m"
    await api.post("setup/model", address=f"{model.url}/v1", model="n")
    with ModelServer() as other:
        other.respond = model.respond
        second = await api.post("setup/model", address=f"{other.url}/v1", model="m")
        assert (second["model"], second["is_saved"]) == ("server2/m", True)
        assert SECRET not in [request.key for request in other.requests]
        await api.post("setup/model", address=f"{other.url}/v1", model="m", key="another-9vK2x7Qp")
    assert {request.key for request in model.requests} == {SECRET}
    tables = tomllib.loads(config.path.read_text())["providers"].values()
    assert [Config().secret(each["key_env"]) for each in tables] == [SECRET, "another-9vK2x7Qp"]


async def test_typed_text_stays_text_or_is_refused(api, vault, config, model, monkeypatch):
    address, odd = f'{model.url}/"v1\\', "a: [b] #c {{d}} 'e'"
    await api.post("setup/model", address=address, model=odd, check=False)
    assert load_profile(vault, Config()).model == f"server/{odd}" and not model.requests
    assert tomllib.loads(config.path.read_text()) == {
        "providers": {"server": {"base_url": address}}
    }
    monkeypatch.setenv("GROQ_API_KEY", "of-the-shell-7Qp9vK2x")
    before = config.path.read_text()
    for values, words in (
        ({"model": "server/a\nread: []"}, "one line"),
        ({"model": "server/m", "key": "a\nOTHER=b"}, "no key has"),
        ({"model": f"server/{SECRET}", "key": SECRET}, "in the place of the model"),
        ({"model": "sk-ant-api03-Zq81xT0p4Wm9vK2Zq81xT0p4Wm9vK2"}, "in the place of the model"),
        ({"model": "m", "address": "https://me:Zq81@example.org/v1"}, "no password"),
        ({"model": "antropic/m"}, "Did you mean"),
        ({"model": "anthropic/m"}, "needs a key"),
        ({"model": "groq/m", "key": SECRET}, "set in the environment"),
    ):
        told = await api.post("setup/model", 400, check=False, **values)
        assert words in told and "Zq81" not in told
    assert config.path.read_text() == before and not config.env_path.exists()


async def test_a_profiles_own_model_key_and_ceiling_are_kept_to(api, vault, config, model):
    await api.post("setup/init")
    (vault.root / "Agent/Profiles/ceo/SOUL.md").write_text("---\nmodel: lab/old\n---\nYou lead.\n")
    ceiling = '[profiles.ceo]\nproviders = ["lab"]\nlab_key_env = "CEO_KEY"\n'
    config.path.write_text(model.config() + ceiling)
    assert "CEO_KEY" in (await api.get("setup", profile="ceo"))["problem"]
    assert "may not use" in await api.post("setup/model", 400, profile="ceo", model="ollama/m")
    model.script(WEATHER)
    await api.post("setup/model", profile="ceo", model="lab/m", key=SECRET)
    assert [load_profile(vault, Config(), name).model for name in ("ceo", None)] == ["lab/m", ""]
    assert Config().secret("CEO_KEY") == model.requests[0].key == SECRET


async def test_the_page_keeps_its_profile_while_init_is_half_way(api, vault, config, monkeypatch):
    def write(profile):
        (folder := vault.root / "Agent/Profiles" / profile).mkdir(parents=True)
        (folder / "SOUL.md").write_text("You help.\n")

    waits, wait = [], Journal.wait_for_writer
    monkeypatch.setattr(Journal, "wait_for_writer", lambda self: waits.append(1) or wait(self))
    with FileLock(Journal(vault, config).file.with_suffix(".lock")):
        write("ceo")
        asking = asyncio.create_task(api.get("overview", profile="personal"))
        await until(lambda: waits or asking.done())
        write("personal")
    assert (await asking)["profile"] == "personal"


async def test_telegram_is_paired_though_the_page_has_gone(api, config, bot):
    assert "refuses" in await api.post("setup/telegram", 500, token="7001:AAE-wrong")
    bot.webhook = "https://hooks.example.org/x"
    assert "hooks.example.org" in (await api.post("setup/telegram", token=TOKEN))["webhook"]
    given_up = await api.post("setup/telegram", token=TOKEN, delete_webhook=True)
    await api.post("setup/telegram/cancel")
    assert not (await api.get("setup"))["pairing"] and not config.env_path.exists()
    pairing = await api.post("setup/telegram", token=TOKEN, mode="chat")
    bot.say(f"/start {given_up['code']}", 222)
    bot.say(f"/start {pairing['code']}")

    async def connected():
        return (await api.get("setup"))["pairing"].get("connected")

    assert (await until(connected))["owner"] == str(OWNER)
    (shown,) = (await api.get("setup"))["bots"]
    assert (shown["bot"], shown["mode"], shown["has_token"]) == ("Vault_bot", "chat", True)
    assert "AAE-" not in await all_that_is_shown(api) and len(bot.texts()) == 1


async def test_no_key_of_a_gateway_can_set_anything_up(vault, config, model, bot, monkeypatch):
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    config.path.touch()
    door = Door(vault)
    await door.start("cockpit = true")
    try:
        api, before = Api(door.http, "/cockpit"), config.path.read_text()
        assert list(await api.get("setup")) == ["elsewhere", "model", "problem"]
        values = {"address": model.url, "model": "m", "token": TOKEN, "is_local": True}
        for method, route in map(str.split, SetupRoutes(True).table().keys() - {"GET setup"}):
            call = api.get if method == "GET" else api.post
            assert "`vaultos open`" in await call(route, 403, **values)
    finally:
        await door.stop()
    assert config.path.read_text() == before and list(vault.files()) == ["Tea.md"]
    assert not (model.asked or model.requests or bot.calls)
