import asyncio
import datetime
import gzip
import itertools
import os
import re
import ssl
import time

import pytest

from tests.tools.outward import Somebody
from tests.tools.web.test_extract import ARTICLE
from vaultos.agent import tokens
from vaultos.agent.messages import Context, UserMessage
from vaultos.tools.web.fetch import fetch_page

ALLOW = '[web]\nallow_private = ["site.test"]\n'


def fetch_typed(chat, url, **arguments):
    chat.say(f"Read {url}, please.")
    return chat.call("web_fetch", url=url, **arguments)


def test_a_typed_address_is_read_on_demand_without_asking(talk, site):
    url = site.add("/rye", gzip.compress(ARTICLE.encode()), "text/html", Content_Encoding="gzip")
    chat = talk(ALLOW)
    chat.say(f"What is {url} about?")
    assert "web_fetch" not in [spec.name for spec in chat.toolbox.specs]
    assert "web_fetch" in chat.call("list_tools", toolset="web").text
    result = chat.call("use_tool", name="web_fetch", arguments={"url": url})
    assert result.text.startswith(f"Rye bread\n{url}\n") and "## Kit" in result.text
    assert result.outside and not result.urls


def test_fetch_page_follows_redirects_and_gives_the_final_address(talk, site):
    final = site.add("/new", "Tea")
    url = site.add("/old", status=301, Location="new#top")
    page = asyncio.run(fetch_page(talk(ALLOW).context.config, url))
    assert (page.url, page.markdown, page.media_type) == (final, "Tea", "text/plain")


def test_any_other_address_needs_approval_in_every_mode_and_is_not_even_looked_up(
    talk, site, lookups
):
    url = site.add("/page", "Tea")
    settings = ALLOW + '[profiles.personal]\napproval = "never"'
    refusing = Somebody(approves=False)
    for person, reason in ((None, "nobody is there"), (refusing, "declined")):
        recalled = UserMessage(f"Read {url}", (Context("recall", f"{url}?q=1"),))
        chat = talk(settings, "approval: never", person=person, history=[recalled])
        result = chat.call("web_fetch", url=f"{url}?q=1")
        assert result.is_error and reason in result.text
    assert [(a.kind, a.detail) for a in refusing.asked] == [("fetch", f"{url}?q=1")]
    assert not site.requests and "site.test" not in lookups
    assert talk(settings, person=Somebody()).call("web_fetch", url=url).text.endswith("Tea")


def test_a_delegates_goal_is_not_typed_text(talk, site):
    url = site.add("/page", "Tea")
    child = talk(ALLOW, parent=talk(ALLOW).context)
    assert "needs their approval" in fetch_typed(child, url).text


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "localhost", "LOCALHOST.", "other.test", "127.1", "2130706433"),
        *("0x7f000001", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]"),
    ],
)
def test_loopback_is_refused_in_every_spelling_and_after_a_redirect(talk, site, host):
    site.add("/inner", "Private")
    inner = f"http://{host}:{site.port}/inner"
    refusal = "not a public" + ("|not found" if os.name == "nt" else "")  # it reads fewer forms
    chat = talk(ALLOW, person=Somebody())
    for url in (inner, site.add("/outer", status=302, Location=inner)):
        result = chat.call("web_fetch", url=url)
        assert result.is_error and re.search(refusal, result.text)
    assert [request.path for request in site.requests] == ["/outer"]


def test_the_name_is_looked_up_once_and_no_proxy_looks_it_up_again(
    talk, site, lookups, monkeypatch
):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")
    assert not fetch_typed(talk(ALLOW), site.add("/page", "Tea")).is_error
    assert lookups.count("site.test") == 1
    [request] = site.requests
    assert (request.path, request.headers["Host"]) == ("/page", f"site.test:{site.port}")


def test_the_certificate_is_checked_against_the_name(talk, site, tmp_path, monkeypatch):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=site.test"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("site.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "site.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(certificate.public_bytes(pem) + private)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(file)
    site.get_request = lambda: (server.wrap_socket(site.socket.accept()[0], True), ("", 0))
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    url = site.add("/page", "Tea").replace("http:", "https:")
    moved = site.add("/moved", status=302, Location=url.replace("site.", "other."))
    chat = talk('[web]\nallow_private = ["127.0.0.1"]')
    assert fetch_typed(chat, url).text.endswith("Tea")
    assert "mismatch" in fetch_typed(chat, moved.replace("http:", "https:")).text


def test_a_long_page_is_paged_within_the_budget_from_one_fetch(talk, site):
    lines = [f"Line {n}: {'茶' * (n % 30)} and so on." for n in range(300)]
    url = site.add("/long", "\n".join(lines))
    person = Somebody()
    chat, start, seen = talk(ALLOW, person=person, output_tokens=500), 0, []
    while start is not None:
        text = chat.call("web_fetch", url=url, start=start).text
        assert tokens.count(text) <= 500
        seen += [line for line in text.splitlines() if line.startswith("Line")]
        start = int(more[1]) if (more := re.search(r"start=(\d+)", text)) else None
    assert seen == lines
    assert len(site.requests) == len(person.asked) == 1
    assert "ends at" in chat.call("web_fetch", url=url, start=10**6).text


def trickle():
    while True:
        time.sleep(0.05)
        yield b"."


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ({"status": 404}, "404 Not Found"),
        ({"status": 302, "Location": "/page"}, "redirects more than 10"),
        ({"status": 302, "Location": "file:///notes.md"}, "not an http or https"),
        ({"status": 302, "Location": "http://[::1"}, "could not be read"),
        ({"Content_Length": "99999999"}, "larger than 1 MB"),
        ({"content": itertools.repeat(b"x" * 65536)}, "larger than 1 MB"),
        ({"content": gzip.compress(b"x" * 2**23), "Content_Encoding": "gzip"}, "larger than 1 MB"),
        ({"content": b"x", "Content_Encoding": "gzip, gzip"}, "compression"),
        ({"content": b"not gzip", "Content_Encoding": "gzip"}, "could not be read"),
        ({"content": b"half", "Content_Length": "8"}, "could not be read"),
        ({"content": b"GIF89a", "kind": "image/gif"}, "only pages, text and documents"),
    ],
)
def test_failures_are_bounded_and_named(talk, site, page, reason):
    result = fetch_typed(talk(ALLOW + "max_megabytes = 1"), site.add("/page", **page))
    assert result.is_error and result.outside and reason in result.text


def test_a_trickle_and_a_page_that_is_slow_to_parse_both_time_out(talk, site):
    chat = talk(ALLOW + "timeout = 0.5")
    slow_to_parse = "<article>" + "<p>A <b>long</b> <a href=/>story</a>.</p>" * 100_000
    for url in (site.add("/a", trickle()), site.add("/b", slow_to_parse, "text/html")):
        assert "took more than 0.5 s" in fetch_typed(chat, url).text
