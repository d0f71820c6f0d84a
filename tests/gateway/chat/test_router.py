"""Who is let in, where messages are routed, and how replies are sent."""

import stat
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest

from tests.polling import until
from vaultos.cli.app import run
from vaultos.cli.serve import gateways_section
from vaultos.config import Config
from vaultos.errors import ConfigError, Forbidden, VaultosError
from vaultos.gateway import kinds, people
from vaultos.gateway.adapter import RetryLater, Undeliverable
from vaultos.gateway.capture_request import Confirmation
from vaultos.gateway.chat import inbox
from vaultos.gateway.delivery import Delivery, Target
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.outbox import RecentDeliveries
from vaultos.gateway.serve import housekeeping
from vaultos.runtime.store import Store
from vaultos.vault.settings import read_settings

pytestmark = pytest.mark.anyio


class Notebook:
    """A stand-in for the capture function, which fails on the texts that it is told to."""

    def __init__(self):
        self.texts, self.failing = [], set()

    async def __call__(self, request):
        if request.message.text in self.failing:
            raise VaultosError("The disk is full.")
        self.texts.append(request.message.text)
        return Confirmation(f"Saved {request.message.text}")


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "capture", notebook := Notebook(), raising=False)
    monkeypatch.setattr(kinds, "CAPTURE", f"{__name__}:capture")
    return notebook


def command(bench, *words):
    return run([*words, "--vault", str(bench.vault.root)])


async def test_pairing_lets_in_and_revoking_shuts_out(bench, memory, model, capsys):
    memory.files = {"f": b"data"}
    model.script("Welcome")
    await bench.start()
    await memory.say("guest", "hi", attachments=(Attachment("file", "f.txt", "f"),))
    code = (await bench.hears("pair approve", "guest"))[0][-9:-1]
    assert command(bench, "pair", "list") == 0
    assert f"door  waiting  {code}  guest" in capsys.readouterr().out
    assert command(bench, "pair", "approve", code.lower()) == 0
    assert command(bench, "pair", "approve", code) == 1
    await bench.hears("You are in", "guest")
    await memory.say("guest", "hello")
    await bench.hears("Welcome", "guest")

    assert command(bench, "pair", "revoke", "guest") == 0
    assert command(bench, "pair", "revoke", "owner") == 2
    assert not await memory.adapter.link.receive(Incoming("x", "guest", Chat("guest"), "again"))
    assert len(model.requests) == 1 and not memory.fetched


async def test_codes_are_few_expire_and_stay_out_of_groups(bench, memory, monkeypatch):
    await bench.start()
    receive = memory.adapter.link.receive
    await receive(Incoming("g", "lurker", Chat("group"), "hi", group=True))
    for number in range(40):
        await receive(Incoming(str(number), f"s{number // 2}", Chat(f"s{number // 2}"), "hi"))
    await bench.settled()
    assert sorted(m.chat.id for m in memory.sent) == [f"s{n}" for n in range(people.MAX_CODES)]
    later = time.time() + people.CODE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert command(bench, "pair", "approve", memory.sent[0].text[-9:-1]) == 1


async def test_talk_that_is_not_for_us_is_dropped(bench, memory):
    await bench.start()
    talk = Incoming("1", "owner", Chat("group"), "lunch?", group=True, addressed=False)
    assert not await memory.adapter.link.receive(talk)
    assert not bench.server.services.store.run("SELECT * FROM inbox")


async def test_each_mode_routes_and_edits_follow_their_message(bench, memory, model, notebook):
    bench.configure(mode="capture")
    model.script("An answer")
    await bench.start()
    await bench.say("milk")
    await bench.say("/etc is a folder")
    asked = await memory.say("owner", "/ask why")
    await memory.say("owner", "/ask how", edit_of=asked.id)
    await bench.hears("An edit does not change")
    await bench.hears("An answer")
    bench.configure(mode="chat")
    noted = await memory.say("owner", "/note@bot eggs")
    await memory.say("owner", "six eggs", edit_of=noted.id)
    await bench.hears("Saved six eggs")
    assert notebook.texts == ["milk", "/etc is a folder", "eggs", "six eggs"]
    assert len(model.requests) == 1 and "/ask" not in model.requests[0].raw


async def test_a_failing_capture_is_told_kept_and_holds_up_nothing(bench, memory, notebook):
    bench.configure(mode="capture")
    notebook.failing = {"one"}
    await bench.start()
    first = await memory.say("owner", "one")
    await memory.say("owner", "one, edited", edit_of=first.id)
    await bench.say("two")
    await bench.hears("Saved two")
    await bench.restart()
    notebook.failing = set()
    told = await bench.hears("Saved one, edited")
    assert notebook.texts == ["two", "one", "one, edited"]
    assert sum("Not saved yet: The disk is full." in text for text in told) == 1


async def test_a_plugin_can_skip_or_rewrite(bench, notebook):
    def hook(event):
        return (
            {"action": "skip"}
            if event.text == "spam"
            else {"action": "rewrite", "text": "/note ham"}
        )

    bench.extensions.hooks.add("pre_gateway_dispatch", hook)
    await bench.start()
    await bench.say("spam")
    await bench.say("other")
    assert await bench.hears("Saved") == ["Saved ham"]


