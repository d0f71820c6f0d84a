"""A server whose stream never ends."""

import asyncio
import json
from contextlib import suppress

import pytest

from vaultos.providers import discovery, receiving
from vaultos.testing.model_server import Reply

WORDS = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': 'and so '}}]})}\n\n"
NOTHING = 'data: {"choices": []}\n\n'


@pytest.fixture
def endless(bench, monkeypatch):
    """Opens a model on a server that repeats a piece. Returns each connection's end."""
    servers, ends = [], []
    monkeypatch.setattr(discovery, "MAX_BYTES", 100)  # its list of models never ends either

    def start(piece, more="", api="chat", **options):
        async def serve(reader, writer):
            end = asyncio.Event()
            if (await reader.readuntil(b"\r\n\r\n")).startswith(b"POST"):
                ends.append(end)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            with suppress(ConnectionError):
                while True:
                    writer.write(piece.encode())
                    await writer.drain()
                    await asyncio.sleep(0)
            writer.close()
            end.set()

        servers.append(bench.run(asyncio.start_server(serve, "127.0.0.1", 0)))
        url = f"http://127.0.0.1:{servers[0].sockets[0].getsockname()[1]}/v1"
        bench.open(f'[providers.lab]\napi = "{api}"\nbase_url = "{url}"\n{more}', **options)
        return ends

    yield start
    for end in ends:
        bench.run(asyncio.wait_for(end.wait(), 60))
    servers[0].close()


@pytest.mark.parametrize(
    ("api", "piece"),
    [("chat", ": keep-alive\n\n"), ("anthropic", 'event: ping\ndata: {"type": "ping"}\n\n')],
)
def test_keep_alives_do_not_hold_a_reply_open(bench, endless, monkeypatch, api, piece):
    monkeypatch.setattr(receiving, "TIMEOUTS_PER_REPLY", 0.01)
    endless(piece, "timeout = 30", api)
    error = bench.fail()
    assert error.kind == "endless" and "cut off after 0.3 s" in str(error)
    assert not bench.waits


@pytest.mark.parametrize(("piece", "limit"), [(WORDS, "MAX_CHARACTERS"), (NOTHING, "MAX_EVENTS")])
def test_a_flood_is_cut_off_and_the_fallback_answers(
    bench, server, endless, monkeypatch, piece, limit
):
    monkeypatch.setattr(receiving, limit, 100)
    server.script(Reply("Oolong."))
    ends = endless(piece, server.config(name="other"), fallback=["other/m"])
    assert bench.ask().text == bench.shown == "Oolong."
    assert len(ends) == 1
