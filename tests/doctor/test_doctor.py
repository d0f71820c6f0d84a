import json
import re
import time
import tomllib
from contextlib import closing
from http.server import HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.loopback import QuietHandler, answering
from tests.providers import pages
from vaultos.cli.app import run
from vaultos.doctor import device, examine, extensions
from vaultos.gateway.serve.process import ServeProcess
from vaultos.runtime.store import State, Store
from vaultos.testing.model_server import Reply
from vaultos.vault.mount import write_marker

PROJECT = Path(__file__).parents[2]
SOUL = "Agent/Profiles/personal/SOUL.md"
SECRET = "123456:sEcReT-value-that-stays-hidden-12345"
PHONE = '[gateways.phone]\nkind = "telegram"\nbase_url = "http://127.0.0.1:9"\n'


@pytest.fixture
def vault(make_vault, config):
    config.folder.chmod(0o700)
    return make_vault(
        {"Agent/Settings.md": "---\nformat: 1\n---\n", SOUL: "You are Pip.\n", "Tea.md": "Oolong."}
    )


@pytest.fixture
def doctor(vault, config, capsys):
    """doctor(settings) gives each finding as one line: "status check message fix"."""

    def call(settings="", *flags, env=None):
        # The real embedding model takes a second to load, so one test alone does.
        default = "" if "[embeddings]" in settings else '\n[embeddings]\nmodel = "not/here"\n'
        config.path.write_text(settings + default)
        if env is not None:
            config.env_path.touch(0o600)
            config.env_path.write_text(env)
        capsys.readouterr()
        code = run(["doctor", "--json", "--vault", str(vault.root), *flags])
        out, errors = capsys.readouterr()
        report = json.loads(out)
        assert SECRET not in out + errors and "bug in vaultos" not in out
        lines = ["{status} {check} {message} {fix}".format(**each) for each in report["findings"]]
        assert code == (not report["ok"]) == any(line.startswith("failure") for line in lines)
        return lines

    return call


def has(lines, start, *words):
    return any(line.startswith(start) and all(w in line for w in words) for line in lines)


@pytest.fixture
def service():
    """A model service that lists one model, and records what it is asked."""

    class Handler(QuietHandler):
        def do_GET(self):
            state.asked.append(self.path)
            key = self.headers.get("x-api-key") or self.headers.get("authorization", "")
            self.send_response(401 if "wrong" in key else 200)
            self.end_headers()
            body = {"data": [{"id": "qwen3:latest"}], "key": key}
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        state = SimpleNamespace(asked=[], url=url)
        with answering(server):
            yield state


def test_a_sound_setup_passes_and_nothing_changes(doctor, vault, config, tmp_path):
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    settings = f'model = "anthropic/m"\n{PHONE}allow = [1]\n'
    env = f"TELEGRAM_BOT_TOKEN={SECRET}\nANTHROPIC_API_KEY={SECRET}\n"
    lines = doctor(settings, env=env)
    assert not has(lines, "failure") and has(lines, "warning index", "vaultos index")
    assert has(lines, "ok models", "ANTHROPIC_API_KEY") and has(lines, "ok gateways", "phone")
    assert sorted(path.name for path in config.folder.iterdir()) == [".env", "config.toml"]

    for command in (["index", "--keyword-only"], ["capture", "words"], ["status"]):
        assert run([*command, "--vault", str(vault.root)]) == 0
    before = everything()
    assert has(doctor(settings, env=env), "ok index", "last scanned")
    assert everything() == before


@pytest.mark.parametrize(
    ("settings", "start", "words"),
    [
        ('modle = "a/b"', "warning config", "Did you mean 'model'?"),
        ('[shell]\nvault = "x"', "warning config", "top of the file"),
        ("[profiles.personal]\naproval = 'always'", "warning config", "'approval'"),
        ("[plugins]\nenable = ['x']", "warning config", "'enabled'"),
        ("[profiles.persnal]\ntools = []", "warning profiles", "limits no profile"),
        ('model = "anthropic/m"', "failure models", "ANTHROPIC_API_KEY"),
        ('model = "vllm/m"\n[profiles.personal]\nproviders = []', "failure models", "may not"),
        ("[plugins]\nenabled = ['absent']", "failure plugins", "no plugin 'absent'"),
        ("[shell]\nbackend = 'jail'", "failure shell", "bubblewrap"),
        ("[shell]\nbackend='local'\n[profiles.personal]\ntools='shell'", "ok shell", "personal"),
        ("[shell]\nbackend='ssh'\n[profiles.personal]\ntools='shell'", "failure shell", "host"),
        ("[mcp.x]\ncommand = 'no-such-program'", "failure mcp", "no-such-program"),
        ("[mcp.x]\ncommand = 'sh'\nenv = {A = '${UNSET_HERE}'}", "failure mcp", "UNSET_HERE"),
        ("[web.search]\nkey_env = 'UNSET_HERE'", "failure services", "UNSET_HERE"),
        (f"[web.search]\nkey_env = '{SECRET}'", "warning secrets", "a secret itself"),
        ("[web]\ntimeout = 0", "failure services", "'timeout' must be"),
        ("[web.search]\nservice = 'bing'", "failure services", "'service' must be"),
        ("[speech]\nbase_url = 'x'\ntimeout = 0", "failure services", "'timeout' must be"),
        ("[embeddings]\nmodel = '.'", "failure embeddings", "cannot be used"),
        (PHONE, "failure gateways", "TELEGRAM_BOT_TOKEN"),
        (PHONE + "token_evn = 'A'", "warning gateways", "'token_env'"),
        (PHONE + f"token = '{SECRET}'", "warning secrets", "a secret itself"),
        ("[gateways.x]\nkind = 'pigeon'", "failure gateways", "must be one of"),
    ],
)
def test_a_mistake_in_the_settings_is_named(doctor, settings, start, words):
    lines = doctor(settings)
    assert has(lines, start, words), lines


