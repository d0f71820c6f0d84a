"""The table of the cockpit's routes. Whoever serves them must put a Guard in front."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.routing import Route

from vaultos.calendars.cache import CalendarCache
from vaultos.gateway.cockpit import (
    agenda,
    capture,
    changes,
    job_form,
    jobs,
    memory,
    message_notes,
    notes,
    overview,
    today,
    voice,
    waiting,
)
from vaultos.gateway.cockpit.chat import ChatRoutes
from vaultos.gateway.cockpit.context import RequestContext, endpoint
from vaultos.gateway.cockpit.page import Page
from vaultos.gateway.cockpit.revision import Revision
from vaultos.gateway.cockpit.rewrite import RewriteRoutes
from vaultos.gateway.cockpit.setup import SetupRoutes
from vaultos.gateway.services import Services
from vaultos.jobs.runs import Run


class Cockpit:
    """The cockpit's routes, and the conversations and job runs that they start.

    Close it with the server.
    """

    def __init__(self, services: Services, base: str = "", is_local: bool = False) -> None:
        """`is_local` says that only the device's owner has a key, and so may set it up."""
        self._services, self._base = services, base
        self._revision = Revision()
        self.chats, self._setup = ChatRoutes(), SetupRoutes(is_local)
        self._rewrites = RewriteRoutes()
        self._runs: set[asyncio.Task[Run]] = set()
        self._calendars = CalendarCache()

    async def close(self) -> None:
        await self._setup.close()
        for run in self._runs:
            run.cancel()
        await self._calendars.close()
        await asyncio.gather(self.chats.pool.close(), *self._runs, return_exceptions=True)
        await asyncio.to_thread(self._revision.close)

    def is_public(self, request: Request) -> bool:
        """Whether a request is for the page's own files, which need no key."""
        path, base = request.scope["path"], self._base
        is_page = path in (base, f"{base}/") or path.startswith(f"{base}/static/")
        return is_page and request.method in ("GET", "HEAD")

    def routes(self) -> list[Route]:
        services, base, chats, page = self._services, self._base, self.chats, Page()
        table: dict[str, Callable[[RequestContext], Any]] = {
            "GET overview": overview.overview,
            "GET revision": self._revision.read,
            "GET conversations": partial(overview.conversations, chats),
            "GET spend": overview.spend,
            "POST chats": chats.open,
            "GET chats/{id}": chats.watch,
            "POST chats/{id}/send": chats.send,
            "POST chats/{id}/reply": chats.reply,
            "POST chats/{id}/stop": chats.stop,
            "POST chats/{id}/refresh": chats.refresh,
            "GET mentions": message_notes.suggestions,
            "GET search": notes.search,
            "GET note": notes.note,
            "GET related": notes.related,
            "GET image": notes.image,
            "GET proposals": changes.proposals,
            "POST proposals/{id}/accept": changes.accept,
            "POST proposals/{id}/reject": changes.reject,
            "GET history": changes.history,
            "GET history/{id}": changes.diff,
            "POST history/{id}/undo": changes.undo,
            "GET today": today.day,
            "GET today/events": partial(today.events, self._calendars),
            "GET today/agenda": agenda.listing,
            "POST today/tick": agenda.tick,
            "GET today/waiting": partial(waiting.listing, chats),
            "POST today/answer": waiting.answer,
            "GET today/briefing": today.briefing,
            "GET today/cards": today.cards,
            "POST capture": capture.capture,
            "GET jobs": jobs.listing,
            "POST jobs/switch": jobs.set_enabled,
            "POST jobs/run": partial(jobs.run, self._runs),
            "POST jobs/allow": jobs.allow,
            "GET jobs/targets": job_form.targets,
            "POST jobs/times": job_form.times,
            "POST jobs/save": job_form.save,
            "GET memory": memory.listing,
            "POST memory/correct": memory.correct,
            "POST memory/add": memory.add,
            "POST memory/forget": memory.forget,
            "POST say": voice.say,
            **self._setup.table(),
            "POST rewrites/{id}": self._rewrites.run,
            "POST rewrites/{id}/stop": self._rewrites.stop,
        }
        routes = [
            Route(f"{base}/", page.index),
            Route(f"{base}/static/{{digest}}/{{name:path}}", page.file),
            Route(f"{base}/api/hear", partial(voice.transcribe, services), methods=["POST"]),
        ]
        if base:  # by a relative address, which keeps the scheme of a proxy in front
            routes.append(Route(base, lambda _: RedirectResponse(f".{base}/")))
        for row, handler in table.items():
            method, path = row.split()
            routes.append(
                Route(f"{base}/api/{path}", endpoint(services, handler), methods=[method])
            )
        return routes
