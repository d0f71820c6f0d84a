"""A model's window and abilities are those that its server gives."""

import pytest

from tests.providers import pages
from vaultos.agent.events import Notice
from vaultos.agent.messages import Image, UserMessage
from vaultos.providers.models import discover
from vaultos.testing.model_server import Reply

PHOTO = UserMessage("What is this?", images=(Image("Cup.png", "image/png", b"png"),))


@pytest.fixture
def served(bench, server):
    def open_at(provider, answers, more="", model="m"):
        server.pages = answers
        bench.open(server.config(name=provider) + more, f"{provider}/{model}")
        bench.run(discover(bench.model))
        return bench.model.settings

    return open_at


@pytest.mark.parametrize("is_builtin", [True, False])
@pytest.mark.parametrize(
    ("provider", "answers", "window", "tools", "images"),
    [
        ("ollama", pages.ollama(), 16_384, True, False),
        ("ollama", pages.ollama(["completion", "vision"], most=8192), 8192, False, True),
        ("ollama", pages.ollama(loaded=4096), 16_384, True, False),
        ("ollama", pages.ollama(loaded=65_536), 65_536, True, False),
        ("ollama", pages.ollama(parameters="top_k 20\nnum_ctx      40960"), 40_960, True, False),
        ("llamacpp", pages.llamacpp(), 4096, True, False),
        ("llamacpp", pages.llamacpp(65_536, tools=False, vision=True), 65_536, False, True),
        ("lmstudio", pages.lmstudio(20_000), 20_000, True, True),
        ("lmstudio", pages.lmstudio(), 4096, True, True),
        ("vllm", pages.vllm(), 4096, True, True),
        ("openrouter", pages.openrouter(), 65_536, True, False),
        ("openrouter", pages.openrouter(8192, ["seed"], ["text", "image"]), 8192, False, True),
    ],
)
def test_the_server_is_believed(served, is_builtin, provider, answers, window, tools, images):
    known = served(provider if is_builtin else "box", answers)
    assert (known.context_window, known.tools, known.images) == (window, tools, images)


@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "lmstudio", "vllm", "openrouter"])
def test_the_owners_settings_win_and_later_turns_ask_nothing(served, bench, server, provider):
    answers = pages.lmstudio(32_000) if provider == "lmstudio" else getattr(pages, provider)()
    known = served(provider, answers, "context_window = 20000\nimages = true\ntools = false")
    assert (known.context_window, known.images, known.tools) == (20_000, True, False)
    asked = list(server.asked)
    server.script("One.", "Two.")
    for _ in range(2):
        bench.run(discover(bench.model))
        bench.ask()
    assert asked and server.asked == asked


@pytest.mark.parametrize(
    ("provider", "answers"),
    [("ollama", pages.ollama(most=4096)), ("lmstudio", pages.lmstudio(4096))],
)
def test_nothing_is_sent_that_might_be_cut_in_silence(served, bench, server, provider, answers):
    assert served(provider, answers, "context_window = 16384").context_window == 4096
    error = bench.fail(UserMessage("tea " * 5000))
    assert error.kind == "overflow" and "4,096" in str(error) and not server.requests


def test_figures_count_for_more_where_the_server_would_not_say(served, bench, server):
    served("lmstudio", pages.lmstudio(4096))
    server.script("Tea.")
    assert bench.ask(UserMessage("tea " * 1500)).text == "Tea."
    assert bench.fail(UserMessage("417 " * 1500)).kind == "overflow" and len(server.requests) == 1


def test_lm_studio_is_asked_again_once_it_has_loaded_the_model(served, bench, server):
    served("lmstudio", pages.lmstudio())
    server.script("Hello.")
    bench.ask()
    server.pages = pages.lmstudio(32_000)
    bench.run(discover(bench.model))
    assert bench.model.context_window == 32_000


def test_a_server_that_was_not_ready_is_asked_again(served, bench, server):
    assert served("ollama", {}).context_window == 4096
    server.pages = pages.ollama()
    server.script(Reply(fault="overloaded"), "Hello.")
    assert bench.ask().text == "Hello."
    assert bench.sent.body["options"]["num_ctx"] == 16_384


@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "lmstudio", "vllm", "box"])
@pytest.mark.parametrize("odd", [{"data": [3], "models": "x"}, {"data": [{"id": [], "a": 1}]}])
def test_an_odd_answer_stops_nothing(served, bench, server, provider, odd):
    served(provider, dict.fromkeys(["/v1/models", "/props", "/api/show", "/api/v1/models"], odd))
    server.script("Hello.")
    assert bench.ask().text == "Hello."


def test_openrouter_is_asked_once_a_day_and_told_not_to_compress(served, bench, server):
    price = "prices = { input = 1, output = 1 }"
    for _ in range(2):  # as in two commands
        known = served("openrouter", pages.openrouter(1_000_000), price, "m:nitro")
        assert known.context_window == 200_000
    assert server.asked == ["/v1/models"]
    server.script("Hello.")
    bench.ask()
    assert bench.sent.body["plugins"] == [{"id": "context-compression", "enabled": False}]


def test_the_other_hosted_services_are_not_asked(served, server):
    assert served("groq", pages.vllm()).context_window == 128_000 and not server.asked


def test_the_person_hears_once_that_a_model_takes_no_images(served, bench, server):
    served("llamacpp", pages.llamacpp())
    server.script("Blind.", "Still blind.")
    bench.ask(PHOTO), bench.ask(PHOTO)
    assert "image_url" not in bench.sent.raw and "Image not shown: Cup.png" in bench.sent.raw
    assert sum(isinstance(e, Notice) and "no images" in e.text for e in bench.events) == 1


def test_a_reply_that_the_prompt_crowded_out_is_an_overflow(served, bench, server):
    served("llamacpp", pages.llamacpp())
    server.script(Reply("The ans", stop="length", usage=(4090, 6)))
    assert bench.fail().kind == "overflow" and not bench.shown
    server.script(Reply("A long answer", stop="length", usage=(3000, 1024)))
    assert bench.ask().stop == "length"


def test_an_ollama_that_was_too_busy_to_say_is_asked_until_it_does(served, bench, server):
    served("ollama", {}, "context_window = 16384")
    server.script("One.", "Two.")
    bench.ask()
    server.pages = pages.ollama()
    bench.ask()
    assert bench.sent.body["truncate"] is False


def test_an_ollama_known_only_by_its_list_is_taken_to_be_small(served, bench, server):
    assert served("box", pages.listing("m", owned_by="library")).context_window == 4096
    server.script("One.", "Two.")
    bench.ask()
    server.pages = pages.ollama()
    bench.ask()
    assert bench.sent.body["options"]["num_ctx"] == 16_384


def test_the_owners_window_returns_once_the_server_can_give_it(served, bench, server):
    served("lmstudio", pages.lmstudio(4096), "context_window = 16384")
    server.pages = pages.lmstudio(32_000)
    server.script(Reply(fault="overloaded"), "Hello.")
    assert (bench.ask().text, bench.model.context_window) == ("Hello.", 16_384)


def test_a_model_that_does_not_think_is_never_taken_to(served, bench, server):
    served("ollama", pages.ollama())
    server.script(Reply("We need to buy tea, and", stop="length"))
    assert bench.ask().text == "We need to buy tea, and"
