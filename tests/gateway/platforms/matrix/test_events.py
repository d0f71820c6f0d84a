from types import SimpleNamespace

import pytest

from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.platforms.matrix.adapter import Matrix
from vaultos.gateway.platforms.matrix.events import parse_event
from vaultos.gateway.platforms.matrix.rooms import Room

pytestmark = pytest.mark.anyio

ME, ADA, SAM = "@agent:home.test", "@ada:home.test", "@sam:home.test"
PRIVATE = Room("!a", frozenset({ADA}), "Jeeves", False)
GROUP = Room("!b", frozenset({ADA, SAM}), "Jeeves", False)
THREAD = {"rel_type": "m.thread", "event_id": "$root", "is_falling_back": True}


def event(body, id="$new", sender=ADA, time=9000, relation=None, **more):
    content = {"msgtype": "m.text", "body": body, **more}
    content |= {"m.relates_to": relation} if relation else {}
    return {"event_id": id, "sender": sender, "origin_server_ts": time, "content": content}


async def read(new, room=PRIVATE, earlier=()):
    async def lookup(id):
        return next((each for each in earlier if each["event_id"] == id), {})

    return await parse_event(new, room, ME, lookup)


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("jeeves: /note tea", {}),
        ("@agent /note tea", {}),
        (f"{ME} /note tea", {}),
        (f"[Jeeves](https://matrix.to/#/{ME}) /note tea", {}),
        ("/note tea", {"m.mentions": {"user_ids": [ME]}}),
        (
            "J /note tea",
            {"formatted_body": '<a href="https://matrix.to/#/%40agent:home.test">J</a>'},
        ),
    ],
)
async def test_a_mention_addresses_us_and_is_taken_out(body, more):
    message = await read(event(body, **more), GROUP)
    assert (message.addressed, message.group, message.text) == (True, True, "/note tea")


@pytest.mark.parametrize("body", ["agent orange", "ask Jeeves", f"{ME}.other hello", "@room hello"])
async def test_other_talk_in_a_group_does_not(body):
    assert not (await read(event(body), GROUP)).addressed


async def test_in_private_our_name_is_an_ordinary_word():
    message = await read(event("Agent: call about the flat"))
    assert message.addressed and message.text == "Agent: call about the flat"


async def test_a_reply_carries_what_it_answers_as_outside_text():
    reply = event(f"> <{SAM}> {ME}\n\nwhy?", relation={"m.in_reply_to": {"event_id": "$old"}})
    message = await read(reply, GROUP, [event("theirs", "$old", SAM)])
    assert (message.text, message.quoted, message.addressed) == ("why?", f"{SAM}: theirs", False)
    assert (await read(reply, GROUP, [event(7, "$old", SAM)])).text == "why?"


async def test_a_thread_quotes_its_start_once():
    earlier = [event("start", "$root"), event("later", "$later")]
    first, second = [
        await read(
            event("x", relation=THREAD | {"m.in_reply_to": {"event_id": id}}), earlier=earlier
        )
        for id in ("$root", "$later")
    ]
    assert first.chat == second.chat and first.chat.topic == "$root"
    assert (first.quoted, second.quoted) == (f"{ADA}: start", "")


async def test_an_edit_has_the_place_and_time_of_its_own_senders_message():
    new = {"m.new_content": {"msgtype": "m.text", "body": "pears"}}
    edit = event("* pears", relation={"rel_type": "m.replace", "event_id": "$old"}, **new)
    message = await read(edit, earlier=[event("quinces", "$old", time=1000, relation=THREAD)])
    assert (message.text, message.edit_of, message.chat.topic) == ("pears", "$old", "$root")
    assert message.time.timestamp() == 1
    assert await read(edit, earlier=[event("quinces", "$old", SAM)]) is None


async def test_a_voice_message_and_a_place():
    about = {"info": {"mimetype": "audio/ogg"}, "org.matrix.msc3245.voice": {}}
    message = await read(event("Voice message", msgtype="m.audio", url="mxc://a/b", **about))
    [voice] = message.attachments
    assert (message.text, voice.kind, voice.name) == ("", "voice", "Voice message.ogg")
    place = await read(event("Here", msgtype="m.location", geo_uri="geo:51.5,-0.1;u=35"))
    assert "mlat=51.5&mlon=-0.1" in place.text


async def test_a_notice_and_a_removed_message_are_not_answered():
    assert await read(event("I am a bot", msgtype="m.notice")) is None
    assert await read(event("") | {"content": {}}) is None


@pytest.mark.parametrize("homeserver", ["", "home.test", "http://home.test"])
def test_the_token_is_not_sent_in_the_clear(config, monkeypatch, homeserver):
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", "syt_token")
    services = SimpleNamespace(config=config, store=None)
    with pytest.raises(ConfigError, match="https://"):
        Matrix(Link(services, "matrix", Fields({"homeserver": homeserver}, "config.toml")))


async def test_only_a_chosen_reply_to_us_says_which_message_it_answers():
    relation, keyed = {"m.in_reply_to": {"event_id": "$root"}}, {"vaultos.key": "abc"}
    ours, others = (event("May I?", "$root", sender, **keyed) for sender in (ME, SAM))
    reply, in_thread = event("yes", relation=relation), event("yes", relation=THREAD | relation)
    assert (await read(reply, earlier=[ours])).reply_to_key == "abc"
    assert not (await read(reply, earlier=[others])).reply_to_key
    assert not (await read(in_thread, earlier=[ours])).reply_to_key


async def test_a_gallerys_files_and_a_hidden_address_are_kept():
    item = {"itemtype": "m.image", "body": "a.png", "url": "mxc://home.test/a"}
    html = '<a href="https://a.test/?b&amp;c">these</a>'
    message = await read(event("these", msgtype="m.gallery", itemtypes=[item], formatted_body=html))
    assert (message.text, message.attachments[0].name) == ("these\nhttps://a.test/?b&c", "a.png")
