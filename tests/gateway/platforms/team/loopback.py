"""An aiohttp server on loopback, in the test's own event loop."""

import asyncio


class Loopback:
    """aiohttp comes with the extras, so it is imported only when a server starts."""

    async def __aenter__(self):
        from aiohttp import web

        self.web, self.requests, self.broken = web, [], []
        self.sockets, self._tasks = [], set()

        async def handle(request):
            self.requests.append(request)
            try:
                return await self.handle(request)
            except ConnectionError:
                return web.Response(status=499)
            except Exception as error:
                self.broken.append(repr(error))
                raise

        self._runner = web.ServerRunner(web.Server(handle), shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        for socket in list(self.sockets):
            await socket.close()
        await self._runner.cleanup()
        assert not self.broken, "The client broke a rule, or the stand-in failed."

    async def handle(self, request):
        return self.web.Response(body=b"from elsewhere")

    def json(self, value, status=200, headers=None):
        response = self.web.json_response(value, status=status, headers=headers)
        response.charset = None
        return response

    def spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