def test_faults_in_the_vault_are_all_named_at_once(doctor, vault, make_vault, config):
    make_vault(
        {
            "Agent/Settings.md": "---\ntimezon: UTC\ncapture_routes: [nonsense]\n---\n",
            "Agent/Profiles/work/SOUL.md": "---\ndeny: [Renamed]\n---\nYou are Wren.\n",
            "Agent/Profiles/personal/Jobs/Bad.md": "---\nschedule: whenever\n---\nDo it.\n",
            "Agent/Profiles/personal/Jobs/Good.md": "---\nschedule: 0 7 * * *\n---\nDo it.\n",
            "Agent/Skills/torn/SKILL.md": b"\xff\xfe\x00\xd8",
            "Tea.sync-conflict-20260101-101010-ABCDEFG.md": "Sencha.",
        }
    )
    mark = write_marker(vault.root, config)
    mark.touch()
    lines = doctor()
    assert has(lines, "warning settings", "'timezone'") and has(lines, "warning", "nonsense")
    assert has(lines, "failure profiles", "Renamed") and has(lines, "ok profiles", "personal")
    assert has(lines, "failure jobs", "Bad.md") and has(lines, "warning jobs", "Good", "serve")
    assert has(lines, "failure skills", "torn") and has(lines, "warning sync", "Tea.sync")
    assert has(lines, "warning journal", "vaultos history") and mark.exists()


def test_a_broken_foundation_is_told_once_and_the_rest_goes_on(doctor, vault):
    lines = doctor(f"key = {SECRET}")
    (failure,) = [line for line in lines if line.startswith("failure")]
    assert "not valid TOML" in failure and has(lines, "skipped models", "'config'")
    assert has(lines, "ok vault") and has(lines, "ok sync")

    (vault.root / "Agent/Settings.md").write_text("---\nformat: 2\n---\n")
    assert has(doctor(), "failure vault", "Upgrade")
    vault.root.rename(vault.root.with_name("elsewhere"))
    lines = doctor()
    assert has(lines, "failure vault", "mount") and has(lines, "ok extras")
    assert sum(line.startswith("failure") for line in lines) == 1


def test_a_check_that_crashes_stops_no_other(vault, monkeypatch, capsys):
    checks = {"odd": lambda setup: [1 / 0], "extras": extensions.extras}
    monkeypatch.setattr(examine, "CHECKS", checks)
    assert run(["doctor", "--vault", str(vault.root)]) == 1
    assert re.match(r"FAIL +odd +ZeroDiv.*\nok +extras.*1 failure,", capsys.readouterr().out, re.S)


def test_secrets_permissions_and_space(doctor, config, monkeypatch):
    monkeypatch.setenv("TWICE", "one")
    lines = doctor(env=f"\ufeffTWICE=two\r\n\r\nA_KEY: {SECRET}\r\nVAULTOS_MODEL=a/b\r\n")
    assert has(lines, "failure secrets", "Line 3") and has(lines, "warning secrets", "TWICE")
    assert has(lines, "warning secrets", "VAULTOS_MODEL has no effect")
    config.env_path.chmod(0o644)
    config.folder.chmod(0o755)
    monkeypatch.setattr(device, "LOW_BYTES", 2**62)
    lines = doctor()
    assert has(lines, "failure secrets", "chmod 600") and has(lines, "warning device", "chmod 700")
    assert has(lines, "warning vault", "MB free")


def test_a_damaged_index_is_named_and_left(doctor, vault, config):
    run(["index", "--keyword-only", "--vault", str(vault.root)])
    (catalog,) = config.index_folder(vault.root).glob("keywords-*/catalog.sqlite")
    catalog.write_bytes(b"rubbish" * 1000)
    assert has(doctor(), "failure index", "damaged", "vaultos index")
    assert catalog.read_bytes() == b"rubbish" * 1000