async def test_a_full_inbox_leaves_messages_with_the_platform(bench, memory, notebook, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING", 1)
    notebook.failing = {"one"}
    await bench.start()
    first = Incoming("1", "owner", Chat("owner"), "/note one")
    await memory.adapter.link.receive(first)
    with pytest.raises(RetryLater):
        await memory.adapter.link.receive(replace(first, id="2"))


async def test_sending_goes_on_from_the_part_that_failed(bench, memory):
    bench.configure(allow=["owner", "blocked", "slow"])
    memory.send_faults = {
        "owner": [
            None,
            RetryLater("Wait.", 0.01),
            OSError("reset"),
            None,
            RetryLater("Wait.", 999),
        ],
        "blocked": [Undeliverable("The bot was blocked.")] * 2,
        "slow": [RetryLater("Wait.", 999)],
    }
    await bench.start()
    text = "\n\n".join(letter * 900 for letter in "abc")
    bench.server.services.delivery("personal").deliver("door", text, "1")
    channel = bench.server.routers["door"].channel
    await until(
        lambda: not any(memory.send_faults.values()) and channel.outbox.count("failed") == 2
    )
    await bench.restart()
    assert [part[0] for part in await bench.hears("ccc")] == ["a", "b", "c"]
    assert "The bot was blocked." in gateways_section(bench.vault, Config()).lines[-1]


async def test_a_failing_gateway_is_restarted_and_the_rest_go_on(bench, memory, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "v3ry-s3cr3t-t0k3n")
    bench.configure('[gateways.typo]\nkind = "telegarm"')
    await bench.start()
    first = memory.adapter
    memory.poll_faults = [OSError("no route to v3ry-s3cr3t-t0k3n")]
    await until(lambda: memory.adapter is not first)
    await bench.say("/help")
    await bench.hears("/search")
    door, typo = gateways_section(bench.vault, Config()).fields
    assert door["last_poll"] and not door["error"]
    assert not typo["last_poll"] and "'kind' must be one of" in typo["error"]
    assert "very-secret" not in str(
        [tuple(r) for r in bench.server.services.store.run("SELECT * FROM state")]
    )


async def test_delivery_keeps_to_the_ceiling(bench, memory):
    await bench.start()
    await memory.say("owner", "/help", Chat("!room:example.org"))
    await bench.hears("/search", "!room:example.org")
    personal, ceo = (Delivery(bench.vault, Config(), name) for name in ("personal", "ceo"))
    for target in ("door", "door:owner", "door:owner:5", "door:!room:example.org"):
        personal.check(target)
    for delivery, target in ((personal, "door:stranger"), (personal, "door:-100"), (ceo, "door")):
        with pytest.raises(Forbidden):
            delivery.deliver(target, "text", "key")
    with pytest.raises(ConfigError, match="There are: door"):
        personal.check("phone")
    bench.configure('[profiles.personal]\ndeliver = ["door:-100"]')
    personal.check("door:-100:3")
    with pytest.raises(Forbidden):
        personal.check("door")


def test_a_mail_address_is_delivered_to_however_allow_spells_it(make_vault, config):
    config.path.parent.mkdir(parents=True, exist_ok=True)
    config.path.write_text('[gateways.post]\nkind = "mail"\nallow = ["Ada@Example.org"]')
    vault = make_vault({})
    delivery = Delivery(vault, Config(), "personal")
    for target in ("post:ada@example.org:thread", "post:Ada@Example.org"):
        delivery.check(target)
    with pytest.raises(Forbidden):
        delivery.check("post:sam@example.org")

    delivery.deliver("post", "Good morning", "1")
    answer = Incoming("1", "ada@example.org", Chat("ada@example.org", "thread"), "More?")
    with closing(Store(config, vault.root)) as store:
        assert [c.text for c in RecentDeliveries(store, "post", "personal").take(answer)] == [
            "Good morning"
        ]


@pytest.mark.parametrize(
    "chat",
    [None, Chat("-1", "2"), Chat("!a:b.org:8448"), Chat("!a:b", "$c"), Chat("a:b%41", "<c:d@e>")],
)
def test_a_target_reads_back(chat):
    assert Target.parse(str(Target("door", chat))) == Target("door", chat)


async def test_a_home_device_that_is_renamed_says_so_once(bench, config):
    await bench.start(with_tasks=True)
    await bench.stop()
    config.path.write_text(f'device = "new-name"\n{config.path.read_text()}')
    for _ in range(2):
        await bench.start(with_tasks=True)
        await bench.settled()
        await bench.stop()
    [told] = await bench.hears("have stopped")
    assert "new-name" in told and read_settings(bench.vault).text("home_device") in told


async def test_an_idle_serve_claims_the_home_device_and_calls_no_model(bench, model):
    await bench.start(with_tasks=True)
    await until(lambda: bench.server.services.state("scheduler").get("looked"))
    await bench.say("/help")
    await bench.hears("/undo")
    assert read_settings(bench.vault).text("home_device") == Config().device
    await bench.stop()
    Config().path.write_text('device = "other"\n' + Config().path.read_text())
    await bench.start(with_tasks=True)
    assert not bench.server.services.is_home() and not model.requests


async def test_the_queues_are_private_and_forget(bench, notebook, monkeypatch):
    notebook.failing = {"kept"}
    await bench.start()
    await bench.say("/note kept")
    await bench.say("/note quince")
    await bench.hears("Saved quince")
    store = bench.server.services.store
    assert sys.platform == "win32" or stat.S_IMODE(store.file.stat().st_mode) == 0o600
    assert "quince" not in str([tuple(row) for row in store.run("SELECT * FROM inbox")])
    monkeypatch.setattr(housekeeping, "KEEP_DAYS", 0)
    housekeeping.prune_queues(store)
    assert ["kept" in row["body"] for row in store.run("SELECT body FROM inbox")] == [True]
