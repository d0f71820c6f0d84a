"""Mail as people's programs write it."""

from email import policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

AGENT, OWNER, STRANGER = "agent@home.test", "ada@example.test", "sam@other.test"
AUTHSERV = "mx.home.test"


def letter(text="Hello", sender=OWNER, **headers):
    """A header's keyword has _ for -, and None leaves it out."""
    mail = EmailMessage(policy.SMTP.clone(max_line_length=998))
    usual = {
        "From": sender,
        "To": AGENT,
        "Date": formatdate(),
        "Message_ID": make_msgid(domain="example.test"),
    }
    for name, value in (usual | headers).items():
        if value is not None:
            mail[name.replace("_", "-")] = value
    mail.set_content(text)
    return mail


def answer(earlier, text, sender=OWNER):
    """A reply, with the usual quotation below it."""
    quoted = "".join(f"> {line}\n" for line in words_of(earlier).splitlines())
    return letter(
        f"{text}\n\nOn 3 May 2026 at 09:00, {earlier['From']} wrote:\n{quoted}",
        sender,
        To=earlier["Reply-To"] or AGENT,
        Subject="Re: " + earlier["Subject"].removeprefix("Re:").strip(),
        In_Reply_To=earlier["Message-ID"],
        References=f"{earlier['References'] or ''} {earlier['Message-ID']}".strip(),
    )


def words_of(mail):
    return mail.get_body(("plain",)).get_content().replace("\r\n", "\n")
