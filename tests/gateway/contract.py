"""What must hold for every chat adapter. An adapter's tests supply a Platform:

    class TestContract(Contract):
        @pytest.fixture
        def platform(self):
            with FakeServer() as server:
                yield MyPlatform(server)

The `chat` fixture of Contract is a Bench, which suits the adapter's other tests too.
"""

import json
import re
from contextlib import AsyncExitStack, closing

import pytest

from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.serve.supervisor import serving
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply

NOTES = {
    "Agent/Settings.md": "---\nformat: 1\ntimezone: UTC\n---\n",
    "Agent/Profiles/personal/SOUL.md": "You help.\n",
    "Tea.md": "Oolong is best at 90 degrees.\n",
}
DELETE_TEA = Reply(calls=[("delete_note", {"path": "Tea.md"})])


def send(*paths):
    """A reply that calls `send_file` for each path."""
    calls = [{"name": "send_file", "arguments": {"path": path}} for path in paths]
    return Reply(calls=[("use_tool", call) for call in calls])


class Platform:
    """The far side of an adapter: a server, and two people who each have a private chat."""

    owner = "owner"  # as `allow` spells them
    stranger = "stranger"
    limit = 4096  # of one text in `received`, in characters; None if there is none

    def settings(self):
        """The lines of [gateways.door], without `allow` and `mode`. Set secrets in os.environ."""
        raise NotImplementedError

    def extensions(self):
        return Extensions()

    async def say(self, person, text):
        """Send a message to the bot. It must wait there if `serve` is not running."""
        raise NotImplementedError

    async def redeliver(self):
        """Have the platform deliver the latest message again, as after a lost acknowledgement.

        `serve` is stopped meanwhile, and `Bench.forget_offsets` has emptied `link.state`.
        """
        raise NotImplementedError

    async def received(self, person):
        """The texts that this person has been sent, oldest first, without drafts."""
        raise NotImplementedError

    async def received_files(self):
        """The name and bytes of each file that the owner was sent; None if it takes no files."""

    async def reply(self, words, text):
        """As the owner, reply to the latest message with these words, in a thread if need be."""
        pytest.skip("This platform has no replies.")

    async def choose(self, person, label):
        """Answer the latest question with Yes or No. A button is pressed as `person`."""
        await self.say(person, label.lower())


class Bench:
    """`serve` in this process, with one gateway named `door`."""

    def __init__(self, platform, vault, model):
        self.platform, self.vault, self.model = platform, vault, model
        self.extensions = platform.extensions()
        self.server = None
        self._providers = Config().path.read_text()
        self._running = AsyncExitStack()
        self.configure()

    def configure(self, more="", mode="chat", allow=None):
        allowed = json.dumps([self.platform.owner] if allow is None else allow)
        door = f'[gateways.door]\nallow = {allowed}\nmode = "{mode}"\n{self.platform.settings()}'
        Config().path.write_text(f"{self._providers}\n{door}\n{more}\n")

    async def start(self, with_tasks=False):
        self.server = await self._running.enter_async_context(
            serving(self.vault, Config(), self.extensions, with_tasks)
        )
        routers = self.server.routers
        await until(
            lambda: "door" in routers and routers["door"].channel.adapter.link.connected.is_set()
        )

    async def stop(self):
        await self._running.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    def forget_offsets(self):
        with closing(Store(Config(), self.vault.root)) as store:
            store.run("DELETE FROM state WHERE owner = 'gateway:door'")

    async def say(self, text):
        await self.platform.say(self.platform.owner, text)

    async def hears(self, words, person=None):
        """Wait for a message that holds these words. Returns all that the person was sent."""

        async def check():
            texts = await self.platform.received(person or self.platform.owner)
            return any(words in text for text in texts) and texts

        return await until(check)

    async def settled(self):
        """Wait until nothing is left to handle or to send."""
        channel = self.server.routers["door"].channel
        await until(lambda: not channel.inbox.count() and not channel.outbox.chats())

    def vault_text(self):
        """Without the temporary copy that stands beside a note while it is being written."""
        found = self.vault.root.rglob("*")
        files = (file for file in found if file.is_file() and not file.match(".vaultos-*.tmp"))
        return "\n".join(f"{file.name}\n{file.read_text(errors='replace')}" for file in files)


