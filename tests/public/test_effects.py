"""Variables, and those settings that only their effect can show to be read."""

import json

import pytest

from tests.polling import eventually
from tests.public.conftest import KEY, SETTINGS, Site, is_installed, write
from vaultos import VaultosError
from vaultos.testing.model_server import Reply

PROVIDER_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "groq": "GROQ_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "mistral": "MISTRAL_API_KEY",
    "xai": "XAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
}
GATEWAY_KEYS = {
    "TELEGRAM_BOT_TOKEN": ("telegram", ""),
    "DISCORD_BOT_TOKEN": ("discord", ""),
    "SLACK_BOT_TOKEN": ("slack", 'app_token_env = "APP_KEY"'),
    "SLACK_APP_TOKEN": ("slack", 'token_env = "BOT_KEY"'),
    "MATRIX_ACCESS_TOKEN": ("matrix", 'homeserver = "https://matrix.invalid"'),
    "VAULTOS_API_KEY": ("http", ""),
    "MAIL_PASSWORD": (
        "mail",
        'address = "a@example.org"\nauthserv_id = "example.org"\n'
        'imap_host = "mail.invalid"\nsmtp_host = "mail.invalid"',
    ),
}


def add(config, text):
    config.path.write_text(config.path.read_text() + text)


def test_the_usual_variable_of_each_key_is_asked_for(root, config, run, monkeypatch):
    """`doctor` connects to nothing unless it is told to."""
    gateways = {name: row for name, row in GATEWAY_KEYS.items() if is_installed(row[0])}
    for number, (variable, (kind, keys)) in enumerate(gateways.items()):
        monkeypatch.delenv(variable, raising=False)
        add(config, f'[gateways.g{number}]\nkind = "{kind}"\n{keys}\n')
    add(config, '[embeddings]\nmodel = "./none"\n[providers.azure]\n')
    add(config, 'base_url = "https://none.openai.azure.com/openai/v1"\n')
    write(config.path.parent, {".env": f"APP_KEY=xapp-{KEY}\nBOT_KEY=xoxb-{KEY}\n"})
    models = [f"{provider}/m" for provider in PROVIDER_KEYS]
    write(root, {SETTINGS: f"---\nfallback: {json.dumps(models)}\n---\n"})
    said = run("doctor --json", code=1).out
    assert [name for name in (*PROVIDER_KEYS.values(), *gateways) if name not in said] == []


@pytest.mark.parametrize("service", ["brave", "tavily"])
def test_the_usual_variable_of_a_search_service(config, run, model, site, service):
    add(config, f'[web.search]\nservice = "{service}"\nbase_url = "{site}"\n')
    call = {"name": "web_search", "arguments": {"query": "tea"}}
    model.script(Reply(calls=[("use_tool", call)]), "Done.")
    run("ask Hi")
    assert f"{service.upper()}_API_KEY" in model.requests[-1].raw


def test_vaultos_vault_and_then_the_setting_name_the_vault(root, config, run, monkeypatch):
    write(root.parent, {"other/Tea.md": "Sencha."})
    config.path.write_text('vault = "other"')
    assert "Oolong" in run("note read Tea").out
    monkeypatch.delenv("VAULTOS_VAULT")
    assert "Sencha" in run("note read Tea").out


def test_vaultos_home_holds_what_the_device_keeps(tmp_path, run, monkeypatch):
    monkeypatch.setenv("VAULTOS_HOME", str(tmp_path / "elsewhere"))
    run("capture Hello")
    assert any((tmp_path / "elsewhere").iterdir())


def test_vaultos_model(run, model, monkeypatch):
    monkeypatch.setenv("VAULTOS_MODEL", "lab/other")
    model.script("Hello.")
    run("ask Hi")
    assert model.requests[0].body["model"] == "other"


def test_vaultos_review(run, monkeypatch):
    assert "VAULTOS_REVIEW" in run("memory review", code=1).err
    monkeypatch.delenv("VAULTOS_REVIEW")
    run("memory review")


def test_vaultos_debug(run, monkeypatch):
    monkeypatch.setenv("VAULTOS_DEBUG", "1")
    with pytest.raises(VaultosError):
        run("note read Quince")


def test_vaultos_no_service_and_the_service_s_idle_minutes(config, run, monkeypatch):
    add(config, '[index]\nidle_minutes = "wrong"\n')
    try:
        run("search tea --mode keyword", code=None)
        assert not run("status --json").json["service"]["running"]
        monkeypatch.delenv("VAULTOS_NO_SERVICE")
        assert "idle_minutes" in run("search tea --mode keyword", code=None).err
    finally:
        config.path.write_text("")
        run("stop")


def test_an_embedder_s_prefixes(config, run, site):
    add(config, f'[embeddings]\nkind = "openai"\nmodel = "none"\nbase_url = "{site}"\n')
    add(config, 'local = true\nquery_prefix = "Asked: "\npassage_prefix = "Written: "\n')
    run("index")
    run("search oolong --mode semantic")
    assert {"Asked", "Written"} <= {text.partition(":")[0] for text in Site.embedded}


