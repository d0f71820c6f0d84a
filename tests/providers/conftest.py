import asyncio

import pytest

from vaultos.agent.events import Retrying, TextDelta
from vaultos.agent.messages import ToolSpec, UserMessage
from vaultos.agent.model import ModelError, Request
from vaultos.config import Config
from vaultos.providers.models import Backoff, open_model
from vaultos.testing.model_server import APIS, ModelServer

SEARCH = ToolSpec("search", "Finds notes.", {"type": "object", "properties": {}})


class Lab:
    """A model opened on the scripted server, with the events and waits that it caused."""

    def __init__(self, server, config, runner):
        self.server, self.config, self.run = server, config, runner.run
        self.events, self.waits, self.opened = [], [], []

    def open(self, toml, name="lab/m", **options):
        async def sleep(seconds):
            self.waits.append(seconds)

        self.config.path.write_text(toml)
        options.setdefault("backoff", Backoff(sleep=sleep))
        self.model = open_model(Config(), name, **options)
        self.opened.append(self.model)
        return self

    def ask(self, *messages, **options):
        messages = messages or [UserMessage("Which tea?")]
        request = Request("Be brief.", messages, [SEARCH], **{"cache_key": "one", **options})
        return self.run(self.model.reply(request, self.events.append))

    def fail(self, *messages):
        with pytest.raises(ModelError) as raised:
            self.ask(*messages)
        return raised.value

    @property
    def sent(self):
        return self.server.requests[-1]

    @property
    def shown(self):
        """The text that a door would be left showing."""
        text = ""
        for event in self.events:
            if isinstance(event, Retrying):
                text = ""
            elif isinstance(event, TextDelta):
                text += event.text
        return text


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def bench(server, config):
    with asyncio.Runner() as runner:
        lab = Lab(server, config, runner)
        yield lab
        for model in lab.opened:
            runner.run(model.close())


@pytest.fixture
def lab(bench, server, api):
    return bench.open(server.config(api))
