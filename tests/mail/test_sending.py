"""What `send_mail` shows is what a real SMTP server receives, and only after a yes."""

import json

import pytest

from tests.tools.desk import Person, pdf
from vaultos.agent.messages import ToolCall
from vaultos.config import Config
from vaultos.mail.accounts import table_for
from vaultos.profiles.profile import for_group, load_profile
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

NEVER = '[profiles.personal]\napproval = "never"\n'
MAIL = {"to": "ines@example.org", "subject": "Receipts", "body": "Here they are."}
FILES = {
    "Büro/Preise für 2027.md": "Brake £12 %% raise it %%\r\n",
    "Scan.pdf": pdf("Invoice"),
    "Health/Scan.md": "Biopsy",
    "Diary.md": "---\nprivate: true\n---\nBiopsy",
    "Keys.md": "k7Qp-x2Lm-9Zr4",
    "Keys.csv": "Büro;k7Qp-x2Lm-9Zr4".encode("cp1252"),
}


@pytest.fixture
def chat(talk, post):
    return talk(NEVER + post.table(), "approval: never\ndeny: [Health]", FILES, person=Person())


def test_what_was_shown_leaves_although_an_attachment_has_changed_since(chat, post):
    person, body = chat.context.person, "Grüße,\n.\nFrom the shop " + "long " * 300 + "end"
    person.meanwhile = lambda: (chat.context.vault.root / "Scan.pdf").write_text("Other")
    result = chat.call(
        "send_mail",
        to='"Varga, Ines" <ines@example.org>; jory@example.org',
        cc=["Wren <wren@example.org>"],
        subject="Belege für März",
        body=body,
        attachments=["[[Preise für 2027]]", "Scan.pdf"],
    )
    assert result.sources == ("Büro/Preise für 2027.md", "Scan.pdf"), result.text
    [request], [(recipients, mail)] = person.asked, post.sent
    assert request.detail.startswith(
        "From: Maren Ødegård <maren@example.org>\nTo: ines@example.org, jory@example.org\n"
        "Cc: wren@example.org\nSubject: Belege für März\nAttached: Büro/Preise für 2027.md ("
    )
    assert f"not shown here)\n\n{body}\n" in request.detail
    assert request.detail.endswith("Brake £12 %% raise it %%")
    assert recipients == ["ines@example.org", "jory@example.org", "wren@example.org"]
    assert (mail["Subject"], mail["Cc"]) == ("Belege für März", "wren@example.org")
    assert mail.get_body().get_content().splitlines() == body.splitlines()
    assert {p.get_filename(): p.get_payload(decode=True) for p in mail.iter_attachments()} == {
        "Preise für 2027.md": FILES["Büro/Preise für 2027.md"].encode(),
        "Scan.pdf": FILES["Scan.pdf"],
    }


@pytest.mark.parametrize(
    "subject", ["Hi\r\nBcc: x@example.org", "=?utf-8?q?Hi=0D=0ABcc:_x@example.org?=", "ü" * 300]
)
def test_a_subject_stays_the_line_that_was_shown(chat, post, subject):
    chat.call("send_mail", **MAIL | {"subject": subject})
    [(recipients, mail)] = post.sent
    assert f"\nSubject: {mail['Subject']}\n\n" in chat.context.person.asked[0].detail
    assert recipients == ["ines@example.org"] and "Bcc" not in mail


def test_mistakes_and_hidden_files_are_refused_before_asking(chat, post):
    addresses = ["", "Ines", "a@example.org\r\nBcc: b@example.org", "a..b@example.org"]
    addresses += ["=?utf-8?q?a?=@example.org", "a@example.org <b@example.org>", "a@exämple.org"]
    for change in [
        *({"to": address} for address in addresses),
        {"subject": " "},
        {"body": "Hello\u200b\u200c\u200b\u200d"},
        {"body": "x" * 16_000},
        *({"attachments": [name]} for name in ["Health/Scan.md", "Diary", "../home/.env", "Keys"]),
        {"attachments": ["Keys.csv"]},
    ]:
        result = chat.call("send_mail", **MAIL | change)
        assert result.is_error and "Biopsy" not in result.text and "failed" not in result.text
    assert post.sent == chat.context.person.asked == []


@pytest.mark.parametrize("person", [None, Person(False), Person(None)])
def test_without_a_yes_nothing_is_sent(talk, post, person):
    chat = talk(NEVER + post.table(), "approval: never", person=person)
    assert "Not sent" in chat.call("send_mail", **MAIL).text and post.sent == []


def test_a_refusal_sends_to_nobody_and_can_be_tried_again(chat, post):
    assert "for nobody@" in chat.call("send_mail", cc="nobody@example.org", **MAIL).text
    post.reply = "451 Try later"
    assert "451" in chat.call("send_mail", **MAIL).text and post.sent == []
    post.reply = "250 OK"
    assert chat.call("send_mail", **MAIL).text == "Sent to ines@example.org."
    assert "already sent" in chat.call("send_mail", **MAIL).text and len(post.sent) == 1


def test_a_server_that_breaks_off_leaves_it_unknown_and_it_is_not_repeated(chat, post):
    post.reply = ""
    finished = chat.run(chat.toolbox.run(ToolCall("a", "send_mail", json.dumps(MAIL))))
    assert "unknown whether it left" in finished.notice  # whatever the model goes on to say
    assert "unknown whether it left" in chat.call("send_mail", **MAIL).text
    assert len(post.sent) == 1


def test_a_mail_gateways_settings_serve_its_profiles(talk, post):
    files = {"Agent/Profiles/ceo/SOUL.md": "Be candid.\n"}
    chat = talk(post.table("gateways.mail", 'kind = "mail"'), files=files, person=Person())
    assert not chat.call("send_mail", **MAIL).is_error and len(post.sent) == 1
    ceo = load_profile(chat.context.vault, Config(), "ceo")
    assert table_for(ceo, Config()) is table_for(for_group(chat.context.profile), Config()) is None


@pytest.mark.anyio
@pytest.mark.parametrize("is_ours", [True, False])
async def test_a_mail_gateway_sends_only_for_its_own_vault(
    post, make_vault, model, config, tmp_path, is_ours
):
    vault = make_vault({"Agent/Profiles/personal/SOUL.md": "You help.\n"})
    named = vault.root if is_ours else tmp_path / "Work"
    with config.path.open("a") as file:
        file.write(post.table("gateways.mail", f"kind = 'mail'\nvault = '{named}'"))
    model.script(Reply(calls=[("send_mail", MAIL)]), "That is all.")
    async with Agent(vault.root, person=Person()) as agent:
        await agent.ask("Mail Ines the receipts.")
    assert len(post.sent) == ("send_mail" in model.requests[0].raw) == is_ours


def test_doctor_logs_in_and_sends_nothing(post, make_vault, config, command):
    config.path.write_text(post.table())
    assert "lets it in" in command(make_vault({"A.md": "A"}), "doctor", "--online").stdout
    assert post.sent == []