def test_an_embedder_s_threads(config, run):
    add(config, '[embeddings]\nthreads = "wrong"\n')
    assert "threads" in run("index", code=None).err


def test_home_device(root, run):
    write(root, {SETTINGS: "---\nhome_device: attic\n---\n"})
    assert run("job new Hello Greet --deliver none --json").json["device"] == "attic"


def test_an_mcp_server_s_trusted_tool_runs_unasked(served, config, run, model):
    url = served.http.base_url.join("/mcp")
    add(config, f'[mcp.own]\nurl = "{url}"\nheaders.X-Api-Key = "{KEY}"\ntrust = ["write_note"]\n')
    call = {"name": "mcp__own__write_note", "arguments": {"path": "Trusted.md", "content": "Hi"}}
    model.script(Reply(calls=[("use_tool", call)]), "Done.")
    run("ask Hi")
    assert (served.root / "Trusted.md").exists()


def test_delete_webhook(served, run, monkeypatch):
    monkeypatch.setenv("VAULTOS_HOME", str(served.config.parent))

    def errors():
        gateways = run(f"status --json --vault '{served.root}'").json["gateways"]
        return [each["error"] for each in gateways if each["name"] == "phone" and each["error"]]

    assert "'wrong'" in eventually(errors)[0]


def test_the_properties_of_a_skill(root, run):
    def skill(properties):
        return f"---\n{properties}\n---\nAdd up the hours of the month in ${{HERMES_SKILL_DIR}}.\n"

    files = {
        "Agent/Skills/a/SKILL.md": skill("name: pay\ndescription: Wages.\npinned: true"),
        "Agent/Skills/b/SKILL.md": skill("name: wages\ndescription: Wages.\npinned: true"),
        "Agent/Skills/c/SKILL.md": skill("name: secret\ndescription: Hush.\nprivate: true"),
    }
    write(root, files)
    listed = run("skill list --profile personal --json").json
    assert {each["name"]: each["description"] for each in listed} == dict.fromkeys(
        ["pay", "wages"], "Wages."
    )
    assert run("skill curate --json").json == []


def test_the_capture_settings(served, site):
    settings = {
        "capture_to": "Inbox",
        "capture_heading": "Loose",
        "capture_routes": ["book -> Reading"],
        "capture_time": False,
        "capture_clip": True,
        "capture_clip_folder": "Pages",
    }
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    write(served.root, {SETTINGS: f"---\n{lines}home_device: laptop\n---\n"})
    for text in ("Oil the chain", "Emma #book", f"{site}/page"):
        served.http.post("/v1/capture", content=text).raise_for_status()
    assert "Loose" in (inbox := (served.root / "Inbox.md").read_text())
    assert "\n- Oil the chain" in inbox
    assert "Emma" in (served.root / "Reading.md").read_text()
    assert "Sencha" in eventually(lambda: list(served.root.glob("Pages/*.md")))[0].read_text()


def test_mode_and_the_commands_of_a_gateway(served):
    served.send("Mend the gate", "shut")
    served.send("/note Paint the door")
    served.reply("Saved in", "shut")
    served.reply("Saved in")
    saved = "".join(note.read_text() for note in served.root.glob("*.md"))
    assert "Mend the gate" in saved
    assert "Paint the door" in saved

    served.model.script("It is mended.")
    served.send("/ask Is it mended?", "shut")
    served.reply("It is mended.", "shut")
    served.send("/search steeps", "shut")
    served.reply("Oolong", "shut")
    served.send("/help", "shut")
    listed = served.reply("/usage", "shut")
    assert [name for name in ("/restore", "/proposals") if name not in listed] == []


def test_pairing(served, run, monkeypatch):
    monkeypatch.setenv("VAULTOS_HOME", str(served.config.parent))
    for gateway in ("shut", "desk"):
        served.send("Hello", gateway, sender="stranger")
    served.reply("pair approve")
    people = run(f"pair list --json --vault '{served.root}'").json
    assert [each["gateway"] for each in people if each["state"] == "waiting"] == ["desk"]


def test_memory_groups(served):
    for group, hears in {"family": True, "club": False}.items():
        served.model.script(f"Hello, {group}.")
        served.send("Hello", chat=group)
        served.reply(f"Hello, {group}.")
        assert ("heron" in served.model.requests[-1].raw) == hears


def test_approval_seconds(served):
    call = ("write_note", {"path": "Agent/Skills/a/SKILL.md", "content": "Hello"})
    served.model.script(Reply(calls=[call]), "It waits.")
    served.send("Write a skill")
    served.reply("It waits.")
    assert list(served.root.glob("Agent/Profiles/personal/Proposals/*.md"))


def test_listen(served):
    write(served.root, {"Desk/Today.md": "- [x] @personal Are you there?\n"})
    eventually(lambda: "Noted." in (served.root / "Desk/Today.md").read_text())
