"""A stand-in for Telegram's Bot API on loopback. It enforces the documented rules."""

import json
import math
import re
import time
from collections import defaultdict, deque
from contextlib import suppress
from email import message_from_bytes, policy
from itertools import count
from socketserver import ThreadingTCPServer
from threading import Condition, Thread
from urllib.parse import unquote

from tests.gateway.platforms.telegram.markup_rules import visible
from tests.loopback import QuietHandler

TOKEN = "7001:AAE-stand_in_secret_0123456789abcdefg"
BOT = {"id": 7001, "is_bot": True, "first_name": "Vault", "username": "Vault_bot"}
OWNER, STRANGER, GROUP = 111, 222, -100333

_FOUND = {"bot_command": r"(?<!\S)/\w+(@\w+)?", "mention": r"(?<!\S)@\w+", "hashtag": r"#\w+"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def entity(text, words, kind, **more):
    offset = units(text[: text.index(words)])
    return {"type": kind, "offset": offset, "length": units(words), **more}


class BotApi:
    def __init__(self):
        self.token, self.bot = TOKEN, BOT
        self.pending, self.history = [], []  # updates: unacknowledged, and all
        self.sent, self.calls = [], []
        self.files, self.blocked, self.migrated = {}, set(), {}
        self.faults = defaultdict(deque)  # by method: a Refusal, or "drop" to cut the line
        self.webhook, self.allowed, self.refuses_html = "", ["message"], False
        self.per_second = math.inf  # messages to one chat, beyond which comes a 429
        self.ignored_pauses = 0
        self.on_send = lambda message: None
        self.update_ids, self.message_ids = count(500), defaultdict(lambda: count(1))
        self._recent, self._paused = defaultdict(deque), {}
        self.lock, self._poller, self._closed = Condition(), None, False
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        with self.lock:
            self._closed = True
            self.lock.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def say(self, text="", sender=OWNER, chat=None, entities=(), **more):
        """A person's message. With a file among `more`, the text is its caption."""
        chat = chat or sender
        message = {
            "message_id": next(self.message_ids[chat]),
            "from": {"id": sender, "is_bot": False, "first_name": f"Person {sender}"},
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            "date": int(time.time()),
        }
        message |= more
        self.push({"message": (message := _worded(message, text, entities))})
        return message

    def edit(self, message, text, entities=()):
        edited = _worded(message, text, entities) | {"edit_date": int(time.time())}
        self.push({"edited_message": edited})

    def press(self, sender, label):
        asked = next(each for each in reversed(self.sent) if "reply_markup" in each)
        keys = [key for row in asked["reply_markup"]["inline_keyboard"] for key in row]
        data = next(key["callback_data"] for key in keys if key["text"] == label)
        query = {"id": "9", "from": {"id": sender}, "message": asked["message"], "data": data}
        self.push({"callback_query": query})

    def file(self, data, **more):
        self.files[id := f"file{len(self.files)}"] = data
        return {"file_id": id, "file_unique_id": id, "file_size": len(data), **more}

    def photo(self, data):
        return [self.file(b"thumb", width=9, height=9), self.file(data, width=900, height=900)]

    def push(self, update):
        with self.lock:
            update = {"update_id": next(self.update_ids), **update}
            self.pending.append(update)
            self.history.append(update)
            self.lock.notify_all()

    def texts(self, chat=OWNER):
        return [each["shown"] for each in self.sent if each["chat_id"] == chat]

    def documents(self, chat=OWNER):
        """The name and bytes of each file that was sent."""
        return [e["document"] for e in self.sent if e["chat_id"] == chat and "document" in e]

    def called(self, method):
        return [values for name, values in self.calls if name == method]

    def answer(self, token, method, values):
        with self.lock:
            if token != self.token:
                raise Refusal(401, "Unauthorized")
            self.calls.append((method, values))
            if self.faults[method]:
                fault = self.faults[method].popleft()
                raise ConnectionAbortedError if fault == "drop" else fault
            if method in _NO_EFFECT:
                return True
            if not (handler := getattr(self, f"_{method}", None)):
                raise Refusal(404, "Not Found")
            return handler(**values)

    def _getMe(self):
        return self.bot

    def _getWebhookInfo(self):
        return {"url": self.webhook, "pending_update_count": len(self.pending)}

    def _deleteWebhook(self):
        self.webhook = ""
        return True

    def _getUpdates(self, offset=0, timeout=0, limit=100, allowed_updates=None):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.allowed = self.allowed if allowed_updates is None else allowed_updates
        self.pending[:] = [each for each in self.pending if each["update_id"] >= offset]
        self._poller = this = object()
        self.lock.notify_all()

        def ready():
            wanted = (each for each in self.pending if set(each) & set(self.allowed))
            return [each for each in wanted if each["update_id"] >= offset][: min(limit, 100)]

        self.lock.wait_for(
            lambda: ready() or self._poller is not this or self._closed, min(timeout, 50)
        )
        if self._poller is not this:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return ready()

    def _getFile(self, file_id):
        if file_id not in self.files:
            raise Refusal(400, "Bad Request: invalid file_id")
        if len(self.files[file_id]) > 20 * 2**20:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_path": f"files/{file_id}"}

    def _sendMessageDraft(self, chat_id, draft_id, text, parse_mode=None, message_thread_id=None):
        if chat_id < 0 or not draft_id:
            raise Refusal(400, "Bad Request: TEXTDRAFT_PEER_INVALID")
        return bool(self._shown(text, parse_mode))

    def _sendMessage(self, chat_id, text, parse_mode=None, **more):
        return self._accept(chat_id, text, parse_mode, self._shown(text, parse_mode), more)

    def _sendDocument(self, chat_id, document, caption="", parse_mode=None, **more):
        """`document` is the file's name and bytes. It is `shown` as its caption and name."""
        name, data = document
        if not data:
            raise Refusal(400, "Bad Request: file must be non-empty")
        if len(data) > 50 * 2**20:
            raise Refusal(413, "Request Entity Too Large")
        shown = f"{caption and self._shown(caption, parse_mode)} {name}".strip()
        return self._accept(chat_id, caption, parse_mode, shown, {"document": document, **more})

    def _sendVoice(self, chat_id, voice, caption="", parse_mode=None, **more):
        data = voice[1]
        if not (data.startswith(b"ID3") or (data.startswith(b"OggS") and b"OpusHead" in data[:64])):
            raise Refusal(400, "Bad Request: this would not play as a voice message")
        return self._accept(chat_id, caption, parse_mode, "(voice)", {"voice": voice, **more})

    def _accept(self, chat_id, text, parse_mode, shown, more):
        if chat_id in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat_id in self.migrated:
            raise Refusal(400, "Bad Request: upgraded", migrate_to_chat_id=self.migrated[chat_id])
        rows = more.get("reply_markup", {}).get("inline_keyboard", [])
        if any(not 0 < len(key["callback_data"].encode()) <= 64 for row in rows for key in row):
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        self._pace(chat_id)
        message = {"message_id": next(self.message_ids[chat_id]), "chat": {"id": chat_id}}
        message |= {"from": self.bot, "date": int(time.time()), "text": shown}
        sent = {"chat_id": chat_id, "text": text, "parse_mode": parse_mode, "shown": shown, **more}
        self.on_send(sent)
        self.sent.append(sent | {"message": message})
        return message

    def _shown(self, text, parse_mode):
        if len(text.encode()) > 32_768:
            raise Refusal(400, "Bad Request: text is too long")
        try:
            if parse_mode and (self.refuses_html or parse_mode != "HTML"):
                raise ValueError("refused")
            shown = visible(text) if parse_mode else text
        except ValueError as error:
            raise Refusal(400, f"Bad Request: can't parse entities: {error}") from None
        if not shown.strip():
            raise Refusal(400, "Bad Request: message text is empty")
        if units(shown) > 4096:
            raise Refusal(400, "Bad Request: message is too long")
        return shown

    def _pace(self, chat):
        now, recent = time.monotonic(), self._recent[chat]
        while recent and now - recent[0] > 1:
            recent.popleft()
        is_early = now < self._paused.get(chat, 0)
        if is_early or len(recent) >= self.per_second:
            self.ignored_pauses += is_early
            self._paused[chat] = now + 1
            raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)
        recent.append(now)


