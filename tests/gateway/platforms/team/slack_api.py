"""A stand-in for Slack's Web API, Socket Mode and file host, written from its documentation.

It grants only the scopes and events of the manifest in docs/guides/team-chat.md.
"""

import html
import re
import time
import uuid
from collections import defaultdict
from pathlib import Path

import yaml

from tests.gateway.platforms.team.loopback import Loopback

TOKEN, APP_TOKEN = "xoxb-0-not-a-real-bot-token", "xapp-1-not-a-real-app-token"
BOT, OWNER, STRANGER = "U0000BOT0", "U000OWNER", "U0000EVE0"
GENERAL, ELSEWHERE = "C0GENERAL", "C00NOT0IN"
NAMES = {BOT: "vault", OWNER: "Ada", STRANGER: "Eve"}

_DOCS = (Path(__file__).parents[4] / "docs/guides/team-chat.md").read_text()
MANIFEST = yaml.safe_load(re.search(r"```yaml\n(.*?) *```", _DOCS, re.DOTALL)[1])
_SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "im:history mpim:history channels:history groups:history",
    "conversations.replies": "im:history mpim:history channels:history groups:history",
    "conversations.info": "channels:read groups:read",
    "conversations.open": "im:write",
    "files.completeUploadExternal": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "users.conversations": "im:read mpim:read channels:read groups:read",
    "users.info": "users:read",
}


def private(person):
    return "D" + person[1:]


def shown(blocks):
    """The words that a person would see."""
    words = []
    for block in blocks:
        if block["type"] == "section":
            words.append(block["text"]["text"])
        elif block["type"] == "rich_text":
            words += ["".join(e["text"] for e in part["elements"]) for part in block["elements"]]
    return "\n".join(words)


def check_blocks(blocks):
    assert 0 < len(blocks) <= 50
    for block in blocks:
        if block["type"] == "section":
            assert block["text"]["type"] == "plain_text"
            assert 0 < len(block["text"]["text"]) <= 3000
        elif block["type"] == "actions":
            ids = [key["action_id"] for key in block["elements"]]
            assert 0 < len(set(ids)) == len(ids) <= 25
            assert all(0 < len(key["text"]["text"]) <= 75 for key in block["elements"])
        else:
            assert block["type"] == "rich_text" and block["elements"]
            for part in block["elements"]:
                assert re.fullmatch("rich_text_(section|quote|preformatted)", part["type"])
                assert part["elements"]
                for element in part["elements"]:  # "user" and "broadcast" would ping
                    assert element["type"] in ("text", "link") and element["text"]
                    assert element.get("url", "http").lower().startswith("http")
                    assert set(element.get("style", ())) <= {"bold", "italic", "strike", "code"}


class Refusal(Exception):
    pass


