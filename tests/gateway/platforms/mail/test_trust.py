from email.parser import BytesHeaderParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.platforms.mail.letters import AGENT, AUTHSERV, OWNER
from vaultos.gateway.platforms.mail.settings import Identity
from vaultos.gateway.platforms.mail.trust import UntrustedMail, verified_sender

SECRET = "agent+k7m2qx9pw4tz8r@home.test"
BY_SERVER = Identity(AGENT, ("notes@home.test",), AUTHSERV)
PASS = f"{AUTHSERV}; dmarc=pass header.from=example.test"
RESULTS = "Authentication-Results"


def check(*more, results=PASS, sender=f"Ada <{OWNER}>", to=AGENT, identity=BY_SERVER):
    lines = [*[f"{RESULTS}: {results}"] * bool(results), *more, f"From: {sender}", f"To: {to}"]
    return verified_sender(BytesHeaderParser().parsebytes("\r\n".join(lines).encode()), identity)


@pytest.mark.parametrize(
    "results",
    [
        f"{AUTHSERV};\r\n dkim=pass header.i=@example.test header.s=2026 header.b=Ab/c+1=;\r\n"
        f" spf=pass ({AUTHSERV}: domain of {OWNER} designates 192.0.2.1) smtp.mailfrom={OWNER}",
        f'{AUTHSERV}; dkim=pass (2048-bit key; unprotected) header.d=example.test header.b="a;b"',
        f"{AUTHSERV.upper()} 1; DMARC = Pass (p=NONE (nested)) header.from=Example.Test;",
        f"{AUTHSERV}; dkim=fail header.d=x.test; dkim=pass header.d=example.test; dmarc=none",
    ],
)
def test_an_aligned_pass_proves_the_sender(results):
    assert check(results=results) == OWNER


@pytest.mark.parametrize(
    "results",
    [
        "",
        f"{AUTHSERV}; none",
        f"{AUTHSERV}; spf=pass smtp.mailfrom={OWNER}",
        f"{AUTHSERV}; dmarc=pass",
        f"{AUTHSERV}; dmarc=pass header.from=other.test",
        f"{AUTHSERV}; dmarc=passed header.from=example.test",
        f"{AUTHSERV}; dkim=pass header.d=notexample.test",
        f"{AUTHSERV}; dkim=pass header.d=example.test.other.test",
        f"{AUTHSERV}; dkim=pass header.d=test",
        f"{AUTHSERV}; dkim=pass header.d=other.test header.i=@example.test",
        f"{AUTHSERV}; dkim=pass header.i=example.test@other.test",
        f'{AUTHSERV}; dkim=pass header.i="@example.test"@other.test',
        f"{AUTHSERV}; dkim=pass header.i=a@example.test=@other.test",
        f"{AUTHSERV}; dkim=pass header.d=other.test; dkim=fail header.d=example.test",
        f"{AUTHSERV}; dkim=pass header.d=example.test; dmarc=fail header.from=example.test",
        f"{AUTHSERV}; dkim=pass header.i=@example.test x@other.test",
        f"{AUTHSERV}; dkim=pass header.d=other.test header.d=example.test",
        f"{AUTHSERV}; arc=pass (i=1; dmarc=pass header.from=example.test)",
        f'{AUTHSERV}; spf=pass smtp.mailfrom="; dmarc=pass header.from=example.test "@other.test',
        f'{AUTHSERV}; spf=pass (of "); dmarc=pass header.from=example.test ("@other.test)',
        f"{AUTHSERV}; spf=pass x==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.test?=",
        f"{PASS}; dmarc=none header.from=example.test",
        f"{PASS} (unclosed",
        PASS.replace(AUTHSERV, f"{AUTHSERV}.other.test"),
        PASS.replace(AUTHSERV, f"other.test ({AUTHSERV})"),
    ],
)
def test_nothing_else_does(results):
    with pytest.raises(UntrustedMail):
        check(results=results)


@pytest.mark.parametrize("topmost", [f"{AUTHSERV}; dkim=none", "other.test; none"])
def test_a_pass_below_the_topmost_header_is_not_believed(topmost):
    with pytest.raises(UntrustedMail):
        check(f"{RESULTS}: {PASS}", results=topmost)


@pytest.mark.parametrize(
    "sender",
    ["ADA@Example.Test", f"A. Müller <{OWNER}>", f'"Ada, Dr" <{OWNER}>', f"{OWNER} (Ada)"],
)
def test_a_from_may_be_written_in_any_usual_way(sender):
    assert check(sender=sender) == OWNER


def test_a_display_name_is_not_the_sender():
    assert check(sender=f'"{OWNER}" <sam@example.test>') == "sam@example.test"


@pytest.mark.parametrize(
    "sender",
    [
        "",
        f"{OWNER} <sam@example.test>",
        f"{OWNER}, sam@example.test",
        f"{OWNER}\r\nFrom: sam@example.test",
        "=?utf-8?q?ada?=@example.test",
        "\N{KELVIN SIGN}im@example.test",
    ],
)
def test_a_from_that_can_be_read_two_ways_is_refused(sender):
    with pytest.raises(UntrustedMail):
        check(sender=sender)


@pytest.mark.parametrize(
    "header",
    [
        "Auto-Submitted: Auto-Replied (vacation)",
        "Precedence: bulk",
        "List-Id: <tea.example.test>",
        "X-Autoreply: yes",
        "Return-Path: <>",
        "Content-Type: multipart/report; report-type=delivery-status",
        "X-Mailer: vaultos",
    ],
)
def test_a_machine_is_never_answered(header):
    assert check("Auto-Submitted: no") == OWNER
    with pytest.raises(UntrustedMail):
        check(header)


def test_our_own_address_is_never_answered():
    with pytest.raises(UntrustedMail, match="vaultos sent"):
        check(sender="agent+x@home.test", results=f"{AUTHSERV}; dmarc=pass header.from=home.test")


def test_a_signed_mail_to_somebody_else_cannot_be_passed_on():
    for to in ("Agent+Tea@home.test", "sam@other.test, Notes <notes@home.test>"):
        assert check(to=to) == OWNER
    for added in (f"Cc: {AGENT}", f"To: {AGENT}", f"Delivered-To: {AGENT}"):
        with pytest.raises(UntrustedMail):
            check(added, to="sam@other.test")


def test_a_secret_address_needs_no_results_unless_both_are_set():
    by_secret, by_both = (Identity(AGENT, (), id, SECRET) for id in ("", AUTHSERV))
    assert check(results="", to=SECRET.upper(), identity=by_secret) == OWNER
    assert check(to=SECRET, identity=by_both) == OWNER
    for results, to, identity in ((PASS, AGENT, by_secret), ("", SECRET, by_both)):
        with pytest.raises(UntrustedMail):
            check(results=results, to=to, identity=identity)


@given(st.text('a@.<>",;:()\\= ?[]é', max_size=20), st.sampled_from(["sender", "to", "results"]))
def test_a_malformed_header_is_only_refused(text, where):
    with pytest.raises(UntrustedMail):
        check(**{where: f"{AUTHSERV};" * (where == "results") + text})
