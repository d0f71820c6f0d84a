"""A stand-in for Discord's API, gateway and file host, written from its documentation."""

import json
import re
import sys
import time
import zlib
from collections import defaultdict
from datetime import UTC, datetime

from tests.gateway.platforms.team.loopback import Loopback

TOKEN = "OTAwMDAw.Gtests.not-a-real-token_0123456789"
BOT, OWNER, STRANGER, OTHER_BOT = "900", "101", "102", "103"
SERVER, GENERAL, THREAD, HIDDEN = "500", "501", "502", "503"
OWN_ROLE, OTHER_ROLE, SHARED_ROLE = "600", "601", "602"
NAMES = {BOT: "vault", OWNER: "Ada", STRANGER: "Eve", OTHER_BOT: "robot"}

_GUILD_MESSAGES, _DIRECT_MESSAGES, _CONTENT = 1 << 9, 1 << 12, 1 << 15


def point_at(url, set=setattr):
    """discord.py has its addresses as constants. Call this before it first connects."""
    import discord
    import yarl

    from vaultos.gateway.platforms.discord import adapter

    set(discord.http.Route, "BASE", f"{url}/api/v10")
    set(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", yarl.URL(f"ws{url[4:]}/gateway"))
    set(adapter, "FILE_HOSTS", (url,))


def user(id):
    is_bot = id in (BOT, OTHER_BOT)
    return {"id": id, "username": NAMES[id], "discriminator": "0", "avatar": None, "bot": is_bot}


def private(person):
    return f"7{person}"


class Refusal(Exception):
    """Its arguments are a status, a code and a message."""


class DiscordApi(Loopback):
    def __init__(self):
        self.channels = defaultdict(list)  # each one's messages, oldest first
        self.threads = {}  # the channel of each that was opened on a message, whose id it has
        self.files, self.file_host = {}, None
        self.faults = []  # for the next messages: "lost answer", a Refusal, or a 429's seconds
        self.callbacks, self.pinged, self.previewed = [], [], []
        self.identified = self.resumed = self.typing = 0
        self.allows_content = False  # the switch in the developer portal
        self.on_ready = []  # events for the next session
        self._session, self._intents, self._write = None, 0, None
        self._nonces, self._last_id, self._paused_until = {}, 0, 0

    # What people do.

    async def say(self, text, person=OWNER, channel=None, files=(), **more):
        message = self._add(channel or private(person), person, text, **more)
        for name, media_type, data in files:
            self.files[id := self._id()] = data
            file = {"id": id, "filename": name, "size": len(data), "content_type": media_type}
            message["attachments"].append({**file, "url": "expired", "proxy_url": "expired"})
        await self.tell("MESSAGE_CREATE", message)
        return message

    async def edit(self, message, text):
        message.update(self._content(text), edited_timestamp=datetime.now(UTC).isoformat())
        await self.tell("MESSAGE_UPDATE", message)

    async def press(self, person, label):
        everything = (each for channel in self.channels.values() for each in channel)
        asked = max((each for each in everything if each["components"]), key=lambda m: m["id"])
        buttons = [key for row in asked["components"] for key in row["components"]]
        data = next(key["custom_id"] for key in buttons if key["label"] == label)
        press = {"id": self._id(), "application_id": BOT, "type": 3, "token": "t0k", "version": 1}
        press |= {"channel_id": asked["channel_id"], "attachment_size_limit": 1, "message": asked}
        press["data"] = {"custom_id": data, "component_type": 2}
        if asked["channel_id"].startswith("7"):
            press["user"] = user(person)
        else:
            press |= {"guild_id": SERVER, "member": {"user": user(person), "roles": [], "flags": 0}}
        await self._dispatch("INTERACTION_CREATE", press)

    def sent(self, channel):
        return [each for each in self.channels[channel] if each["author"]["id"] == BOT]

    def texts(self, channel):
        return [each["content"] for each in self.sent(channel)]

    async def tell(self, event, message):
        is_private = message["channel_id"].startswith("7")
        if self._intents & (_DIRECT_MESSAGES if is_private else _GUILD_MESSAGES):
            seen = self._seen(message, self._intents & _CONTENT)
            await self._dispatch(event, seen if is_private else {**seen, "guild_id": SERVER})

    async def drop(self, code=4000, resumable=True):
        self._write = None
        self._session = self._session if resumable else None
        await self.sockets[-1].close(code=code)

    # The gateway.

    async def _dispatch(self, event, data):
        if self._session is not None:
            frame = {"op": 0, "t": event, "s": len(self._session) + 1, "d": data}
            self._session.append(frame)
            if self._write:
                await self._write(frame)

    async def _gateway(self, request):
        assert (request.query["v"], request.query["encoding"]) == ("10", "json")
        socket, stream = self.web.WebSocketResponse(), zlib.compressobj()
        await socket.prepare(request)
        self.sockets.append(socket)

        async def write(frame):
            if socket.closed:
                return
            if request.query.get("compress") != "zlib-stream":
                await socket.send_json(frame)
                return
            data = stream.compress(json.dumps(frame).encode())
            await socket.send_bytes(data + stream.flush(zlib.Z_SYNC_FLUSH))

        await write({"op": 10, "d": {"heartbeat_interval": 1000}})
        async for frame in socket:
            op, data = frame.json()["op"], frame.json()["d"]
            if op == 1:
                await write({"op": 11})
            elif data["token"] != TOKEN:
                await socket.close(code=4004)
            elif op == 2 and data["intents"] & _CONTENT and not self.allows_content:
                await socket.close(code=4014)
            elif op == 2:
                await self._identify(data, write)
            elif self._session is None:
                await write({"op": 9, "d": False})
            else:
                self.resumed += 1
                for missed in self._session[data["seq"] :]:
                    await write(missed)
                self._write = write
                await self._dispatch("RESUMED", {})
        return socket

    async def _identify(self, data, write):
        self.identified += 1
        self._session, self._intents, self._write = [], data["intents"], write
        ready = {"v": 10, "user": user(BOT), "session_id": "s", "guilds": []}
        await self._dispatch("READY", {**ready, "resume_gateway_url": f"ws{self.url[4:]}/gateway"})
        while self.on_ready:
            await self.tell(*self.on_ready.pop(0))

    # HTTP.

    async def handle(self, request):
        if request.path.startswith("/gateway"):
            return await self._gateway(request)
        if request.path.startswith("/attachments/"):
            assert "Authorization" not in request.headers
            assert request.query["hm"] == "signed"
            return self.web.Response(body=self.files[request.path.split("/")[2]])
        assert request.headers["User-Agent"].startswith("DiscordBot (")
        if request.content_type == "multipart/form-data":
            form = await request.post()
            body, file = json.loads(form["payload_json"]), form["files[0]"]
            assert body["attachments"] == [{"id": 0, "filename": file.filename}]
            with file.file as stream:
                body["upload"] = (file.filename, stream.read().hex())
        else:
            body = await request.json() if request.can_read_body else None
        try:
            if request.headers.get("Authorization") != f"Bot {TOKEN}":
                raise Refusal(401, 0, "401: Unauthorized")
            route = [request.method, *request.path.removeprefix("/api/v10/").split("/")]
            answer = self._answer(route, request.query, body)
        except Refusal as refusal:
            status, code, message = refusal.args
            wait = {"retry_after": self._paused_until - time.time()} if status == 429 else {}
            return self.json({"code": code, "message": message, **wait}, status, {"Via": "1.1"})
        if answer == "lost answer":
            request.transport.abort()
        return self.web.Response(status=204) if answer is None else self.json(answer)

    def _answer(self, route, query, body):
        match route:
            case ["GET", "users", "@me"]:
                return user(BOT)
            case ["GET", "oauth2", "applications", "@me"]:
                empty = (
                    "description",
                    "icon",
                    "bot_public",
                    "bot_require_code_grant",
                    "verify_key",
                )
                return {"id": BOT, "name": "vault", "owner": user(OWNER), **dict.fromkeys(empty)}
            case ["GET", "users", "@me", "guilds"]:
                return [{"id": SERVER}]
            case ["GET", "guilds", _, "channels"]:
                return [self._channel(HIDDEN, 0), self._channel(GENERAL, 0)]
            case ["GET", "guilds", id, "roles"] if id == SERVER:
                return [
                    {"id": OWN_ROLE, "managed": True, "tags": {"bot_id": BOT}},
                    {"id": OTHER_ROLE, "managed": True, "tags": {"bot_id": OTHER_BOT}},
                    {"id": SHARED_ROLE, "managed": False},
                ]
            case ["GET", "guilds", _, "threads", "active"]:
                return {"threads": [self._channel(THREAD, 11)]}
            case ["POST", "users", "@me", "channels"] if body["recipient_id"] in NAMES:
                return self._channel(private(body["recipient_id"]), 1)
            case ["POST", "interactions", _, "t0k", "callback"]:
                assert body["type"] in (6, 7)
                self._check_buttons(body.get("data", {}).get("components", []))
                return self.callbacks.append(body)
            case [_, "channels", id, *_] if id == HIDDEN:
                raise Refusal(403, 50001, "Missing Access")
            case [_, "channels", id, *_] if id not in (
                GENERAL,
                THREAD,
                *self.threads,
                *map(private, NAMES),
            ):
                raise Refusal(404, 10003, "Unknown Channel")
            case ["GET", "channels", id] if id in self.threads:
                return {**self._channel(id, 11), "parent_id": self.threads[id]}
            case ["POST", "channels", _, "typing"]:
                self.typing += 1
                return None
            case ["POST", "channels", id, "messages"]:
                return self._create(id, body)
            case ["GET", "channels", id, "messages"]:
                assert 1 <= int(query["limit"]) <= 100
                before = int(query.get("before", 2**63))
                older = [each for each in self.channels[id] if int(each["id"]) < before]
                page = older[::-1][: int(query["limit"])]
                return [self._seen(each, self.allows_content) for each in page]
            case ["GET", "channels", channel, "messages", id]:
                for message in self.channels[channel]:
                    if message["id"] == id:
                        return {**message, "attachments": self._signed(message)}
        raise Refusal(404, 0, "Unknown")

    def _create(self, channel, body):
        assert time.time() >= self._paused_until, "It did not wait out a 429."
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, float):
            self._paused_until = time.time() + fault
            raise Refusal(429, 0, "You are being rate limited.")
        if isinstance(fault, Refusal):
            raise fault
        text, nonce = body["content"], body.get("nonce", "")
        assert (text.strip() or "upload" in body) and len(text) <= 2000 and len(nonce) <= 25
        self._check_buttons(body.get("components", []))
        if body.get("enforce_nonce") and nonce in self._nonces:
            return self._nonces[nonce]
        mentions = body.get("allowed_mentions", {"parse": ["all"], "replied_user": True})
        if mentions.get("parse"):
            self.pinged += re.findall(r"@everyone|@here|<@[!&]?\d+>", text)
        if reference := body.get("message_reference"):
            assert reference["message_id"].isdecimal()
            self.pinged += ["the author"] * mentions.get("replied_user", False)
        if not body.get("flags", 0) & 4:
            self.previewed += re.findall(r"https?://\S+", text)
        kept = {"flags": body.get("flags", 0), "components": body.get("components", [])}
        message = self._nonces[nonce] = self._add(channel, BOT, text, **kept)
        message["upload"] = body.get("upload")
        message["answers"] = reference and reference["message_id"]
        self.spawn(self.tell("MESSAGE_CREATE", message))
        return fault or message

    def _check_buttons(self, rows):
        assert len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows)
        for key in (key for row in rows for key in row["components"]):
            assert 0 < len(key["label"]) <= 80 and 0 < len(key["custom_id"]) <= 100

    def _signed(self, message):
        host = self.file_host or self.url
        files = message["attachments"]
        return [{**file, "url": f"{host}/attachments/{file['id']}?hm=signed"} for file in files]

    def _seen(self, message, reads_content):
        """Without the intent, a bot reads its own, direct messages, and those that name it."""
        people = [each["id"] for each in (message["author"], *message["mentions"])]
        seen = dict(message)
        if not (reads_content or BOT in people or message["channel_id"].startswith("7")):
            seen |= {"content": "", "attachments": []}
        if answered := message.get("referenced_message"):
            seen["referenced_message"] = self._seen(answered, reads_content)
        return seen

    def _channel(self, id, type):
        latest = self.channels[id][-1]["id"] if self.channels[id] else None
        return {"id": id, "type": type, "last_message_id": latest}

    def _content(self, text):
        named = [user(id) for id in re.findall(r"<@!?(\d+)>", text) if id in NAMES]
        roles = re.findall(r"<@&(\d+)>", text)
        return {"content": text, "mentions": named, "mention_roles": roles}

    def _add(self, channel, person, text, **more):
        message = {"id": self._id(), "channel_id": channel, "author": user(person), "type": 0}
        message |= {"timestamp": datetime.now(UTC).isoformat(), "edited_timestamp": None}
        message |= {name: [] for name in ("attachments", "embeds", "mention_roles", "components")}
        message |= dict.fromkeys(("pinned", "tts", "mention_everyone"), False)
        self.channels[channel].append(message := message | self._content(text) | more)
        return message

    def _id(self):
        now = (int(time.time() * 1000) + 1 - 1_420_070_400_000) << 22
        self._last_id = max(self._last_id + 1, now)
        return str(self._last_id)


if __name__ == "__main__":  # the real command line, with discord.py pointed at a stand-in
    from vaultos.cli import main

    point_at(sys.argv.pop(1))
    main()