class SlackApi(Loopback):
    def __init__(self):
        self.channels = defaultdict(list)  # each one's messages and replies, oldest first
        self.files, self.file_host, self.file_redirect = {}, None, None
        self._uploads = {}  # by id: the name, the length, then the bytes and where it is shared
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.faults = defaultdict(list)  # for a method's next calls: an error, or a 429's seconds
        self.pinged, self.previewed, self.on_hello = [], [], []
        self.unacknowledged, self.on_acknowledged = {}, lambda payload: None
        self._tickets, self._paused, self._last_ts = set(), {}, 0

    # What people do.

    async def say(self, text, person=OWNER, channel=None, files=(), **more):
        """`text` is as Slack would pass it on: in its markup, with entities."""
        message = self._add(channel or private(person), {"user": person, "text": text, **more})
        for name, media_type, data in files:
            self.files[id := f"F{len(self.files)}"] = data
            file = {"id": id, "name": name, "mimetype": media_type, "size": len(data)}
            message.setdefault("files", []).append(file)
            message["subtype"] = "file_share"
        await self.tell(message)
        return message

    async def edit(self, message, text):
        old, ts = dict(message), self._ts()
        message.update(text=text, edited={"user": message["user"], "ts": ts})
        change = {"subtype": "message_changed", "message": dict(message), "previous_message": old}
        await self.tell({"type": "message", "channel": message["channel"], "ts": ts, **change})

    async def press(self, person, label):
        everything = (each for channel in self.channels.values() for each in channel)
        asked = [
            each for each in everything if each.get("blocks", [{}])[-1].get("type") == "actions"
        ]
        keys = asked[-1]["blocks"][-1]["elements"]
        press = {"type": "block_actions", "user": {"id": person}, "message": asked[-1]}
        press["actions"] = [key for key in keys if key["text"]["text"] == label]
        assert MANIFEST["settings"]["interactivity"]["is_enabled"]
        await self._push("interactive", {**press, "channel": {"id": asked[-1]["channel"]}})

    def sent(self, channel):
        return [each for each in self.channels[channel] if each.get("user") == BOT]

    def texts(self, channel):
        return [shown(each["blocks"]) for each in self.sent(channel)]

    async def tell(self, event):
        kind = "im" if event["channel"].startswith("D") else "channel"
        subscribed = MANIFEST["settings"]["event_subscriptions"]["bot_events"]
        if {"im": "message.im", "channel": "message.channels"}[kind] in subscribed:
            event = {**event, "channel_type": kind}
            await self._push("events_api", {"type": "event_callback", "event": event})

    # The socket. What comes while none is open is dropped, as it is once Slack's retries end.

    async def _push(self, type, payload):
        if open := [socket for socket in self.sockets if not socket.closed]:
            self.unacknowledged[id := str(uuid.uuid4())] = payload
            await open[-1].send_json({"envelope_id": id, "type": type, "payload": payload})

    async def _socket(self, request):
        self._tickets.remove(request.query["ticket"])  # each address works once
        socket = self.web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        await socket.send_json({"type": "hello", "num_connections": 1})
        while self.on_hello:
            await self.tell(self.on_hello.pop(0))
        async for frame in socket:
            self.on_acknowledged(self.unacknowledged.pop(frame.json()["envelope_id"]))
        return socket

    # HTTP.

    async def handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path == "/link":
            return await self._socket(request)
        if request.path.startswith("/files-pri/"):
            assert token == TOKEN
            if self.file_redirect:
                return self.web.Response(status=302, headers={"Location": self.file_redirect})
            return self.web.Response(body=self.files[request.path.split("/")[2]])
        if request.path.startswith("/upload/"):
            self._uploads[request.path.split("/")[2]]["data"] = await request.read()
            return self.web.Response(text="OK")
        method = request.path.removeprefix("/api/")
        values = await request.json() if request.can_read_body else dict(request.query)
        assert "token" not in request.query
        assert time.time() >= self._paused.get(method, 0), "It did not wait out a 429."
        fault = self.faults[method].pop(0) if self.faults[method] else None
        if isinstance(fault, int):
            self._paused[method] = time.time() + fault
            return self.json(
                {"ok": False, "error": "ratelimited"}, 429, {"Retry-After": str(fault)}
            )
        if token != (APP_TOKEN if method == "apps.connections.open" else TOKEN):
            fault = "invalid_auth"
        if lacking := set(_SCOPES.get(method, "").split()) - self.scopes:
            return self.json({"ok": False, "error": "missing_scope", "needed": ",".join(lacking)})
        try:
            if fault:
                raise Refusal(fault)
            return self.json({"ok": True, **self._answer(method, values)})
        except Refusal as refusal:
            return self.json({"ok": False, "error": str(refusal)})

    def _answer(self, method, values):
        channel = values.get("channel")
        if channel and channel not in (GENERAL, *map(private, NAMES)):
            raise Refusal("not_in_channel" if channel == ELSEWHERE else "channel_not_found")
        match method:
            case "auth.test":
                return {"user_id": BOT, "user": "vault", "team": "Workshop"}
            case "apps.connections.open":
                self._tickets.add(ticket := uuid.uuid4().hex)
                return {"url": f"ws{self.url[4:]}/link?ticket={ticket}"}
            case "users.info":
                return {"user": {"real_name": NAMES[values["user"]], "profile": {}}}
            case "conversations.info":
                return {"channel": {"name": "general"}}
            case "conversations.open":
                return {"channel": {"id": private(values["users"])}}
            case "users.conversations":
                direct = [{"id": private(id), "is_im": True, "user": id} for id in NAMES]
                return _page("channels", [*direct, {"id": GENERAL}], {**values, "limit": 2})
            case "conversations.history":
                tops = [m for m in self.channels[channel] if m.get("thread_ts", m["ts"]) == m["ts"]]
                return _page("messages", tops[::-1], values)
            case "conversations.replies":
                thread = [m for m in self.channels[channel] if m.get("thread_ts") == values["ts"]]
                return _page("messages", thread, values)
            case "files.getUploadURLExternal":
                self._uploads[id := f"FU{len(self._uploads)}"] = dict(values)
                return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}
            case "files.completeUploadExternal":
                file, where = self._uploads[values["files"][0]["id"]], values["channel_id"]
                assert int(file["length"]) == len(file["data"]) and "shares" not in file
                posted = {"user": BOT, "text": values.get("initial_comment", ""), "blocks": []}
                ts = self._add(where, {**posted, "upload": (file["filename"], file["data"].hex())})[
                    "ts"
                ]
                file["shares"] = {"private": {where: [{"ts": ts}]}}
                return {}
            case "files.info" if values["file"] in self._uploads:
                return {"file": {"shares": self._uploads[values["file"]].get("shares", {})}}
            case "files.info" if values["file"] in self.files:
                address = f"{self.file_host or self.url}/files-pri/{values['file']}"
                return {"file": {"url_private_download": address}}
            case "files.info":
                raise Refusal("file_deleted")
            case "chat.postMessage":
                return self._post(channel, values)
            case "chat.update":
                check_blocks(values["blocks"])
                message = next(m for m in self.channels[channel] if m["ts"] == values["ts"])
                message["blocks"] = values["blocks"]
                return {}
        raise Refusal("unknown_method")

    def _post(self, channel, values):
        text = values["text"]
        assert len(text) <= 40_000
        check_blocks(values["blocks"])
        self.pinged += re.findall(r"<[@!][^>]+>", text)
        if values.get("link_names") or values.get("parse") == "full":
            self.pinged += re.findall(r"@\w+", text)
        if values.get("unfurl_links", True) or values.get("unfurl_media", True):
            self.previewed += re.findall(r"https?://\S+", html.unescape(text))
        kept = {name: values[name] for name in ("text", "blocks", "thread_ts") if name in values}
        message = self._add(channel, {"user": BOT, "bot_id": "B1", **kept})
        self.spawn(self.tell(message))
        return {"ts": message["ts"]}

    def _add(self, channel, values):
        message = {"type": "message", "channel": channel, "ts": self._ts(), **values}
        if thread := values.get("thread_ts"):
            first = next(each for each in self.channels[channel] if each["ts"] == thread)
            first.update(thread_ts=thread, latest_reply=message["ts"])
            first.setdefault("reply_users", []).append(values["user"])
        self.channels[channel].append(message)
        return message

    def _ts(self):
        self._last_ts = max(self._last_ts + 2, int(time.time() * 1e6) + 2)
        return f"{self._last_ts / 1e6:.6f}"


def _page(field, items, values):
    start, limit = int(values.get("cursor", 0)), int(values["limit"])
    assert limit < 1000
    cursor = str(start + limit) if start + limit < len(items) else ""
    return {field: items[start : start + limit], "response_metadata": {"next_cursor": cursor}}
