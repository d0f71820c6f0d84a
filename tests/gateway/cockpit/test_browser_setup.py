"""The set-up view in a browser, on a vault where `init` has never run."""

import json
from contextlib import closing

import pytest

from tests.gateway.cockpit.browser import SCREENS, expect
from tests.gateway.http.conftest import KEY, Door
from tests.gateway.platforms.telegram.bot_api import STRANGER, TOKEN, BotApi
from tests.polling import eventually
from tests.providers import pages
from vaultos.config import Config
from vaultos.config.edit import add_secret
from vaultos.runtime.store import State, Store
from vaultos.testing.model_server import ModelServer, Reply

pytestmark = pytest.mark.full

SECRET = "lab-Zq81xT0p4Wm9vK2"
WEATHER = Reply(calls=[("get_weather", {"city": "Oslo"})])
KEPT = """() => JSON.stringify([localStorage, sessionStorage, location.href,
  document.body.innerHTML, [...document.querySelectorAll("input")].map((each) => each.value)])"""


@pytest.fixture
def vault(make_vault):
    return make_vault({"Tea.md": "Oolong steeps for three minutes.\n"})


@pytest.fixture
def model(config):
    """A hosted provider, whose key is not stored and which is not chosen."""
    with ModelServer() as server:
        server.pages = pages.listing("m")
        config.path.write_text(server.config(name="lab") + 'key_env = "LAB_KEY"\n')
        yield server


def choose(cockpit, label, value):
    field = cockpit.page.get_by_role("combobox", name=label, exact=True)
    expect(field.locator(f"option[value='{value}']")).to_be_attached()
    if cockpit.screen.means == "keyboard":
        cockpit.focus(field)
    field.select_option(value)


def set_up_link(page):
    return page.get_by_role("link", name="Choose a model")


def follow(cockpit, name):
    cockpit.activate(cockpit.page.get_by_role("link", name=name).last)


def test_a_model_is_chosen_on_the_page_and_chat_goes_on(cockpit, screen, model, config):
    page = cockpit.start(screen)
    cockpit.shows("No model is set")
    page.evaluate("window.isFirstLoad = true")
    cockpit.activate(set_up_link(page))

    choose(cockpit, "Provider", "lab")
    cockpit.shows("costs money")
    cockpit.type("Model", "m")
    cockpit.type("API key", "lab-wrong-7Qp9vK2x")
    model.script(Reply(fault="bad_key"), WEATHER, "Three minutes, hot.", "Still three.")
    cockpit.press("Check and use")
    cockpit.shows("did not accept the credentials")
    expect(page.get_by_label("Model", exact=True)).to_have_value("m")
    assert not config.env_path.exists()
    cockpit.type("API key", SECRET)
    cockpit.press("Check and use")
    cockpit.shows("lab/m made a tool call")
    expect(page.get_by_text("A key is stored")).to_be_attached()
    assert SECRET not in page.evaluate(KEPT) + json.dumps(cockpit.requests)

    follow(cockpit, "Go to chat")
    cockpit.send("How long does oolong steep?")
    cockpit.shows("Three minutes, hot.")
    expect(page.get_by_text("No model is set")).to_have_count(0)
    assert model.requests[-1].key == SECRET

    with ModelServer() as ollama:  # it is started later, and the open conversation changes to it
        ollama.pages = pages.ollama(ids=["qwen3:latest"])
        ollama.script(WEATHER, "Qwen says three.")
        config.path.write_text(config.path.read_text() + ollama.config(name="ollama"))
        cockpit.go("Set-up")
        cockpit.activate(page.locator("summary", has_text="Change the model"))
        choose(cockpit, "Provider", "ollama/qwen3:latest")
        cockpit.shows("It is free")
        cockpit.press("Check and use")
        follow(cockpit, "Go to chat")
        cockpit.send("And green tea?")
        cockpit.shows("Qwen says three.")
        assert "Three minutes, hot." in ollama.requests[-1].raw
    assert page.evaluate("window.isFirstLoad")


def test_an_open_page_follows_init_in_a_terminal(cockpit, screen, model, config, cli):
    page = cockpit.start(screen)
    cockpit.send("What about oolong?")
    cockpit.shows("These passages match best")
    expect(set_up_link(page)).to_be_visible()
    add_secret(config, "LAB_KEY", SECRET)  # as `init` does with the key that it asks for
    cli(cockpit.vault, "init", "--model", "lab/m")
    expect(set_up_link(page)).to_have_count(0)
    model.script("Three minutes, hot.")
    cockpit.send("For how long?")
    cockpit.shows("Three minutes, hot.")
    cockpit.shows("These passages match best")
    assert model.requests[-1].key == SECRET
    cockpit.menu()
    expect(page.get_by_label("Conversations", exact=True).locator("[data-path]")).to_have_count(1)
    assert len(list(cockpit.vault.root.glob("Agent/Profiles/personal/Sessions/*/*.md"))) == 1


def test_telegram_is_connected_on_the_page(cockpit, screen, config, monkeypatch):
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN", raising=False)
    with BotApi() as bot:
        config.path.write_text(f'[gateways.phone]\nkind = "telegram"\nbase_url = "{bot.url}"\n')
        bot.webhook = "https://hooks.example.org/x"
        page = cockpit.start(screen, view="Set-up")
        cockpit.type("Bot token", "7001:AAE-wrong")
        cockpit.press("Connect")
        cockpit.shows("refuses the bot's token")
        cockpit.type("Bot token", TOKEN)
        choose(cockpit, "Messages", "capture")
        cockpit.press("Connect")
        cockpit.shows("hooks.example.org")
        cockpit.press("Take it from that program")
        cockpit.press("Cancel")
        cockpit.press("Connect")
        cockpit.shows("becomes its owner")
        link = page.get_by_role("link", name="Open @Vault_bot").get_attribute("href")
        bot.say("/start", STRANGER)
        bot.say(f"/start {link.removeprefix('https://t.me/Vault_bot?start=')}")
        cockpit.shows("@Vault_bot saves the messages of Person 111")
        cockpit.shows("has sent you a first message")
        cockpit.shows("vaultos service install")
        assert len(bot.texts()) == 1 and Config().secret("TELEGRAM_BOT_TOKEN") == TOKEN
        assert "AAE-" not in page.evaluate(KEPT) + json.dumps(cockpit.requests)


def test_a_gateways_page_says_where_to_do_it(cockpit, vault, config, monkeypatch):
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    Door(vault).configure("cockpit = true")
    with closing(Store(config, vault.root)) as store:
        cockpit.run("serve")
        cockpit.url = eventually(lambda: State(store, "gateway:api").get("url"))
    cockpit.screen = SCREENS["phone"]
    page = cockpit.browse(f"{cockpit.url}/cockpit/#setup")
    cockpit.type("Key", KEY)
    cockpit.press("Unlock")
    cockpit.shows("on the computer that runs vaultos")
    expect(page.locator("main input")).to_have_count(0)
