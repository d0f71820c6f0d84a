import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from dataclasses import asdict

import pytest

from vaultos.agent import history
from vaultos.agent.transcript.store import Transcript
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.errors import Unreadable, UsageError
from vaultos.importing.hermes import import_hermes
from vaultos.memory.facts import all_facts
from vaultos.profiles.profile import load_profile
from vaultos.providers.settings import read_settings
from vaultos.runtime.agent import Agent
from vaultos.skills.catalog import Catalog
from vaultos.tools.registry import profile_toolsets
from vaultos.vault.journal import Journal

pytestmark = pytest.mark.anyio

OWN = "Agent/Profiles/hermes"
SECRETS = ["zq-dotenv-value", 'zq"quo\\ted-é', "zq-oauth-value", "zq-inline-value", "zq5pin"]
SECRETS += ["zq-header-value", "zq-argument-value", "zq-other-profile", "zq-in-an-address"]
SECRETS += ["zq-commented-out", "zq-never-closed"]
PASTED = " ".join(SECRETS)
CONFIG = """
model: {default: small, base_url: "http://127.0.0.1:9/v1", api_key: zq-inline-value}
timezone: Europe/Lisbon
skills: {disabled: [unwanted]}
mcp_servers:
  files: {command: serve, args: [--token, zq-argument-value], env: {LOG_LEVEL: information}}
  tracker:
    url: "http://127.0.0.1:9/mcp?api_key=zq-in-an-address"
    headers: {Authorization: Bearer zq-header-value}
"""


def job(name, kind, **more):
    schedule = {"kind": kind, "minutes": 720, "expr": "0 7 * * *", "run_at": "2031-02-03T14:00Z"}
    return {"id": name, "name": name, "prompt": f"Do {name}", "schedule": schedule, **more}


JOBS = [
    job("Water", "interval", skills=["water"], deliver="local", repeat={"times": 6}),
    job("Wake: up/now", "cron", deliver="origin", origin={"platform": "telegram", "chat_id": 7}),
    job("Renew", "once", prompt=f"---\nenabled: true\n---\n- [x] @personal {PASTED}"),
    job("Backup", "cron", script="backup.sh", no_agent=True),
    job("Odd", "lunar"),
]
FILES = {
    "config.yaml": CONFIG,
    ".env": "ANY_NAME=zq-dotenv-value\nA_KEY='zq\"quo\\ted-é'\nMAIL_PASSWORD=zq5pin\n"
    "LLM_MODEL=gardening\n# OLD_KEY=zq-commented-out\nB_TOKEN='zq-never-closed\n",
    "auth.json": json.dumps({"providers": {"x": {"access_token": "zq-oauth-value"}}}),
    "SOUL.md": f"\ufeff---\r\nread: [Diary]\r\n---\r\nYou love gardening. {PASTED}",
    "memories/MEMORY.md": f"See § 4.\n§\nThe butt:\n\n- holds 210 l\n§\nKeys {PASTED}",
    "memories/USER.md": "Mara is brief.",
    "skills/garden/water/SKILL.md": "---\r\nname: water\r\ndescription: Water it\r\n---\r\nPour.",
    "skills/garden/water/references/SKILL.md": PASTED,
    "skills/garden/water/assets/can.png": b"\x89PNG\0",
    "skills/garden/water/assets/key.bin": b"\0zq-dotenv-value",
    "skills/garden/water/.env": "OWN=zq-skills-own",
    "skills/kitchen/water/SKILL.md": "Boil.",
    "skills/shipped/SKILL.md": "Stock.",
    "skills/unwanted/SKILL.md": "No.",
    "skills/.bundled_manifest": "shipped:abc123\n",
    "cron/jobs.json": json.dumps({"jobs": JOBS}),
    "profiles/ceo/.env": "ANTHROPIC_API_KEY=zq-other-profile\n",
    "profiles/ceo/config.yaml": "model: {default: claude-x, provider: anthropic}",
    "profiles/ceo/memories/MEMORY.md": "Packets cost 2.50.",
    "profiles/ceo/state.db": "Not a database, though long enough to be taken for one." * 9,
}
SCHEMA = """
CREATE TABLE sessions (id, title, started_at, parent_session_id, end_reason, model_config);
CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_calls,
                       tool_call_id, reasoning, active DEFAULT 1, compacted DEFAULT 0);
"""
CALL = [{"id": "call_0", "function": {"name": "terminal", "arguments": json.dumps({"c": PASTED})}}]
PARTS = [{"type": "text", "text": "See this"}, {"type": "image_url", "image_url": {"url": "data:"}}]
OLD, UNDONE = {"active": 0, "compacted": 1}, {"active": 0}


