from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.parser import BytesHeaderParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.platforms.mail.letters import AGENT, OWNER, answer, letter
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.messages import Chat, Outgoing
from vaultos.gateway.platforms.mail import parsing
from vaultos.gateway.platforms.mail.transport import compose

ARRIVED = datetime(2026, 5, 3, 9, tzinfo=UTC)


def read(mail):
    raw = bytes(mail)
    return parsing.parse_body(
        raw, parsing.parse_headers(BytesHeaderParser().parsebytes(raw), OWNER, ARRIVED)
    )


def html(source, **headers):
    mail = letter("The plain version", **headers)
    mail.add_alternative(source, subtype="html")
    return read(mail)


@pytest.mark.parametrize(
    ("words", "encoding", "label"),
    [
        ("“Grüße” für 5 €", "cp1252", "iso-8859-1"),
        ("Grüße 🌱", "utf-8-sig", "us-ascii"),
        ("Grüße", "utf-8", "no-such-charset"),
        ("Привет, мир", "koi8-r", "KOI8-R"),
        ("こんにちは", "iso-2022-jp", "ISO-2022-JP"),
        ("你好，镕", "gbk", "gb2312"),
    ],
)
def test_charsets_as_they_are_really_labelled(words, encoding, label):
    head = f"Subject: =?utf-8?q?Caf=C3=A9?= öl\r\nContent-Type: text/plain; charset={label}\r\n\r\n"
    message = read(head.encode() + words.encode(encoding))
    assert (message.subject, message.text) == ("Café öl", words)


def test_flowed_lines_are_joined():
    message = read(
        b"Content-Type: text/plain; format=flowed\r\n\r\n"
        b"One long \r\nline\r\nTwo\r\n> their \r\n> words\r\n-- \r\nAda"
    )
    assert (message.text, message.quoted) == ("One long line\nTwo", "their words\n\nAda")


def test_html_becomes_markdown_that_loads_nothing():
    message = html(
        "<head><style>p{}</style></head><div>See [[my_note]] and <b>this</b></div>"
        '<div><a href="https://example.test/a">page</a></div><div><br></div><ul><li>tea</li></ul>'
        '<p style="display: none">unseen</p><img src="https://example.test/pixel.gif">'
        "<table><tr><td>in&nbsp;layout</td></tr></table><script>run()</script>"
    )
    assert message.text == (
        "See [[my_note]] and **this**\n[page](https://example.test/a)\n\n- tea\n\nin layout"
    )


@pytest.mark.parametrize(
    "below",
    [
        "On Sun, 3 May 2026 at 09:00, Sam <\nsam@other.test> wrote:\n\n> theirs",
        "Am 03.05.26 um 09:00 schrieb Sam:\n>theirs",
        "Sent from my iPhone\n\n> On 3 May 2026, Sam wrote:\n>\n> theirs",
        "________________________________\nFrom: Sam\nSent: Sunday\nTo: Ada\n\ntheirs",
        "-----Original Message-----\ntheirs",
        "Begin forwarded message:\n\ntheirs",
        "-------- Weitergeleitete Nachricht --------\ntheirs",
        "-- \ntheirs",
    ],
)
def test_what_others_wrote_is_set_apart(below):
    message = read(letter(f"yes\n\n{below}"))
    assert message.text == "yes" and message.quoted.endswith("theirs")


@pytest.mark.parametrize(
    "below",
    [
        '<br><div class="gmail_quote"><div class="gmail_attr">Sam 님이 작성:<br></div>'
        '<blockquote class="gmail_quote">theirs</blockquote></div>',
        '<div class="gmail_quote"><div class="gmail_attr">-- 전달된 메일 --</div>theirs</div>',
        '<hr><div id="divRplyFwdMsg"><b>보낸 사람:</b> Sam</div><div>theirs</div>',
        '<div class="moz-cite-prefix">Sam:</div><blockquote type="cite">theirs</blockquote>',
        '<div class="yahoo_quoted"><div>theirs</div></div>',
        '<span class="gmail_signature_prefix">-- </span><div class="gmail_signature">theirs</div>',
        "<div>--&nbsp;</div><div>theirs</div>",
    ],
)
def test_it_is_set_apart_in_html_of_any_language(below):
    message = html(f"<div>yes</div>{below}")
    assert message.text == "yes" and message.quoted.endswith("theirs")


