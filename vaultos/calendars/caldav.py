"""A CalDAV client (RFC 4791) that finds a calendar, lists its events and creates one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, timedelta
from typing import Any, NamedTuple

import httpx2
from lxml import etree

from vaultos.calendars.settings import Account, is_encrypted
from vaultos.errors import ConfigError, Conflict, Unconfirmed, VaultosError
from vaultos.tools.web.fetch import MAX_REDIRECTS, USER_AGENT, network_timeout, read_body
from vaultos.tools.web.settings import WebSettings

_NAMESPACES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_DECLARED = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())
_PROPFIND = f"""<?xml version="1.0" encoding="utf-8"?>
<d:propfind {_DECLARED}><d:prop>
<d:resourcetype/><d:displayname/><d:current-user-principal/>
<c:calendar-home-set/><c:supported-calendar-component-set/>
</d:prop></d:propfind>"""
_QUERY = f"""<?xml version="1.0" encoding="utf-8"?>
<c:calendar-query {_DECLARED}><d:prop><d:getetag/><c:calendar-data/></d:prop>
<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">
<c:time-range start="{{}}T000000Z" end="{{}}T000000Z"/>
</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"""
_MARGIN = timedelta(days=2)  # the server does not know the person's time zone


class _Reply(NamedTuple):
    url: httpx2.URL  # after redirects
    status: int
    body: bytes


@asynccontextmanager
async def connect(account: Account, web: WebSettings) -> AsyncIterator["Client"]:
    """A client whose requests together may take [web] timeout."""
    headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip, deflate"}
    trust = httpx2.create_ssl_context()  # with SSL_CERT_FILE, but like a web page with no proxy
    async with (
        network_timeout(web, account.url.host),
        httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False, verify=trust) as http,
    ):
        yield Client(account, web, http)


async def create(
    account: Account, web: WebSettings, calendar: httpx2.URL, uid: str, event: str
) -> None:
    """Store a new event. After an error it is not stored, unless that is `Unconfirmed`."""
    try:
        async with connect(account, web) as client:
            status = await client.put(calendar, uid, event)
    except VaultosError as error:
        if isinstance(error, ConfigError) or isinstance(error.__cause__, httpx2.ConnectError):
            raise
        raise Unconfirmed(str(error)) from error
    if status == 412:
        raise Conflict("The calendar already has this event, so it was not added again.")
    if status >= 500:
        raise Unconfirmed(_answered(account.url.host, status))
    if status >= 300:
        raise VaultosError(f"Not added: {_answered(account.url.host, status)}")


class Client:
    """The requests to one account. Make one with `connect`."""

    def __init__(self, account: Account, web: WebSettings, http: httpx2.AsyncClient) -> None:
        self._account, self._web, self._http = account, web, http
        self._host = account.url.host
        self._auth: httpx2.Auth = httpx2.BasicAuth(account.user, account.password)

    async def calendars(self) -> list[tuple[str, httpx2.URL]]:
        """The name and address of each calendar of events."""
        reply = await self._request("PROPFIND", self._account.url, _PROPFIND, Depth="0")
        if reply.status != 207 and self._account.url.path == "/":
            known = self._account.url.join("/.well-known/caldav")
            reply = await self._request("PROPFIND", known, _PROPFIND, Depth="0")
        if found := self._calendars_in(reply):
            return found
        principal = self._link(reply, "d:current-user-principal")
        reply = await self._request("PROPFIND", principal, _PROPFIND, Depth="0")
        home = self._link(reply, "c:calendar-home-set")
        return self._calendars_in(await self._request("PROPFIND", home, _PROPFIND, Depth="1"))

    async def find(self) -> httpx2.URL:
        """The calendar that the settings mean. No error names the others, which may be private."""
        wanted = self._account.calendar
        found = await self.calendars()
        urls = [url for name, url in found if wanted.casefold() in ("", name.casefold())]
        if len(urls) != 1:
            named = f" named '{wanted}'" if wanted else ""
            raise ConfigError(
                f"{self._host} has {'several calendars' if urls else 'no calendar'}{named}. "
                "Set 'calendar' to one of those that `vaultos doctor --online` lists."
            )
        return urls[0]

    async def events(self, calendar: httpx2.URL, first: date, last: date) -> list[bytes]:
        """The iCalendar file of each event that may occur on those days."""
        days = (day.isoformat().replace("-", "") for day in (first - _MARGIN, last + _MARGIN))
        reply = await self._request("REPORT", calendar, _QUERY.format(*days), Depth="1")
        files = []
        for response in self._responses(reply):
            href, status = _text(response, "d:href"), _text(response, "d:status")
            if data := _text(response, ".//c:calendar-data"):
                files.append(data.encode())
            # iCloud lists the calendar itself too, with no data.
            elif reply.url.join(href).path.rstrip("/") != reply.url.path.rstrip("/") or status:
                raise VaultosError(f"{self._host} sent only some of the events.")
        return files

    async def put(self, calendar: httpx2.URL, uid: str, event: str) -> int:
        """Store an event unless one has its name, and return the status."""
        url = calendar.copy_with(raw_path=calendar.raw_path.rstrip(b"/") + f"/{uid}.ics".encode())
        headers = {"Content-Type": "text/calendar; charset=utf-8", "If-None-Match": "*"}
        return (await self._request("PUT", url, event, **headers)).status

    async def _request(self, method: str, url: httpx2.URL, body: str, **headers: str) -> _Reply:
        """Follows redirects itself, since httpx2 would drop the password and change the method."""
        headers = {"Content-Type": "application/xml; charset=utf-8", **headers}
        for _ in range(MAX_REDIRECTS + 1):
            self._check_trusted(url)
            sent = self._http.stream(method, url, content=body, headers=headers, auth=self._auth)
            async with sent as response:
                wants_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
                if response.has_redirect_location:
                    url = url.join(response.headers["Location"])
                elif response.status_code != 401:
                    return _Reply(url, response.status_code, await read_body(response, self._web))
                elif wants_digest and isinstance(self._auth, httpx2.BasicAuth):
                    self._auth = httpx2.DigestAuth(self._account.user, self._account.password)
                else:
                    raise ConfigError(
                        f"{self._host} does not let {self._account.user} in. Check the password; "
                        "it may need to be an app password."
                    )
        raise VaultosError(f"{self._host} redirects more than {MAX_REDIRECTS} times.")

    def _check_trusted(self, url: httpx2.URL) -> None:
        """The password stays in the server's domain, where iCloud has a host for each user."""
        parent = self._host.partition(".")[2]
        domain = parent if "." in parent and parent[-1].isalpha() else self._host
        if not is_encrypted(url) or not f".{url.host}".endswith(f".{domain}"):
            raise ConfigError(
                f"{self._host} points to {url.scheme}://{url.host}, which was not sent the "
                "password. If you trust that server, put its https address in 'caldav'."
            )

    def _responses(self, reply: _Reply) -> list[Any]:
        if reply.status != 207:
            hint = " Check the address in 'caldav'." * (reply.status < 500)
            raise VaultosError(_answered(self._host, reply.status) + hint)
        try:
            root = etree.fromstring(reply.body, etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError:
            root = None
        if root is None or root.tag != "{DAV:}multistatus":
            raise VaultosError(f"{self._host} sent an answer that is not CalDAV, or is cut short.")
        return list(root.findall("d:response", _NAMESPACES))

    def _calendars_in(self, reply: _Reply) -> list[tuple[str, httpx2.URL]]:
        found = []
        for response in self._responses(reply):
            kinds = response.xpath(".//c:comp/@name", namespaces=_NAMESPACES) or ["VEVENT"]
            is_calendar = response.find(".//d:resourcetype/c:calendar", _NAMESPACES) is not None
            if is_calendar and "VEVENT" in kinds:
                url = reply.url.join(_text(response, "d:href"))
                name = _text(response, ".//d:displayname") or url.path.strip("/").split("/")[-1]
                found.append((name, url))
        return found

    def _link(self, reply: _Reply, name: str) -> httpx2.URL:
        for response in self._responses(reply):
            if href := _text(response, f".//{name}/d:href"):
                return reply.url.join(href)
        raise ConfigError(f"{self._host} shows no calendars. Put a calendar's address in 'caldav'.")


def _answered(host: str, status: int) -> str:
    return f"{host} answered {status} {httpx2.codes.get_reason_phrase(status)}".strip() + "."


def _text(element: Any, path: str) -> str:
    return str(element.findtext(path, "", _NAMESPACES)).strip()
