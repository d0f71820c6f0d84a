"""Reading and adding events on a real CalDAV server."""

from base64 import b64encode

import pytest

from tests.calendars.conftest import PASSWORD
from tests.calendars.files import sample
from tests.calendars.test_adding import LUNCH
from tests.calendars.test_ical import shown
from tests.calendars.test_reading import CEO, LONDON, MARCH
from tests.tools.outward import Somebody

pytestmark = pytest.mark.full


@pytest.fixture
def shop(dav, talk):
    dav.request("MKCALENDAR", "shop/")
    return talk(dav.table("shop"), files=LONDON, person=Somebody())


@pytest.mark.parametrize("name", ["google", "outlook", "apple"])
def test_a_server_gives_what_the_export_does(dav, talk, name):
    dav.request("PUT", "cal/", sample(name))
    chat = talk(dav.table("cal"), files=LONDON)
    for first, last in [MARCH.split(".."), ("2027-03-24",) * 2, ("2027-03-02",) * 2]:
        text = chat.call("agenda", days=f"{first}..{last}").text
        expected = shown(sample(name), first, last)
        assert all(line in text for line in expected) and text.count("\n- ") == len(expected)


def test_of_several_calendars_one_is_chosen_and_only_the_owner_learns_their_names(
    dav, make_vault, config, command
):
    dav.request("PUT", "a/", sample("google"))
    dav.request("PUT", "b/", sample("apple"))
    vault = make_vault(CEO)
    config.path.write_text(dav.table("shop", 'profiles = ["ceo"]'))
    text = command(vault, "calendar", MARCH, "--profile", "ceo", code=1).stdout
    assert "several calendars" in text and "Home" not in text
    text = command(vault, "doctor", "--online", code=1).stdout
    assert "Home" in text and "Studio" in text
    config.path.write_text(dav.table("shop", 'profiles = ["ceo"]\ncalendar = "studio"'))
    text = command(vault, "calendar", MARCH, "--profile", "ceo").stdout
    assert "Stand-up" in text and "Dentist" not in text


def test_a_wrong_password_and_a_redirect_to_another_host_are_named(dav, shop, monkeypatch):
    def elsewhere(environ, answer):
        hosts.append(environ["HTTP_HOST"])
        answer("301 Moved", [("Location", dav.url.replace("127.0.0.1", "localhost"))])
        return [b""]

    hosts, dav.tamper = [], elsewhere
    assert "was not sent the password" in shop.call("events").text and len(hosts) == 1
    dav.tamper = None
    monkeypatch.setenv("DAV_PASSWORD", "not-the-password")
    assert "does not let maren in" in shop.call("events").text


def test_an_approved_event_is_stored_once_with_no_guests(dav, shop):
    lunch = {**LUNCH, "repeat": "weekdays", "place": "Café"}
    assert shop.call("add_event", **lunch).text.startswith("Added")
    assert shop.context.person.asked[0].detail.startswith("Calendar: shop (maren at 127.0.0.1)\n")
    assert "12:30-13:30 Lunch, at Café" in shop.call("events", days="2027-07-02").text
    assert "already sent" in shop.call("add_event", **lunch).text
    assert "already has" in shop.call("add_event", again=True, **lunch).text
    shop.context.person.approves = False
    assert shop.call("add_event", title="Tea", start="2027-03-22").is_error
    stored = dav.request("GET", "shop/")
    assert stored.count("BEGIN:VEVENT") == 1 and "ATTENDEE" not in stored


@pytest.mark.parametrize(("status", "is_unknown"), [("504 Timeout", True), ("403 No", False)])
def test_a_failure_says_whether_the_event_may_be_there(dav, shop, status, is_unknown):
    def fail(environ, answer):
        if environ["REQUEST_METHOD"] == "PUT":
            answer(status, [])
            return [b""]
        return None

    dav.tamper = fail
    assert ("unknown whether" in shop.call("add_event", **LUNCH).text) == is_unknown
    dav.tamper = None
    assert shop.call("add_event", **LUNCH).is_error == is_unknown


def test_a_server_that_wants_digest_and_is_found_by_its_well_known_address(dav, shop):
    def front(environ, answer):
        given = environ.get("HTTP_AUTHORIZATION", "")
        if environ["PATH_INFO"] == "/":
            answer("405 Not here", [])
        elif environ["PATH_INFO"] == "/.well-known/caldav":
            answer("301 Moved", [("Location", "/maren/")])
        elif not given.startswith('Digest username="maren"'):
            answer("401 Who", [("WWW-Authenticate", 'Digest realm="dav", nonce="1", qop="auth"')])
        else:
            login = b64encode(f"maren:{PASSWORD}".encode()).decode()
            environ["HTTP_AUTHORIZATION"] = f"Basic {login}"
            return None
        return [b""]

    dav.tamper = front
    assert shop.call("add_event", **LUNCH).text.startswith("Added")
    assert "Lunch" in shop.call("events", days="2027-03-22").text


@pytest.mark.parametrize(
    "body",
    [
        b"<html>Maintenance</html>",
        b'<multistatus xmlns="DAV:"><response><href>/maren/shop/a',
        b'<multistatus xmlns="DAV:"><response><href>/maren/shop/</href>'
        b"<status>HTTP/1.1 507 Insufficient Storage</status></response></multistatus>",
    ],
)
def test_a_partial_answer_is_no_free_day(dav, shop, body):
    def cut_short(environ, answer):
        if environ["REQUEST_METHOD"] == "REPORT":
            answer("207 Multi-Status", [])
            return [body]
        return None

    dav.tamper = cut_short
    assert "calendar 'shop': Not read" in shop.call("agenda").text
