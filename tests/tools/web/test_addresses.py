"""Pure functions on values. Nothing here connects or looks a name up."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vaultos.errors import ConfigError, UsageError
from vaultos.fields import Fields
from vaultos.tools.addresses import addresses_in, is_allowed, is_public, parse

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.9 169.254.169.254
    168.63.129.16 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1
    198.18.0.1 203.0.113.1 224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255
    :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:7f00:1 64:ff9b::a00:1 64:ff9b:1::1 100::1
    2001::1 2001:db8::1 2002:7f00:1::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff0e::1
"""


def test_only_public_addresses_are_public():
    assert [text for text in NOT_PUBLIC.split() if is_public(ip_address(text))] == []
    for text in ("93.184.216.34", "172.32.0.1", "2606:2800::1", "64:ff9b::5db8:d822"):
        assert is_public(ip_address(text)), text


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address):
    for prefix in ("::ffff:", "64:ff9b::"):
        assert is_public(ip_address(f"{prefix}{address}")) == is_public(address)


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        (True, True),
        (False, False),
        ("Wiki.lan", True),
        (["lan", "iki.lan"], False),
        (["fd00::/8", "192.168.1.0/24"], True),
        (["192.168.1.8"], False),
    ],
)
def test_the_device_can_allow_hosts_and_networks(allowed, expected):
    settings = Fields({"allow_private": allowed}, "[web]")
    assert is_allowed("wiki.lan", ip_address("192.168.1.7"), settings) is expected


def test_an_entry_that_could_never_match_is_named():
    settings = Fields({"allow_private": ["http://wiki.lan:80"]}, "[web]")
    with pytest.raises(ConfigError, match="without scheme or port"):
        is_allowed("wiki.lan", ip_address("192.168.1.7"), settings)


@pytest.mark.parametrize(
    "address",
    [
        *("", "file:///notes.md", "ftp://a.test/", "javascript:go()", "http://", "http://[::1"),
        *("http://a.test:99999/", "https://b.test@a.test/", "http://a.test/\r\nX: 1"),
        "http://0177.0.0.1/",  # octal to some systems, decimal to others
        pytest.param("http://a.test/" + "x" * 5000, id="long"),
    ],
)
def test_what_is_no_web_address_is_refused(address):
    with pytest.raises(UsageError):
        parse(address)


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        ("Read https://a.test/x.", "https://a.test/x"),
        ("(see https://a.test/Tea_(drink)), please", "https://a.test/Tea_(drink)"),
        ("[tea](https://a.test/x?q=1&r=2)", "https://a.test/x?q=1&r=2"),
        ("<HTTPS://A.test:443>", "https://a.test/#top"),
        ("what is on a.test/menu?", "https://a.test/menu"),
        ("try localhost:8080/x", "http://localhost:8080/x"),
        ("读一下https://a.test/茶。谢谢", "https://a.test/%E8%8C%B6"),
        ("**https://bücher.test/**", "https://xn--bcher-kva.test"),
    ],
)
def test_a_typed_address_is_found_however_it_is_set_in_a_sentence(typed, asked):
    assert str(parse(asked)) in addresses_in(typed)


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        ("https://a.test/x", "https://a.test/x?note=text"),
        ("https://a.test/xyz", "https://a.test/x"),
        ("https://a.test/x", "https://a.test/X"),
        ("https://a.test/x", "http://a.test/x"),
        ("https://a.test.b.test/", "https://a.test/"),
        ("https://a.test/?next=https://b.test/", "https://b.test/"),
        ("write to ann.lee@a.test", "https://a.test/"),
    ],
)
def test_only_the_whole_address_counts(typed, asked):
    assert str(parse(asked)) not in addresses_in(typed)


@given(st.lists(st.sampled_from(["http://", "a.test", "xn--", *"[]():/%@#?. é\ud800\0\\9"])))
def test_no_text_breaks_the_search_and_spelling_is_stable(pieces):
    for address in addresses_in("".join(pieces)):
        assert str(parse(address)) == address