_NO_EFFECT = (
    *("setMyCommands", "sendChatAction", "setMessageReaction"),
    *("answerCallbackQuery", "editMessageReplyMarkup"),
)


def _worded(message, text, entities):
    """With the entities that Telegram finds by itself."""
    found = [
        {"type": kind, "offset": units(text[: each.start()]), "length": units(each[0])}
        for kind, pattern in _FOUND.items()
        for each in re.finditer(pattern, text)
    ]
    has_file = {"photo", "document", "voice", "video", "audio"} & set(message)
    names = ("caption", "caption_entities") if has_file else ("text", "entities")
    return message | (dict(zip(names, (text, [*entities, *found]), strict=True)) if text else {})


def _values(content_type, body):
    """A call's parameters, from JSON or from a form, where a file is its name and bytes."""
    if not (content_type or "").startswith("multipart/"):
        return json.loads(body or "{}")
    form = f"Content-Type: {content_type}\r\n\r\n".encode() + body
    values = {}
    for part in message_from_bytes(form, policy=policy.HTTP).iter_parts():
        name, data = (
            part.get_param("name", header="Content-Disposition"),
            part.get_payload(decode=True),
        )
        if part.get_filename():
            values[name] = (part.get_filename(), data)
        else:
            values[name] = data.decode() if name in ("caption", "parse_mode") else json.loads(data)
    return values


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Handler(QuietHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        api = self.server.api
        prefix, _, id = unquote(self.path).rpartition("/")
        is_known = prefix == f"/file/bot{api.token}/files" and id in api.files
        self._send(200 if is_known else 404, api.files[id] if is_known else b"")

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        token, _, method = unquote(self.path).removeprefix("/bot").partition("/")
        try:
            result = self.server.api.answer(
                token, method, _values(self.headers["Content-Type"], body)
            )
            self._send(200, json.dumps({"ok": True, "result": result}).encode())
        except Refusal as refusal:
            self._send(refusal.status, json.dumps(refusal.body).encode())

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
