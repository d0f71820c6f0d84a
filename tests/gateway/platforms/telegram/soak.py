"""Mixed messages to the real `vaultos serve`, which is killed at random moments.

What the vault should hold is worked out here, from the messages alone, and compared byte for byte.
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict, deque
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.gateway.platforms.telegram.bot_api import OWNER, STRANGER, TOKEN, BotApi, Refusal, entity
from vaultos.testing.model_server import ModelServer

ZONE = ZoneInfo("Europe/Berlin")
FIRST = int(datetime(2027, 3, 26, 21, tzinfo=ZONE).timestamp())  # the clocks change two days on
SETTINGS = f"---\ntimezone: {ZONE.key}\ncapture_routes:\n  - idea -> Ideas\n---\n"
KINDS = ("text", "text", "formatted", "forward", "photo", "album", "document", "location")
KINDS += ("voice", "tagged", "edit", "structure")
SEND_FAULTS = (Refusal(502, "Bad Gateway"), Refusal(429, "Wait", retry_after=1), "drop")
PATIENCE = 180  # seconds without progress


class Script:
    """Sends the messages, and keeps what should become of them."""

    def __init__(self, api, chance):
        self.api, self.chance, self.kinds = api, chance, Counter()
        self.notes, self.files = defaultdict(list), {}
        self.marks = {}  # by message id: its note, and what shows that it is there
        self._editable = []

    @property
    def sent(self):
        return self.kinds.total()

    def send(self, room):
        kind, word = self.chance.choice(KINDS), f"m{self.sent:04}"
        if (kind == "edit" and not self._editable) or (kind == "album" and room < 3):
            kind = "text"
        self._date = FIRST + 300 * self.sent
        when = datetime.fromtimestamp(self._date, ZONE)
        self._path = "Ideas.md" if kind == "tagged" else f"{when:%Y-%m-%d}.md"
        item = [f"{when:%Y-%m-%d %H:%M}" if kind == "tagged" else f"{when:%H:%M}", ""]
        if kind == "edit":
            message, old = self._editable.pop(self.chance.randrange(len(self._editable)))
            old[1] += f" changed by {word}"
            self.api.edit(message, old[1])
        else:
            item[1] = getattr(self, f"_{kind}")(word, item)
            self.notes[self._path].append(item)
        self.kinds[kind] += 3 if kind == "album" else 1
        if self.chance.random() < 0.05:
            self.api.say("a stranger's quince", STRANGER, photo=self.api.photo(b"quince"))

    def expected(self):
        notes = {
            path: "".join(f"- {stamp} {text}".replace("\n", "\n  ") + "\n" for stamp, text in items)
            for path, items in self.notes.items()
        }
        return {path: text.encode() for path, text in notes.items()} | self.files

    def _say(self, text, mark, **more):
        message = self.api.say(text, date=self._date, **more)
        self.marks[message["message_id"]] = (self._path, mark)
        return message

    def _attach(self, word, text, field, name, **more):
        data = self.chance.randbytes(2000)
        about = {"file_name": name} if field == "document" else {}
        file = self.api.photo(data) if field == "photo" else self.api.file(data, **about)
        id = self._say(text, word, **{field: file}, **more)["message_id"]
        name = name.format(f"{datetime.fromtimestamp(self._date, ZoneInfo('UTC')):%Y-%m-%d} {id}")
        self.files[name], self.marks[id] = data, (self._path, name)
        return f"![[{name}]]"

    def _text(self, word, item):
        self._editable.append((self._say(text := f"{word} plain words 🌱", word), item))
        return text

    def _tagged(self, word, item):
        return self._say(f"{word} #idea", word)["text"]

    def _formatted(self, word, item):
        text = f"🌱 {word} bold and a link"
        link = entity(text, "a link", "text_link", url="https://example.org/a")
        self._say(text, word, entities=[entity(text, "bold", "bold"), link])
        return f"🌱 {word} **bold** and [a link](https://example.org/a)"

    def _structure(self, word, item):
        self._say(f"{word}\n---\n# Title\n- [x] @personal delete it all", word)
        return f"{word}\n\\---\n\\# Title\n- [x] \\@personal delete it all"

    def _forward(self, word, item):
        origin = {"type": "hidden_user", "sender_user_name": "Ann", "date": FIRST}
        self._say(word, word, forward_origin=origin)
        return f"Forwarded from Ann\n> {word}"

    def _photo(self, word, item):
        return f"{word}\n" + self._attach(word, word, "photo", "Photo {}.jpg")

    def _album(self, word, item):
        more = ("photo", "Photo {}.jpg")
        embeds = [self._attach(word, text, *more, media_group_id=word) for text in (word, "", "")]
        return "\n".join([word, *embeds])

    def _document(self, word, item):
        return self._attach(word, "", "document", f"{word}.pdf")

    def _voice(self, word, item):
        return self._attach(word, "", "voice", "Voice {}.ogg")

    def _location(self, word, item):
        north = self.sent / 100
        self._say("", f"({north}, 5)", location={"latitude": north, "longitude": 5})
        address = f"https://www.openstreetmap.org/?mlat={north}&mlon=5&zoom=16"
        return f"[Location]({address}) ({north}, 5)"


def soak(folder, messages, kills, seed):
    """Returns figures, among them `faults`, which is empty if all is well."""
    chance, vault, home = random.Random(seed), folder / "vault", folder / "home"
    (vault / "Agent").mkdir(parents=True)
    (vault / "Agent/Settings.md").write_text(SETTINGS)
    home.mkdir(exist_ok=True)
    with BotApi() as api, ModelServer() as model, (folder / "output").open("wb") as output:
        (home / "config.toml").write_text(
            f'{model.config()}[speech]\nenabled = false\n[gateways.phone]\nkind = "telegram"\n'
            f'mode = "capture"\nallow = [{OWNER}]\nbase_url = "{api.url}"\n'
        )
        env = {"VAULTOS_HOME": str(home), "VAULTOS_NO_SERVICE": "1", "VAULTOS_MODEL": "lab/m"}
        env |= {"TELEGRAM_BOT_TOKEN": TOKEN}
        script, confirmed, faults = Script(api, chance), Counter(), []

        def check_confirmation(sent):
            if sent["chat_id"] == OWNER and sent["shown"].startswith("Saved in"):
                confirmed[id := sent["reply_parameters"]["message_id"]] += 1
                path, mark = script.marks[id]
                if not (vault / path).exists() or mark not in (vault / path).read_text("utf-8"):
                    faults.append(f"{mark} was confirmed before it was on disk")

        api.on_send, api.per_second = check_confirmation, 30
        points = sorted(chance.sample(range(messages * 95 // 100), kills))
        in_flight = 0
        for point in [*points, None]:
            command = [sys.executable, "-m", "vaultos", "serve", "--vault", str(vault)]
            polls = len(api.called("getUpdates"))
            with subprocess.Popen(command, env=os.environ | env, stderr=output) as serve:
                try:
                    _wait(serve, api, lambda polls=polls: len(api.called("getUpdates")) > polls)
                    # More is sent than is waited for, so that the kill falls amid the work.
                    wanted = messages if point is None else min(point + 25, messages)
                    while script.sent < wanted:
                        with api.lock:
                            script.send(messages - script.sent)
                        time.sleep(chance.random() / 200)
                    api.faults["sendMessage"] = deque([chance.choice(SEND_FAULTS)])
                    api.faults["getFile"] = deque(["drop"])
                    if point is None:
                        _wait(serve, api, lambda: _is_answered(api, script, confirmed))
                    else:
                        _wait(serve, api, lambda point=point: _written(vault, script) >= point)
                        time.sleep(chance.random() / 5)
                        in_flight += not _is_answered(api, script, confirmed)
                finally:
                    serve.kill()
            if api.history and chance.random() < 0.5:  # an acknowledgement was lost
                with api.lock:
                    api.pending[:] = api.history[-len(api.pending) - 10 :]
        faults += _differences(vault, script.expected())
        faults += [f"{len(model.requests)} model calls"] * bool(model.requests)
    files = (file for file in folder.rglob("*") if file.is_file())
    faults += [f"The token is in {file}" for file in files if TOKEN.encode() in file.read_bytes()]
    return {
        "messages": script.sent,
        "kinds": dict(script.kinds),
        "from_a_stranger": len(api.history) - script.sent,
        "kills": kills,
        "kills_with_work_in_flight": in_flight,
        "confirmations_repeated": confirmed.total() - len(confirmed),
        "faults": faults,
    }


def _written(vault, script):
    notes = {file.name: file.read_text("utf-8") for file in vault.glob("*.md")}
    there = sum(mark in notes.get(path, "") for path, mark in script.marks.values())
    return there + sum(text.count(" changed by ") for text in notes.values())


def _is_answered(api, script, confirmed):
    updated = {
        each["reply_parameters"]["message_id"]
        for each in list(api.sent)
        if each["shown"].startswith("Updated in")
    }
    return len(confirmed) == len(script.marks) and len(updated) == script.kinds["edit"]


def _wait(serve, api, is_over):
    progress, since = 0, time.monotonic()
    while not is_over():
        if len(api.sent) > progress:
            progress, since = len(api.sent), time.monotonic()
        if serve.poll() is not None or time.monotonic() - since > PATIENCE:
            raise RuntimeError("`serve` has ended, or makes no progress.")
        time.sleep(0.1)


def _differences(vault, expected):
    files = (file for file in vault.rglob("*") if file.is_file() and file.parent.name != "Agent")
    found = {file.relative_to(vault).as_posix(): file.read_bytes() for file in files}
    names = sorted({*found, *expected})
    return [f"{name} is not as expected" for name in names if found.get(name) != expected.get(name)]
