"""Every setting is still read: a value of the wrong type gets an error that names it.

The same table with good values must get no such error, or an unknown key would pass too.
Settings that take any value are in test_effects.py.
"""

import json
import re
import sys
import tomllib

import pytest

from tests.public.conftest import KEY, SETTINGS, SOUL, is_installed, write
from vaultos.testing.model_server import Reply

JOB = "Agent/Profiles/personal/Jobs/Hello.md"
MODEL = """api = "chat", context_window = 32768, max_tokens = 900, effort = "low", images = true,
    timeout = 60, prices = { input = 1, output = 2, cache_read = 0.1, cache_write = 1 }"""
CHAT = """profile = "personal", profiles = ["personal"], mode = "chat", enabled = true"""

# (what reads it, the table, its keys with good values). SITE is a server of these tests.
TABLES = [
    ("profile show", "", 'model = "lab/m", linked_folders = ["~/Shared"]'),
    ("doctor", "", 'device = "laptop"'),
    (
        "ask",
        "providers.lab",
        f'{MODEL}, base_url = "LAB", key_env = ["A_KEY"], region = "r", project = "p"',
    ),
    ("ask", "providers.lab.models.m", MODEL),
    (
        "ask",
        "profiles.personal",
        'tools = ["default"], providers = ["lab"], approval = "risky", lab_key_env = "A_KEY"',
    ),
    ("delegate", "profiles.personal", "delegate_depth = 1"),
    ("job run Hello", "profiles.personal", 'deliver = ["me"]'),
    ("profile show", "toolsets", 'default = ["read"]'),
    ("plugin list", "plugins", "enabled = []"),
    (
        "mcp",
        "mcp.own",
        'description = "Dates", enabled = true, command = "false", args = [], env = {}, cwd = ".", '
        "timeout = 9, connect_timeout = 9",
    ),
    ("mcp", "mcp.own", 'url = "SITE", headers = {}, transport = "sse", include = [], exclude = []'),
    ("terminal", "shell", 'backend = "local", timeout = 9, max_timeout = 9, folder = "."'),
    ("terminal", "shell", 'backend = "podman", image = "none", options = []'),
    (
        "terminal",
        "shell",
        'backend = "ssh", host = "none", port = 22, identity_file = "a", known_hosts = "b", '
        'folder = "work", options = []',
    ),
    ("web_search", "web", "timeout = 60, max_megabytes = 1"),
    ("web_search", "web.search", 'service = "searxng", base_url = "SITE", key_env = "A_KEY"'),
    (
        "doctor",
        "embeddings",
        'kind = "openai", model = "none", multilingual = true, base_url = "SITE", '
        'key_env = "A_KEY", local = true',
    ),
    ("index", "embeddings", 'kind = "sentence-transformers", device = "cpu"'),
    ("search --rerank", "rerank", 'model = "./none", device = "cpu"'),
]
GATEWAYS = {
    "telegram": f"""{CHAT}, allow = [1], owner = 1, vault = "ROOT", token_env = "A_KEY",
        confirm = "reaction", base_url = "SITE" """,
    "discord": 'allow = [1], token_env = "DOTTED_KEY", message_content = true',
    "slack": 'token_env = "BOT_KEY", app_token_env = "APP_KEY", base_url = "SITE"',
    "matrix": 'homeserver = "http://matrix.invalid", allow_http = true, token_env = "A_KEY"',
    "mail": """address = "a@example.org", name = "A", aliases = [], authserv_id = "example.org",
        secret_env = "MAIL_KEY", user = "a", password_env = "A_KEY", smtp_user = "a",
        smtp_password_env = "A_KEY", imap_host = "127.0.0.1", smtp_host = "127.0.0.1",
        imap_port = 1, smtp_port = 1, imap_security = "none", smtp_security = "none", ca_file = "",
        folder = "INBOX", poll_seconds = 9, confirm = true""",
    "apprise": 'url_env = "PUSH_URL", title = "Jobs", most_messages = 1',
    "http": """host = "127.0.0.1", port = 0, key_env = "A_KEY", profile = "personal",
        profiles = ["personal"], may = ["chat", "search", "capture", "mcp", "cockpit"],
        cockpit = true, hosts = [], origins = [], max_body_mb = 1, requests_per_minute = 9,
        side_requests = [],
        keys.phone = { key_env = "BOT_KEY", profile = "personal", profiles = [], may = ["chat"] },
        webhooks.build = { job = "Hello", profile = "personal", secret_env = "A_KEY",
        signature = "github", read_only = true }""",
}
MODELS = 'model = "lab/m", fallback = ["lab/m"], small_model = "lab/m"'
REVIEW = "review = true, review_every = 9"
PROPERTIES = [
    (
        "profile show",
        SOUL,
        f"""{MODELS}, description = "Helps", tools = ["notes"], read = ["Tea"], write = ["Tea"],
        deny = ["Tea"], approval = "risky", max_steps = 9, daily_budget_usd = 2, board = "B" """,
    ),
    ("memory review", SOUL, REVIEW),
    ("ingest", SOUL, 'wiki_folder = "Wiki"'),
    ("profile show", SETTINGS, f'{MODELS}, default_profile = "personal", format = 1'),
    ("memory review", SETTINGS, REVIEW),
    ("ingest", SETTINGS, 'wiki_folder = "Wiki"'),
    ("job list", SETTINGS, 'timezone = "Europe/London"'),
    (
        "job list",
        JOB,
        """schedule = "every 2h", timezone = "Europe/Berlin", enabled = true, deliver = "none",
        skills = [], catch_up = "4h", device = "laptop", watch = [], query = "tea",
        time_limit = "5m", keep_runs = "forever" """,
    ),
]
SPEECH = 'enabled = true, base_url = "SITE", key_env = "VAULTOS_API_KEY", model = "m", timeout = 60'
ROUTES = [
    ("hear", "speech", f'{SPEECH}, language = "de"'),
    ("say", "speech.output", f'{SPEECH}, voice = "alloy", speed = 1.2'),
]