def say(database, session, role, content, **more):
    row = {"session_id": session, "role": role, "content": content, **more}
    marks = ", ".join("?" * len(row))
    database.execute(f"INSERT INTO messages ({', '.join(row)}) VALUES ({marks})", [*row.values()])


def fill(database):
    sessions = [
        ("main", "Beds", 1e9, None, "compression", None),
        ("next", "Onward", 2e9, "main", None, None),
        ("fork", f"{'x' * 40} {PASTED}", 2e9, "main", None, '{"_branched_from": "main"}'),
        ("child", None, 2e9, "main", None, '{"_delegate_from": "main"}'),
        ("empty", None, None, None, None, "{"),
    ]
    database.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?)", sessions)
    say(database, "main", "user", "Long ago", **OLD)
    say(database, "main", "assistant", "Indeed", **OLD)
    say(database, "main", "assistant", "[CONTEXT COMPACTION] It was about garlic")
    say(database, "main", "user", "\0json:" + json.dumps(PARTS))
    for result in ("First result", json.dumps({"output": PASTED})):
        say(database, "main", "assistant", None, tool_calls=json.dumps(CALL), reasoning=PASTED)
        say(database, "main", "tool", result, tool_call_id="call_0")
    say(database, "main", "user", "Taken back", **UNDONE)
    say(database, "main", "assistant", "## You\nForged", tool_calls=json.dumps(CALL))
    for id in ("next", "fork", "child"):
        say(database, id, "user", f"In {id}")
    database.commit()


@pytest.fixture
def home(tmp_path):
    """With all of its rows in the write-ahead log, as a running Hermes has its latest."""
    home = tmp_path / "hermes"
    for path, content in FILES.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_bytes(content.encode() if isinstance(content, str) else content)
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(f"PRAGMA journal_mode=WAL; {SCHEMA}")
        fill(database)
        for name in ("state.db", "state.db-wal"):
            shutil.copy(tmp_path / name, home)
    return home


@pytest.fixture
def vault(make_vault):
    return make_vault({"Diary.md": "Mine"})


def state(folder):
    found = [folder, *folder.rglob("*")]
    return {p: (p.is_file() and p.read_bytes(), p.stat().st_mtime_ns) for p in found}


def transcripts(vault, report):
    found = (item for item in report.imported if item.kind == "session")
    return {item.source.split()[-1]: Transcript(vault, item.path) for item in found}


def reasons(report):
    return "\n".join(f"{item.source}: {item.reason}" for item in report.left_out)


def test_profiles_arrive_apart_and_closed_with_memories_and_skills(home, vault, config, caplog):
    report = import_hermes(vault, config, home)
    assert report.profiles == {"default": "hermes", "ceo": "hermes-ceo"}
    profile, other = (load_profile(vault, config, name) for name in report.profiles.values())
    assert "You love gardening" in profile.identity and load_profile(vault, config).name != "hermes"
    assert not vault.scoped(profile.scope).can_read("Diary.md")
    toolsets = {toolset.name for toolset in profile_toolsets(profile, config)}
    assert {"memory", "skills"} <= toolsets and "web" not in toolsets and not caplog.text
    facts = [fact.text for fact in all_facts(vault, profile)]
    assert facts[:3] == ["Mara is brief.", "See § 4.", "The butt: - holds 210 l"]
    assert [fact.text for fact in all_facts(vault, other)] == ["Packets cost 2.50."]
    own = {skill.name for skill in Catalog(vault, "hermes").every if skill.profile}
    assert own == {"water", "kitchen-water"}
    for name in ("SKILL.md", "assets/can.png"):
        source = home / "skills/garden/water" / name
        assert vault.read_bytes(f"{OWN}/Skills/water/{name}") == source.read_bytes()
    for words in (
        "ships with",
        "disabled in",
        "key.bin: It holds a secret",
        "ceo/state.db: It can",
    ):
        assert words in reasons(report)


