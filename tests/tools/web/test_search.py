import json
import logging
from urllib.parse import parse_qs, urlsplit

import pytest

KEY = "key-0123456789"
QUERY = "tea & 茶 #1"


@pytest.fixture
def searching(talk, site, monkeypatch):
    monkeypatch.setenv("SEARCH", KEY)

    def open_talk(service, key_env="SEARCH", **changes):
        return talk(
            f'[web]\nallow_private = "site.test"\n[web.search]\nservice = "{service}"\n'
            f'base_url = "http://127.0.0.1:{site.port}/"\nkey_env = "{key_env}"',
            **changes,
        )

    return open_talk


@pytest.mark.parametrize("service", ["searxng", "brave", "tavily"])
def test_each_service_is_asked_in_its_own_way_and_its_results_may_be_fetched(
    searching, site, service
):
    url = site.add("/tea", "All about tea")
    field = "description" if service == "brave" else "content"
    hit = {"url": url, "title": "Tea &amp; more", field: "<strong>Tea</strong> is\nhot"}
    answer = {"results": [{"url": "magnet:?xt=1"}, hit, hit, {"title": "No address"}]}
    site.add("/search", json.dumps(answer))
    site.add("/res/v1/web/search", json.dumps({"web": answer}))
    chat = searching(service)
    result = chat.call("web_search", query=QUERY, count=3)
    assert result.text == f"Tea & more\n{url}\nTea is hot"
    assert result.outside and result.urls == (url,)
    [request] = site.requests
    parameters = parse_qs(urlsplit(request.path).query)
    if service == "searxng":
        assert parameters == {"q": [QUERY], "format": ["json"]}
    elif service == "brave":
        assert parameters == {"q": [QUERY], "count": ["3"]}
        assert request.headers["X-Subscription-Token"] == KEY
    else:
        assert json.loads(request.body) == {"query": QUERY, "max_results": 3}
        assert (request.method, request.headers["Authorization"]) == ("POST", f"Bearer {KEY}")
    assert chat.call("web_fetch", url=url).text.endswith("All about tea")
    assert chat.call("web_fetch", url=url + "?more").is_error


def test_results_fit_a_small_window(searching, site):
    hits = [
        {"url": f"https://a.test/{n}", "title": "T", "content": "word " * 900} for n in range(9)
    ]
    site.add("/search", json.dumps({"results": hits}))
    result = searching("searxng", "", output_tokens=500).call("web_search", query="tea")
    assert len(result.urls) == 5 and "was cut" not in result.text


def test_brave_leaves_out_its_list_when_nothing_is_found(searching, site):
    site.add("/res/v1/web/search", '{"type": "search"}')
    assert searching("brave").call("web_search", query="tea").text == "No results."


@pytest.mark.parametrize(
    ("service", "status", "advice"),
    [
        ("tavily", 401, "refused the key"),
        ("tavily", 429, "rate limit"),
        ("tavily", 307, "answered 307"),
        ("tavily", 200, "did not answer with search results"),
        ("searxng", 403, "search.formats"),
    ],
)
def test_failures_name_the_way_out_and_never_the_key(
    searching, site, caplog, service, status, advice
):
    caplog.set_level(logging.DEBUG)
    site.add("/search", f"Bad key {KEY}", status=status, Location="/elsewhere")
    result = searching(service).call("web_search", query="tea")
    assert result.is_error and advice in result.text and "Bad key" not in result.text
    assert KEY not in caplog.text and len(site.requests) == 1


def test_bad_settings_and_queries_send_nothing(searching, talk, site):
    assert "Set UNSET in" in searching("brave", "UNSET").call("web_search", query="tea").text
    pasted = searching("brave", "abc-123").call("web_search", query="tea").text
    assert "must name a variable" in pasted and "abc-123" not in pasted
    assert "one of searxng" in searching("other").call("web_search", query="tea").text
    assert "at most 400" in searching("brave").call("web_search", query="x" * 401).text
    assert "web_search" not in talk().call("list_tools", toolset="web").text
    assert not site.requests


def test_engines_that_searxng_could_not_ask_are_named(searching, site):
    blocked = {"unresponsive_engines": [["bing", "Suspended: CAPTCHA"], ["qwant", "timeout"]]}
    named = "engines failed: bing (Suspended: CAPTCHA), qwant (timeout)."
    chat = searching("searxng")
    site.add("/search", json.dumps({"results": [], **blocked}))
    result = chat.call("web_search", query="tea")
    assert result.is_error and named in result.text and "No results" not in result.text

    site.add("/search", json.dumps({"results": [{"url": "https://a.test/"}], **blocked}))
    result = chat.call("web_search", query="tea")
    assert not result.is_error and named in result.text and result.urls == ("https://a.test/",)


@pytest.mark.parametrize(
    ("limit", "remaining", "is_retried"),
    [("1, 2000", "0, 1500", True), ("50, 0", "0, 0", True), ("1, 2000", "1, 0", False)],
)
def test_braves_limit_for_a_second_is_waited_out_but_not_that_for_a_month(
    searching, site, limit, remaining, is_retried
):
    def refusal():
        site.add("/res/v1/web/search", '{"web": {"results": [{"url": "https://a.test/"}]}}')
        yield b'{"type": "ErrorResponse"}'

    limits = {"Limit": limit, "Remaining": remaining, "Reset": "1, 1419704"}
    headers = {f"X-RateLimit-{name}": value for name, value in limits.items()}
    site.add("/res/v1/web/search", refusal(), status=429, **headers)
    result = searching("brave").call("web_search", query="tea")
    assert (result.is_error, len(site.requests)) == ((False, 2) if is_retried else (True, 1))
