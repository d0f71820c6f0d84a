import pytest

from tests.gateway.platforms.telegram.bot_api import BOT, GROUP, entity
from vaultos.gateway.messages import Chat
from vaultos.gateway.platforms.telegram.updates import UpdateParser

CHANNEL = {"title": "Bee [news]", "username": "bees"}
PLACE = {"latitude": 51.5, "longitude": -0.1}


@pytest.fixture
def read(api):
    parser = UpdateParser(BOT, lambda id: False)

    def read(*arguments, **more):
        api.say(*arguments, **more)
        return parser.parse(api.history[-1])

    return read


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"sender_user": {"first_name": "Ann", "last_name": "Lee"}}, "Ann Lee"),
        ({"sender_user_name": "Hidden\nOne"}, "Hidden One"),
        ({"sender_chat": {"title": "Club"}, "author_signature": "Bo"}, "Club (Bo)"),
        ({"chat": CHANNEL, "message_id": 5}, r"[Bee \[news\]](https://t.me/bees/5)"),
    ],
)
def test_a_forward_names_its_origin(read, origin, expected):
    assert read("hi", forward_origin=origin).forwarded == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            {"location": PLACE, "venue": {"location": PLACE, "title": "Pub", "address": "1 Way"}},
            "[Pub, 1 Way](https://www.openstreetmap.org/?mlat=51.5&mlon=-0.1&zoom=16) (51.5, -0.1)",
        ),
        ({"contact": {"first_name": "Bo", "phone_number": "+44 1"}}, "Contact: Bo, +44 1"),
        ({"poll": {"question": "Tea?", "options": [{"text": "Yes"}]}}, "Poll: Tea?\n- Yes"),
        ({"sticker": {"emoji": "🙂"}}, "🙂"),
        ({"story": {}}, "(a Telegram story, which vaultos cannot read)"),
    ],
)
def test_what_is_no_text_is_described(read, content, expected):
    assert read(**content).text == expected


def test_files_are_named_and_the_largest_photo_is_taken(read, api):
    (photo,) = read(photo=api.photo(b"large"), date=0).attachments
    assert (photo.name, api.files[photo.ref]) == ("Photo 1970-01-01 1.jpg", b"large")
    (voice,) = read(voice=api.file(b"x", mime_type="audio/ogg"), date=0).attachments
    assert (voice.kind, voice.name) == ("voice", "Voice 1970-01-01 2.ogg")
    assert read(document=api.file(b"x", mime_type="image/png")).attachments[0].kind == "image"


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        ("🌱 lunch?", {}, None),
        ("@vault_bot, what is due?", {}, "what is due?"),
        ("@vault_bottle hi", {}, None),
        ("/ask@Vault_bot why", {}, "/ask why"),
        ("/ask why", {}, "/ask why"),
        ("/ask@other_bot why", {}, None),
        ("/weather", {}, None),
        ("and?", {"reply_to_message": {"message_id": 1, "from": BOT}}, "and?"),
        (
            "x",
            {"reply_to_message": {"message_id": 1, "from": BOT, "forum_topic_created": {}}},
            None,
        ),
        ("@vault_bot /note x", {"forward_origin": {"sender_user_name": "Ann"}}, None),
        ("Vault hi", {"entities": [entity("Vault", "Vault", "text_mention", user=BOT)]}, "hi"),
    ],
)
def test_in_a_group_only_what_addresses_the_bot_counts(read, text, more, expected):
    message = read(text, chat=GROUP, **more)
    assert (message.text if message.addressed else None) == expected


def test_an_album_is_addressed_by_its_caption(read, api):
    def part(album, text=""):
        return read(text, chat=GROUP, photo=api.photo(b"x"), media_group_id=album).addressed

    assert [part("a", "@vault_bot see"), part("a"), part("b")] == [True, True, False]


def test_a_topic_is_a_conversation_and_a_chain_of_replies_is_not(read):
    assert read("a", message_thread_id=4, is_topic_message=True).chat == Chat("111", "4")
    assert read("a", message_thread_id=4).chat == Chat("111")


def test_a_reply_brings_what_it_answers_as_outside_text(read, api):
    first = api.say("the plan", voice=api.file(b"x"))
    message = read("/note", reply_to_message=first)
    assert (message.quoted, message.attachments[0].kind) == ("the plan", "audio")
    assert read("so", reply_to_message=first, quote={"text": "plan"}).quoted == "plan"


def test_what_nobody_said_is_dropped(read, api):
    assert read(new_chat_title="Club") is None
    assert read("/ask x", chat=GROUP, sender_chat={"id": GROUP}) is None
    api.edit(api.say(location=PLACE), "")
    assert UpdateParser(BOT, lambda id: False).parse(api.history[-1]) is None