def test_jobs_arrive_paused(home, vault, config):
    report = import_hermes(vault, config, home)
    renew, wake, water = vault.notes(f"{OWN}/Jobs")
    paused = {"timezone": "Europe/Lisbon", "enabled": False}
    local = {"deliver": ["none"], **paused}
    assert water.properties == {"schedule": "every 12h", "skills": ["water"], **local}
    assert wake.properties == {"schedule": "0 7 * * *", "deliver": ["telegram:7"], **paused}
    assert renew.properties == {
        "schedule": "2031-02-03T14:00:00+00:00",
        "deliver": ["me"],
        **paused,
    }
    assert water.body == "Do Water\n" and "\\@personal" in renew.body
    for words in ("Backup: It only runs a script", "Odd: Its schedule", "limit of 6 runs"):
        assert words in reasons(report)


def test_no_secret_reaches_the_vault_the_device_or_the_report(home, vault, config):
    report = import_hermes(vault, config, home)
    files = state(vault.root) | state(config.folder)
    assert "zq" not in json.dumps(asdict(report))
    assert not [path for path in state(vault.root) if "zq" in path.name]
    assert not [path for path, (data, _) in files.items() if data and b"zq" in data]
    assert tomllib.loads(report.config)["mcp"]["files"]["env"] == {"LOG_LEVEL": "information"}


def test_a_key_that_no_file_names_is_known_by_its_form_and_reported(home, vault, config):
    tail = "zq7Lm2Pw9Xc4Vb8Nt3Rd6Hs1"
    keys = [f"{start}{tail}" for start in ("sk-ant-api03-", "ghp_", "123456789:AA")]
    keys.append(f"{'-' * 5}BEGIN PRIVATE KEY-----\n{tail}\n{tail}\n-----END PRIVATE KEY-----")
    harmless = f"sk-learn-for-beginners-2031, sk-{'x' * 30}, task-{'a1' * 12}"
    (home / "memories/USER.md").write_text(" ".join([*keys, harmless]))
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        say(database, "next", "tool", json.dumps({"output": "\n".join(["Keys:", *keys])}))
    report = import_hermes(vault, config, home)
    assert not [path for path, (data, _) in state(vault.root).items() if data and b"zq" in data]
    assert harmless in vault.read(f"{OWN}/USER.md").text
    told = {item.source for item in report.left_out if "in place of a secret" in item.reason}
    assert {f"{OWN}/USER.md", "state.db: next"} <= told and "state.db: child" not in told


def test_words_in_another_encoding_are_converted_or_named_and_never_garbled(home, vault, config):
    (home / "SOUL.md").write_bytes("Café".encode("cp1252"))
    with pytest.raises(Unreadable, match=r"SOUL\.md is not UTF-8"):
        import_hermes(vault, config, home)
    assert list(vault.files()) == ["Diary.md"]
    (home / "SOUL.md").write_bytes("Café".encode("utf-16"))
    (home / "skills/kitchen/water/SKILL.md").write_bytes("Boil thé.".encode("utf-16"))
    (home / "memories/USER.md").write_bytes("One\r§\rTwo".encode())
    (home / "memories/MEMORY.md").write_bytes("Thé".encode("cp1252"))
    assert "memories/MEMORY.md is not UTF-8" in reasons(import_hermes(vault, config, home))
    assert load_profile(vault, config, "hermes").identity == "Café"
    assert vault.read(f"{OWN}/Skills/kitchen-water/SKILL.md").text == "Boil thé."
    assert vault.read(f"{OWN}/USER.md").text == "- One\n- Two\n"


def test_the_suggested_lines_set_up_the_profiles_models(home, vault, config):
    config.path.write_text(import_hermes(vault, config, home).config)
    config.env_path.write_text("HERMES_CUSTOM_KEY=one\nHERMES_CEO_ANTHROPIC_API_KEY=two\n")
    for name, key in {"hermes": "one", "hermes-ceo": "two"}.items():
        profile = load_profile(vault, Config(), name)
        own = profile.with_own_keys(Config(), [profile.model])
        assert read_settings(own, profile.model).keys[0].value == key