def parse(keys, **places):
    for name, place in places.items():
        keys = keys.replace(f'"{name}"', json.dumps(str(place)))
    return tomllib.loads(f"table = {{ {' '.join(keys.split())} }}")["table"]


def toml(value):
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"


def document(tables):
    return "".join(f"{key} = {toml(value)}\n" for key, value in tables.items())


def mistakes(table):
    """Each key, and the table with that one wrong."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((name, {**table, key: wrong}) for name, wrong in mistakes(value))
        else:
            yield key, {**table, key: 5 if value == {} else [{"wrong": 1}, 2]}


def names(key, said):
    return bool(re.search(rf"['`\"]{key}['`\"]|[ .]{key}:", said))


def check(table, errors):
    said = errors(table)
    assert [key for key, _ in mistakes(table) if names(key, said)] == [], said
    assert [key for key, wrong in mistakes(table) if not names(key, errors(wrong))] == []


@pytest.fixture
def use(root, tmp_path, run, model, site, monkeypatch):
    """use("ask") does that, and returns what went wrong."""
    programs = {f"bin/{name}": "#!/bin/sh\n" for name in ("podman", "ssh")}
    write(tmp_path, programs)
    for program in programs:
        (tmp_path / program).chmod(0o700)
    write(root, {JOB: "---\nschedule: every 2h\n---\nGreet.\n", "More tea.md": "Green tea."})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.delenv("VAULTOS_MODEL")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)  # it takes seconds to import
    secrets = {
        "A_KEY": f"1:{KEY}",
        "DOTTED_KEY": f"a.b.{KEY}",
        "BOT_KEY": f"xoxb-{KEY}",
        "APP_KEY": f"xapp-{KEY}",
    }
    secrets |= {"MAIL_KEY": f"a+{KEY}@example.org", "PUSH_URL": site.replace("http", "json")}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    calls = {
        "terminal": ("terminal", {"command": "true"}),
        "web_search": ("use_tool", {"name": "web_search", "arguments": {"query": "tea"}}),
        "delegate": ("delegate", {"goal": "Rest."}),
        "mcp": ("list_tools", {"toolset": "mcp__own"}),
    }
    lines = {"ask": "ask Hi", "ingest": "ingest Tea", "search --rerank": "search tea --rerank"}

    def use(what):
        results, waiting = [], [calls[what]] if what in calls else []

        def respond(request):
            if request.messages[-1]["role"] == "tool":
                results.append(request.messages[-1]["content"])
                return "Done."
            return Reply(calls=[waiting.pop()]) if waiting else "Done."

        model.respond = respond
        if what == "memory review":
            monkeypatch.delenv("VAULTOS_REVIEW", raising=False)
        if what == "doctor":
            return "\n".join(failures(run))
        result = run("ask Hi" if what in calls else lines.get(what, what), code=None)
        return "\n".join([result.err, result.out if what.startswith("job") else "", *results])

    return use


def failures(run):
    findings = run("doctor --json", code=None).json["findings"]
    return [finding["message"] for finding in findings if finding["status"] == "failure"]


@pytest.fixture
def device(config, model, site):
    """device("web.search", {...}) writes a config.toml that works, with that table in it."""

    def device(name, table):
        tables = {
            "model": "lab/m",
            "providers": {"lab": {"base_url": f"{model.url}/v1"}},
            "profiles": {"personal": {"tools": ["default", "shell"]}},
            "shell": {"backend": "local"},  # the default needs a program that may be missing
            "web": {"search": {"service": "searxng", "base_url": site}},
            "embeddings": {"kind": "openai", "model": "none", "base_url": site},
        }
        place = tables
        for part in filter(None, name.split(".")):
            place = place.setdefault(part, {})
        place.update(table)
        config.path.write_text(document(tables))

    return device


@pytest.mark.parametrize(("what", "name", "keys"), TABLES, ids=[row[1] or "top" for row in TABLES])
def test_a_table_of_config_toml(use, device, model, site, what, name, keys):
    def errors(table):
        device(name, table)
        return use(what)

    check(parse(keys, SITE=site, LAB=f"{model.url}/v1"), errors)


@pytest.mark.parametrize(("what", "path", "keys"), PROPERTIES, ids=[row[1] for row in PROPERTIES])
def test_the_properties_of_a_note(use, device, root, what, path, keys):
    def errors(table):
        lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in table.items())
        write(root, {path: f"---\n{lines}---\nYou help.\n"})
        return use(what)

    device("", {})
    check(parse(keys), errors)


@pytest.mark.usefixtures("use")
def test_the_table_of_each_kind_of_gateway(run, device, root, site):
    """`doctor` takes long, so each mistake is in a gateway of its own, and it sees many at once."""
    good = {
        kind: {"kind": kind, **parse(keys, SITE=site, ROOT=root)}
        for kind, keys in GATEWAYS.items()
        if is_installed(kind)
    }
    device("gateways", good)
    assert failures(run) == []

    rows = [(kind, *each) for kind, table in good.items() for each in mistakes(table)]
    left = {f"{kind}{n:03}": (key, table) for n, (kind, key, table) in enumerate(rows)}
    while left:
        device("gateways", {name: table for name, (_, table) in left.items()})
        said = failures(run)
        named = [n for n, (key, _) in left.items() if any(n in s and names(key, s) for s in said)]
        assert named, f"Not read: {[(name, key) for name, (key, _) in left.items()]}"
        left = {name: row for name, row in left.items() if name not in named}


@pytest.mark.parametrize(("route", "name", "keys"), ROUTES, ids=[row[1] for row in ROUTES])
def test_speech(served, site, route, name, keys):
    before = served.config.read_text()

    def errors(table):
        served.config.write_text(f"{before}[{name}]\n{document(table)}")
        return served.http.post(f"/cockpit/api/{route}", json={"text": "Hello"}).text

    check(parse(keys, SITE=site), errors)
