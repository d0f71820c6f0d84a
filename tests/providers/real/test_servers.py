"""What real servers receive and report. This model's words prove nothing, so none are judged."""

import json
import re

import pytest

from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.full

QUESTION = "Why did we stop opening on Sundays?"
PROSE = "The tandem needed another spoke, so we walked it along the canal until the rain stopped.\n"
FIGURES = "| 2026-03-17 | 4417.25 | 908113 | 55.07 |\n"  # far more tokens than we estimate


def table(provider, url):
    return f'[providers.{provider}]\nbase_url = "{url}/v1"\nmax_tokens = 4\n'


async def ten_turns(vault, name, model, real, counts):
    """Ten turns that each read a long note. Returns each request's question, body and token count.

    The real server gets every request as it was sent, and its count or its error comes back. Only
    the reply's words are scripted, as this model cannot call a tool.
    """
    for n in range(10):
        (vault.root / f"Log {n}.md").write_text((FIGURES if n in (4, 5) else PROSE) * 500)
    steps, accepted = [], []

    def respond(request):
        response = real.client.post(request.path, content=request.raw)
        if response.is_error:
            return Reply(status=response.status_code, body=response.json())
        usage = counts(response.text)
        if "tools" not in request.body:
            return Reply("They have been reading the logs.", usage=usage)
        accepted.append((question, request.body, usage[0]))
        return Reply(**steps.pop(0), usage=usage)

    model.respond = respond
    async with Agent(vault.root, model=name) as agent:
        for n in range(10):
            question = f"Read Log {n}. {QUESTION} This is the end of question {n}."
            steps += [{"calls": [("read_note", {"path": f"Log {n}"})]}, {"text": "The rent."}]
            assert (await agent.ask(question)).text == "The rent." and not steps
        session = agent.session
    assert "older messages were" in vault.read(session).text
    return accepted


@pytest.mark.anyio
async def test_a_fresh_ollama_gets_every_question_whole(ollama, model, config, example_vault):
    def counts(stream):
        last = json.loads(stream.strip().rpartition("\n")[2])
        return last["prompt_eval_count"], last["eval_count"]

    model.pages["/api/show"] = ollama.client.post("/api/show", json={"model": "smol-tools"}).json()
    config.path.write_text(table("ollama", model.url))
    accepted = await ten_turns(example_vault, "ollama/smol-tools", model, ollama, counts)

    prompts = re.findall(r'msg="completion request" prompt=(".*<tools>.*")', ollama.log())
    prompts = [json.loads(prompt) for prompt in prompts]
    for question, body, _ in accepted:
        texts = [question, *(message["content"] for message in body["messages"])]
        assert any(all(text in prompt for text in texts) for prompt in prompts)
    assert "default_num_ctx=4096" in ollama.log() and "truncating" not in ollama.log()
    assert ollama.client.get("/api/ps").json()["models"][0]["context_length"] == 8192
    assert 4096 < max(tokens for _, _, tokens in accepted) < 8192

    # Left to its defaults, it cuts such a request, and its log shows that.
    body = max(accepted, key=lambda each: each[2])[1]
    plain = {"model": "smol-tools", "messages": body["messages"], "options": {"num_predict": 1}}
    assert counts(ollama.client.post("/api/chat", json=plain).text)[0] <= 4096
    assert "truncating" in ollama.log()


@pytest.mark.anyio
async def test_llamacpp_at_4096_gets_every_question_whole(llamacpp, model, config, example_vault):
    def counts(stream):
        usage = json.loads(re.findall(r'data: (\{.*"usage".*)', stream)[-1])["usage"]
        return usage["prompt_tokens"], usage["completion_tokens"]

    with llamacpp("smol-tools") as real:
        model.pages["/props"] = real.client.get("/props").json()
        config.path.write_text(table("llamacpp", model.url))
        accepted = await ten_turns(example_vault, "llamacpp/smol-tools", model, real, counts)
        for question, body, tokens in accepted:
            prompt = real.client.post("/apply-template", json=body).json()["prompt"]
            whole = real.client.post("/tokenize", json={"content": prompt}).json()["tokens"]
            assert question in prompt and "read_note" in prompt and tokens == len(whole) < 4096
        assert set(re.findall(r"truncated = (\d)", real.log())) == {"0"}


def test_a_first_run_with_ollama(ollama, config, example_vault, command):
    config.path.write_text(table("ollama", ollama.url))
    findings = command(example_vault, "doctor").stdout
    assert "ollama/smol-tools:latest (8,192 tokens, tools)" in findings
    assert "ollama/smol:latest (8,192 tokens, no tools)" in findings
    assert "ollama pull qwen3" in command(example_vault, "init", "--model", "ollama/qwen3").stderr
    assert "ollama pull qwen3" in command(example_vault, "ask", "Hello", code=1).stderr

    command(example_vault, "init", "--model", "ollama/smol")
    assert "cannot use tools" in command(example_vault, "doctor", "--online").stdout
    asked = command(example_vault, "ask", QUESTION)
    assert asked.stdout.strip() and "cannot use tools" in asked.stderr
    assert QUESTION in ollama.log() and 'kind=\\"recall' in ollama.log()


@pytest.mark.parametrize("provider", ["llamacpp", "box"])
def test_llamacpp_with_a_template_that_drops_tools(llamacpp, config, vault, command, provider):
    with llamacpp("smol") as real:
        config.path.write_text(table(provider, real.url))
        asked = command(vault, "ask", "--model", f"{provider}/smol", "Which tea?")
    assert asked.stdout.strip() and "cannot use tools" in asked.stderr


def test_ollama_under_another_name_refuses_what_we_misjudge(ollama, config, vault, command):
    config.path.write_text(table("box", ollama.url) + "context_window = 2048\n")
    refused = command(vault, "ask", "--model", "box/smol", "7 1 " * 700, code=1)
    assert "exceeds the context length" in refused.stderr and "truncating" not in ollama.log()


@pytest.fixture
def vault(make_vault):
    return make_vault({"Agent/Profiles/personal/SOUL.md": "Be brief.", "Tea.md": "Oolong."})