@pytest.mark.full
def test_the_default_embedding_model_is_tried(doctor, vault):
    assert run(["index", "--vault", str(vault.root)]) == 0
    lines = doctor("[embeddings]\n")
    assert has(lines, "ok embeddings", "384") and not has(lines, "warning index")


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_a_service_is_asked_for_its_list_only_online(doctor, service, api):
    lab = f'[providers.lab]\napi = "{api}"\nbase_url = "{service.url}"\nkey_env = ["A", "B"]\n'
    env = f"A={SECRET}\nB=wrong{SECRET}\n"
    assert not has(doctor('model = "lab/qwen3"\n' + lab, env=env), "failure")
    assert not service.asked
    lines = doctor('model = "lab/qwen3"\n' + lab, "--online")
    assert has(lines, "ok models", "lists qwen3") and has(lines, "failure models", "refuses B")
    assert has(doctor('model = "lab/qwen4"\n' + lab, "--online"), "warning models", "qwen3")
    assert {path.partition("?")[0] for path in service.asked} == {"/v1/models"}


def test_a_local_servers_models_are_listed(doctor, model):
    model.pages = pages.ollama()
    lines = doctor(model.config(name="ollama"))
    assert has(lines, "ok models On this computer: ollama/m:latest (16,384 tokens, tools)")
    model.pages = pages.lmstudio(8192)
    lines = doctor(model.config(name="lmstudio"))
    assert has(lines, "ok models", "lmstudio/m (8,192 tokens, images)") and not has(
        lines, "ok", "nomic"
    )
    assert not model.requests


def test_a_local_model_that_is_missing_or_smaller_than_set(doctor, model, monkeypatch):
    monkeypatch.setenv("VAULTOS_MODEL", "ollama/other")
    assert has(doctor(model.config(name="ollama")), "warning models", "Start it", "pull other")
    model.pages = pages.ollama(most=8192)
    lines = doctor(model.config(name="ollama"), "--online")
    assert has(lines, "failure models", "ollama pull other", "m:latest") and not model.requests
    monkeypatch.setenv("VAULTOS_MODEL", "ollama/m")
    lines = doctor(model.config(name="ollama", context_window=32_000))
    assert has(lines, "warning models", "8,192", "32,000")


@pytest.mark.parametrize(
    ("reply", "start", "words"),
    [
        (Reply(calls=[("get_weather", {"city": "Oslo"})]), "ok", "made a tool call"),
        (Reply("Cold."), "warning", "did not call"),
        (Reply(fault="no_credit"), "failure", "no credit"),
    ],
)
def test_online_a_model_is_proved_by_one_tool_call(doctor, model, reply, start, words):
    model.script(reply)
    assert has(doctor(model.config(), "--online"), f"{start} models", words)
    assert len(model.requests) == 1 and "Pip" not in model.requests[0].raw


def test_a_gateways_people_and_last_poll(doctor, vault, config):
    env = f"TELEGRAM_BOT_TOKEN={SECRET}"
    assert has(doctor(PHONE, env=env), "warning gateways", "Nobody may use it")
    assert has(doctor(PHONE + "allow = ['@me']"), "failure gateways", "numeric")
    assert has(doctor(PHONE + "profile = 'boss'"), "failure gateways", "no profile 'boss'")
    with closing(Store(config, vault.root)) as store, ServeProcess(config, vault.root).locked():
        assert has(doctor(PHONE), "warning gateways", "never connected")
        State(store, "errors").set("phone", {"text": f"Refused {SECRET}", "at": time.time() - 9})
        assert has(doctor(PHONE), "failure gateways", "Refused", "serve.log")
        State(store, "health").set("phone", {"polled": time.time()})
        lines = doctor(PHONE)
        assert has(lines, "ok gateways", "last good poll") and not has(lines, "failure")


def test_every_example_in_the_docs_has_only_known_keys():
    pages = "".join(page.read_text("utf-8") for page in (PROJECT / "docs").rglob("*.md"))
    examples = [tomllib.loads(text) for text in re.findall(r"```toml\n(.*?)```", pages, re.S)]
    settings = [each for each in examples if "project" not in each]
    assert settings and not [found for each in settings for found in device.unknown_keys(each)]


def test_every_extra_and_variable_is_known_and_documented():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert set(project["optional-dependencies"]) - {"dev"} == set(extensions.EXTRAS)
    source = "".join(file.read_text("utf-8") for file in (PROJECT / "vaultos").rglob("*.py"))
    page = "".join(page.read_text("utf-8") for page in (PROJECT / "docs").rglob("*.md"))
    names = {*extensions.EXTRAS, *re.findall(r"VAULTOS_[A-Z_]+", source)}
    assert not [name for name in names if f"`{name}`" not in page]


def test_a_spelling_that_is_read_is_not_said_to_have_no_effect(doctor, make_vault):
    make_vault({"Agent/Settings.md": "---\ntime zone: Asia/Tokyo\ncapture_clip_foldr: Web\n---\n"})
    lines = doctor("[index]\nidleMinutes = 5\n")
    assert has(lines, "ok settings", "Asia/Tokyo")
    (unread,) = (line for line in lines if "no effect" in line)
    assert "Did you mean 'capture_clip_folder'" in unread