class Contract:
    """The tests that every adapter must pass. A subclass supplies the `platform` fixture."""

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    async def chat(self, platform, make_vault, model):
        bench = Bench(platform, make_vault(NOTES), model)
        await bench.start()
        yield bench
        await bench.stop()

    async def test_a_stranger_reaches_neither_the_vault_nor_a_model(self, chat, platform, model):
        model.script("Hello to you")
        for text in ("quince jam", "/note quince jam", "/search oolong"):
            await platform.say(platform.stranger, text)
        await chat.say("hello")
        await chat.hears("Hello to you")
        await chat.settled()

        assert len(model.requests) == 1
        assert "quince" not in model.requests[0].raw + chat.vault_text()
        assert len(chat.server.services.store.run("SELECT * FROM inbox")) == 1
        told = await platform.received(platform.stranger)
        assert len(told) <= 1
        assert all("vaultos pair approve" in text for text in told)

    async def test_a_message_that_comes_twice_is_answered_once(self, chat, platform, model):
        model.script("First answer", "Second answer")
        await chat.say("first question")
        await chat.hears("First answer")
        await chat.settled()
        await chat.stop()
        chat.forget_offsets()
        await platform.redeliver()
        await chat.start()
        await chat.say("second question")

        assert len(await chat.hears("Second answer")) == 2
        await chat.settled()
        assert len(model.requests) == 2
        assert "second question" in json.dumps(model.requests[1].messages[-1])

    async def test_a_conversation_goes_on_after_a_restart(self, chat, model):
        model.script("Noted about the bicycle", "It is green")
        await chat.say("my bicycle is green")
        await chat.hears("Noted about the bicycle")
        await chat.settled()
        await chat.stop()
        await chat.say("what colour is it")
        await chat.start()

        assert len(await chat.hears("It is green")) == 2
        assert "Noted about the bicycle" in model.requests[1].raw
        assert len(list(chat.vault.root.glob("Agent/Profiles/personal/Sessions/*/*.md"))) == 1

    async def test_a_long_reply_comes_whole_and_in_order(self, chat, platform, model):
        prose = [f"w{number:04}w 🌱 a_b < c & d." for number in range(150)]
        code = [f"w{number:04}w = a_b < c  # 🌱" for number in range(150, 400)]
        model.script(" ".join(prose) + "\n\n```python\n" + "\n".join(code) + "\n```\n\nThe end")
        await chat.say("tell me everything")
        parts = await chat.hears("The end")

        assert re.findall(r"w(\d{4})w", "".join(parts)) == [f"{n:04}" for n in range(400)]
        assert "".join(parts).count("🌱") == 400
        assert all(len(part) <= (platform.limit or len(part)) for part in parts)
        assert all(part.count("```") % 2 == 0 for part in parts)

    @pytest.mark.parametrize("label", ["Yes", "No"])
    async def test_only_the_owner_answers_an_approval(self, chat, platform, model, label):
        model.script(DELETE_TEA, "That is settled")
        await chat.say("delete my tea note")
        await chat.hears("Oolong is best")
        assert chat.vault.can_read("Tea.md")

        await platform.choose(platform.stranger, "No" if label == "Yes" else "Yes")
        await platform.choose(platform.owner, label)
        await chat.hears("That is settled")
        assert chat.vault.can_read("Tea.md") == (label == "No")
        assert len(model.requests) == 2

    async def test_a_delivery_waits_for_serve_and_comes_once(self, chat):
        delivery = chat.server.services.delivery("personal")
        await chat.stop()
        for _ in range(2):
            delivery.deliver("door", "Good morning", "briefing 1")
        await chat.start()
        await chat.hears("Good morning")
        await chat.settled()
        assert len(await chat.hears("Good morning")) == 1

    async def test_a_reply_goes_to_the_profile_that_wrote(self, chat, platform, model, make_vault):
        make_vault({"Agent/Profiles/ceo/SOUL.md": "You run the firm.\n"})
        chat.configure('profiles = ["ceo"]')
        model.script("Because of the rent", "By a tenth")
        report = "Sales rose.\n\n" + "A figure. " * 900 + "\n\nMargins are thin."
        chat.server.services.delivery("ceo").deliver("door:me", report, "1")
        assert all("ceo:" in part[:10] for part in await chat.hears("Margins are thin"))
        await chat.settled()
        await chat.restart()
        await platform.reply("Margins are thin", "why")
        await chat.hears("Because of the rent")
        await platform.reply("Because of the rent", "how much")
        await chat.hears("By a tenth")

        for request in model.requests:
            assert "You run the firm" in request.raw and "Margins are thin" in request.raw

    async def test_a_reply_to_an_approval_does_not_quote_it(self, chat, platform, model):
        # Its diff shows a line of a note that no model may see.
        diary = "---\nprivate: true\n---\nA carcinoma, over [[Tea]].\n"
        (chat.vault.root / "Diary.md").write_text(diary)
        move = {"name": "move_note", "arguments": {"path": "Tea", "to": "Drinks"}}
        model.script(Reply(calls=[("use_tool", move)]), "Left as it is", "No reason")
        await chat.say("rename my tea note")
        await chat.hears("carcinoma")
        await platform.choose(platform.owner, "No")
        await chat.hears("Left as it is")
        await platform.reply("carcinoma", "why that")
        await chat.hears("No reason")
        assert "why that" in model.requests[-1].raw and "carcinoma" not in model.requests[-1].raw

    async def test_a_file_arrives_whole_or_is_refused(self, chat, platform, model, make_vault):
        name, data = "Büro plan.pdf", bytes(range(256)) * 9
        make_vault({name: data})
        model.script(send(name), "There you are")
        await chat.say("Send the plan")
        await chat.hears("There you are")
        if (files := await platform.received_files()) is None:
            assert "The gateway 'door' cannot send files." in model.requests[-1].raw
        else:
            assert files == [(name, data)]
