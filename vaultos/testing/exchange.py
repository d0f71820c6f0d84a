"""What the scripted model receives, and what it is told to reply."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event
from typing import Any, Literal

BEDROCK_ROUTE = "/invoke-with-response-stream"

Json = dict[str, Any]
Fault = Literal["rate_limit", "overloaded", "bad_key", "no_credit", "overflow"]


@dataclass(frozen=True)
class Reply:
    """One scripted answer, sent in whichever format is asked for. `Reply()` is an empty one."""

    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # a str goes out as it is, valid JSON or not
    reasoning: str = ""
    stop: Literal["", "length", "refusal", "pause"] = ""  # "length" leaves the last call half sent
    usage: tuple[int, int] | None = None  # input and output tokens; by default, by length
    cached: int = 0  # how many of the input tokens came from the cache

    fault: Fault | None = None  # the status and body that the real service gives
    status: int = 200  # any other status is sent with `body`
    body: Json | str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    cut: bool = False  # the stream ends cleanly, halfway through the last text or call
    drop: bool = False  # the connection breaks there
    error: bool = False  # an error event comes there
    hang: Event | None = None  # the stream waits there until this is set
    hold: Event | None = None  # nothing is sent until this is set
    delay: float = 0  # seconds before anything is sent
    events: Sequence[Json] | None = None  # sent in place of all else, to imitate an odd server


@dataclass
class Received:
    """A request that the server has received."""

    api: str  # chat, responses, anthropic or ollama
    path: str
    headers: dict[str, str]  # names in lower case
    raw: str
    at: float  # time.time() when it arrived
    rejected: str = ""  # why the server found it invalid
    abandoned: Event = field(default_factory=Event)  # set if the client left a hanging reply

    @cached_property
    def body(self) -> Json:
        return dict(json.loads(self.raw))

    @property
    def messages(self) -> list[Json]:
        return list(self.body["input" if self.api == "responses" else "messages"])

    @property
    def is_bedrock(self) -> bool:
        return self.path.endswith(BEDROCK_ROUTE)

    @property
    def key(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)

    @property
    def tokens(self) -> int:
        return len(self.raw) // 4

    def signature(self, before: int | None = None) -> str:
        """The signature for reasoning at this point of the conversation.

        Like a real one, it depends on the model, the prompt, the tools and the earlier messages.
        """
        prefix = [self.body.get(key) for key in ("model", "system", "instructions", "tools")]
        text = json.dumps(_without_cache_control([prefix, self.messages[:before]]))
        return "sig-" + hashlib.sha256(text.encode()).hexdigest()[:32]


def _without_cache_control(value: object) -> object:
    if isinstance(value, dict):
        return {
            key: _without_cache_control(item)
            for key, item in value.items()
            if key != "cache_control"
        }
    return [_without_cache_control(item) for item in value] if isinstance(value, list) else value
