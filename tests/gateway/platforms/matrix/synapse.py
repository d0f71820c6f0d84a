"""A real homeserver that knows no other, and its people."""

import json
import os
import secrets
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx2

from tests.gateway.daemons import daemon, free_port

PYTHON = (
    Path(os.environ.get("SYNAPSE_VENV") or Path(__file__).parents[4] / ".venv/synapse")
    / "bin/python"
)

_FREELY = {"per_second": 10_000, "burst_count": 10_000}


@contextmanager
def synapse(root, **more):
    """Yields its address."""
    assert PYTHON.exists(), f"Install matrix-synapse for {PYTHON}, as .ci/run does."
    port = free_port()
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    settings = {
        "server_name": "home.test",
        "listeners": [{**listener, "resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(root / "media"),
        "signing_key": f"ed25519 a_test {secrets.token_hex(22)[:43]}",
        "macaroon_secret_key": secrets.token_hex(),
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), _FREELY),
        "rc_joins": {"local": _FREELY},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _FREELY),
        **more,
    }
    (root / "homeserver.yaml").write_text(json.dumps(settings))
    command = [PYTHON, "-m", "synapse.app.homeserver", "-c", root / "homeserver.yaml"]
    with daemon(command, port, root / "log"):
        yield f"http://127.0.0.1:{port}"


class Person:
    def __init__(self, url, name):
        self.http = httpx2.Client(base_url=f"{url}/_matrix", timeout=120, trust_env=False)
        login = {"username": f"{name}{secrets.token_hex(3)}", "password": secrets.token_hex()}
        made = self.call("POST", "register", **login, auth={"type": "m.login.dummy"})
        self.id, self.token = made["user_id"], made["access_token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def call(self, method, *path, params=None, **body):
        address = "/".join(("/client/v3", *(quote(part, safe="") for part in path)))
        response = self.http.request(method, address, params=params, json=body)
        assert response.is_success, response.text
        return response.json()

    def open_room(self, *guests, **more):
        invited = [guest.id for guest in guests]
        return self.call("POST", "createRoom", preset="private_chat", invite=invited, **more)[
            "room_id"
        ]

    def join(self, room):
        self.call("POST", "rooms", room, "join")

    def say(self, room, text, type="m.room.message", **more):
        content = {"msgtype": "m.text", "body": text, **more}
        return self.call("PUT", "rooms", room, "send", type, secrets.token_hex(), **content)[
            "event_id"
        ]

    def upload(self, data):
        return self.http.post("/media/v3/upload", content=data).json()["content_uri"]

    def membership(self, room, person):
        return self.call("GET", "rooms", room, "state", "m.room.member", person.id)["membership"]

    def heard(self, room, speaker):
        """The content of each of their messages, oldest first."""
        wanted = json.dumps({"types": ["m.room.message"], "senders": [speaker.id]})
        query = {"dir": "b", "limit": 500, "filter": wanted}
        events = self.call("GET", "rooms", room, "messages", params=query)["chunk"]
        return [{**event["content"], "id": event["event_id"]} for event in reversed(events)]
