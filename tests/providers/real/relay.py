"""Runs a server in a sandbox without a network, and relays an inherited socket to its port.

python relay.py DESCRIPTOR PORT COMMAND...
"""

import asyncio
import socket
import subprocess
import sys
from contextlib import closing, suppress


async def copy(reader, writer):
    """Pass on the bytes, then their end. The other direction stays open.

    Ollama answers the upload of a file that it has without reading it. Closing here would reset
    a client that is still sending, before it has read that answer.
    """
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


async def relay(reader, writer):
    with closing(writer), suppress(OSError):
        answers, requests = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
        with closing(requests):
            await asyncio.gather(copy(reader, requests), copy(answers, writer))


async def main():
    server = await asyncio.start_server(relay, sock=socket.socket(fileno=int(sys.argv[1])))
    await server.serve_forever()


if __name__ == "__main__":
    with subprocess.Popen(sys.argv[3:]):
        asyncio.run(main())