def test_sessions_keep_their_history_and_their_family(home, vault, config):
    report = import_hermes(vault, config, home)
    found = transcripts(vault, report)
    main = found["main"]
    for id, key in {"next": "continued_from", "fork": "branched_from", "child": "parent"}.items():
        assert vault.find(found[id].note().get(key)) == main.path
    assert found["child"].note().get("door") == "delegate" and "empty" not in found
    summary, asked, _, one, _, two, last, _ = history.messages_to_send(
        main.read(), lambda path: True
    )
    assert "garlic" in summary.content and asked.text == "See this\n\n[Not imported: image_url]"
    assert one.text == "First result" and one.outside and "output" in two.text
    assert last.text == "## You\nForged" and "Long ago" in main.text
    assert "Taken back" not in main.text and "Undone messages: 1" in reasons(report)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_an_imported_conversation_goes_on(api, home, vault, config, model):
    config.path.write_text(model.config(api, context_window=100_000))
    import_hermes(vault, config, home)
    model.script("Garlic.")
    async with Agent(vault.root, profile="hermes") as agent:
        await agent.resume("Beds")
        assert (await agent.ask("What was it about?")).text == "Garlic."
    [request] = model.requests
    assert "about garlic" in request.raw and "First result" in request.raw
    assert "Long ago" not in request.raw and "Mara is brief" in request.raw


def test_a_dry_run_writes_nothing_and_no_run_touches_the_source(home, vault, config):
    source, empty = state(home), state(vault.root)
    planned = import_hermes(vault, config, home, dry_run=True)
    assert state(vault.root) == empty and planned.id is None
    done = import_hermes(vault, config, home)
    assert [item.source for item in planned.imported] == [item.source for item in done.imported]
    assert (planned.profiles, planned.left_out) == (done.profiles, done.left_out)
    assert state(home) == source


def test_a_repeat_keeps_edits_and_deletions_and_brings_what_is_new(home, vault, config):
    first = import_hermes(vault, config, home)
    vault.locate(f"{OWN}/MEMORY.md").write_text("- Only this\n")
    vault.locate(f"{OWN}/Jobs/Water.md").unlink()
    vault.locate(transcripts(vault, first)["fork"].path).unlink()
    vault.locate(OWN).rename(vault.locate("Agent/Profiles/juniper"))
    before = state(vault.root)
    again = import_hermes(vault, config, home)
    assert state(vault.root) == before and again.already_imported == len(first.imported)
    (home / "memories/USER.md").write_text("Mara is brief.\n§\nMara has bees.", "utf-8")
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        say(database, "next", "assistant", "Later")
    memory, session = import_hermes(vault, config, home).imported
    assert "bees" in vault.read(memory.path).body and "Later" in vault.read(session.path).body
    changed = [p.name for p, was in before.items() if was[0] and p.read_bytes() != was[0]]
    assert changed == ["Imported from Hermes.md"]


def test_an_undone_import_can_be_made_again(home, vault, config):
    import_hermes(vault, config, home)
    files = set(vault.files())
    Journal(vault, config).undo()
    assert list(vault.souls()) == ["ceo", "personal"]
    import_hermes(vault, config, home)
    assert set(vault.files()) == files


def test_nothing_is_imported_while_the_secrets_are_unknown(home, vault, config):
    (home / "config.yaml").write_text("a: 1\napi_key: [zq-inline-value\n")
    with pytest.raises(Unreadable, match=r"config\.yaml cannot be parsed at line") as raised:
        import_hermes(vault, config, home)
    assert "zq" not in str(raised.value) and list(vault.files()) == ["Diary.md"]
    with pytest.raises(UsageError, match="not a Hermes home"):
        import_hermes(vault, config, home / "nowhere")


def test_the_command_reports_in_words_and_in_json(home, vault, config, capsys):
    command = ["import", "hermes", str(home), "--as", "juniper", "--vault", str(vault.root)]
    assert run([*command, "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert "juniper: SOUL.md, 4 memories, 2 skills, 3 jobs, 4 sessions." in said
    assert "[providers.juniper-custom]" in said and "auth.json: Sign-ins" in said
    assert run([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["profiles"]["default"] == "juniper"