def test_own_words_stay_between_quotations_and_in_code():
    message = read(letter("> tea?\nOolong:\n> cake?\nRun\n```\n>>> 1\n```\n--\nthe end"))
    assert message.text == "Oolong:\nRun\n```\n>>> 1\n```\n--\nthe end"
    assert message.quoted == "tea?\n\ncake?"


def test_a_forward_without_a_border_is_all_outside_text():
    message = read(letter("/undo", Subject="FW: #urgent"))
    assert (message.subject, message.text, message.quoted) == ("", "", "FW: #urgent\n\n/undo")


def test_an_enclosed_mail_is_quoted_and_its_files_are_kept():
    inner, mail = letter("theirs", "sam@other.test", Subject="Rent"), letter("mine", Subject="Fwd:")
    inner.add_attachment("a,b", subtype="csv", filename="März.csv")
    mail.add_attachment(inner)
    mail.add_attachment(b"\x89PNG", "image", "png")
    mail.add_attachment(b"0", "application", "pkcs7-signature", filename="smime.p7s")
    message = read(mail)

    assert message.text == "mine"
    assert "From: sam@other.test" in message.quoted and message.quoted.endswith("theirs")
    files = [(each.kind, each.name) for each in message.attachments]
    assert files == [("file", "März.csv"), ("image", "Attachment.png")]


def test_a_subject_may_hold_the_command():
    assert read(letter("why?", Subject="/ask about tea")).text == "/ask about tea\n\nwhy?"
    assert read(letter(Subject="Re: the roof")).subject == "Re: the roof"  # it answers nothing


def test_what_cannot_be_taken_apart_comes_whole():
    [file] = html("<b>" * 3000 + "deep").attachments
    assert file.name == "Mail.eml" and b"The plain version" in file.data


def test_the_same_mail_has_one_id_and_another_has_its_own():
    first, second = (letter(text, Message_ID="<1@x>", Date=None) for text in ("one", "two"))
    assert read(first).id == read(b"Received: again\r\n" + bytes(first)).id != read(second).id


def test_the_time_is_when_it_was_written_unless_that_is_absurd():
    assert read(letter(Date="Sat, 2 May 2026 23:00:00 +0200")).time.hour == 21
    for date in (b"1 Jan 1970 00:00 +0000", b"1 Jan 2099 00:00 +0000", b"soon"):
        assert read(b"Date: " + date + b"\r\n\r\nHello").time == ARRIVED


def sent(text="Hello", subject=None, chat=None, references=()):
    message = Outgoing(chat or Chat(OWNER), text, "0" * 32)
    raw = compose(message, AGENT, "vaultos", subject, list(references)).as_bytes()
    assert raw.isascii()
    return message_from_bytes(raw, policy=policy.SMTP)


def test_a_thread_is_one_topic_however_it_is_answered():
    first = letter(Subject="Tea")
    chat = read(first).chat
    assert read(answer(first, "more")).chat == read(answer(sent(chat=chat), "yes")).chat == chat
    assert read(letter(Subject="Tea")).chat != chat


def test_a_reply_runs_nothing_and_loads_nothing():
    page = sent("<script>x</script> ![a](https://other.test/?q) [b](javascript:x)")
    assert not {"<script", "<img", "<a"} & set(
        page.get_body(("html",)).get_content().replace(">", " ").split()
    )


def test_text_cannot_add_a_header_or_a_recipient():
    mail = sent(subject="=?utf-8?q?a=0D=0ABcc:_sam@other.test?=", references=["<=?utf-8?q?=0A?=>"])
    assert mail["Bcc"] is None and sent("Thé\u2028Bcc: x " * 40)["Bcc"] is None
    with pytest.raises(Undeliverable):
        sent(chat=Chat(f"{OWNER}, sam@other.test"))


_HEADERS = st.sampled_from(["Subject", "Date", "References", "Content-Type", "Content-Disposition"])
_PIECES = b"""=? utf-8 ?b? ?q? ?= \xff =00 <a> ; " ' name*= charset= idna
    text/html multipart/mixed message/rfc822""".split()
_VALUES = st.lists(st.sampled_from([b" ", *_PIECES])).map(b"".join)


@given(st.lists(st.tuples(_HEADERS, _VALUES)), _VALUES)
def test_any_mail_can_be_stored_and_answered(headers, body):
    head = b"".join(name.encode() + b": " + value + b"\r\n" for name, value in headers)
    message = read(head + b"\r\n" + body)
    assert (message.text + message.subject + message.id).encode() and message.to_json()
    assert sent(subject=message.subject)["Subject"].startswith("Re:")
