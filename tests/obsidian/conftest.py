"""The built plugin in Chromium, on a stand-in for Obsidian at Obsidian's origin on Android."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.gateway.cockpit.browser import SCREENS, Cockpit, Screen, expect
from tests.gateway.cockpit.conftest import VAULT, api  # noqa: F401
from tests.loopback import QuietHandler, answering

PLUGIN = Path(__file__).parents[2] / "obsidian-plugin"
MOCK = Path(__file__).parent / "mock"
ORIGIN = "http://localhost"
DESKTOP = {"isDesktop": True, "isDesktopApp": True}
MOBILE = {"isMobile": True, "isPhone": True}
KEYBOARD = Screen(1000, 760, "keyboard")  # the stand-in's sidebar is 320 pixels wide
PHONE = SCREENS["phone"]


class Files(QuietHandler, SimpleHTTPRequestHandler):
    pass


class Obsidian(Cockpit):
    """The stand-in, with the plugin loaded. `chat` is the framed page."""

    def __init__(self, vault, stack, host_port):
        super().__init__(vault, stack)
        self._host_port = host_port

    def open(self, screen=KEYBOARD, platform=None, stored=None, secrets=None, **vault):
        self.screen = screen
        rules = ",".join(
            f"MAP {name}:80 127.0.0.1:{self._host_port}" for name in ("localhost", "other.test")
        )
        page = self.browse(ORIGIN, f"--host-resolver-rules={rules}")
        self.chat = page.frame_locator("iframe")
        self.boot(platform, stored, secrets, **vault)
        return page

    def boot(self, platform=None, stored=None, secrets=None, **vault):
        root = self.vault.root
        notes = {file.relative_to(root).as_posix(): file.read_text() for file in root.rglob("*.md")}
        given = {
            "platform": platform or (MOBILE if self.screen.means == "touch" else DESKTOP),
            "stored": {f"vaultos-{key}": value for key, value in (stored or {}).items()},
            "secrets": secrets or {},
        }
        self.page.evaluate("boot", {"name": root.name, "notes": notes, **vault, **given})
        self.open_note("Tea.md")

    def launch(self, port=0):
        """Start the process that the plugin asks for. Returns the line that it prints."""
        command = [sys.executable, "-m", "vaultos", "obsidian", "serve", "--port", str(port)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*command, "--vault", self.vault.root], **pipes)
        self._stack.enter_context(self.process)
        line = next(line for line in self.process.stdout if line.strip())
        self.url, self.key = json.loads(line).values()
        return line

    def announce(self, line, number=1):
        """Pass that line on, once the plugin has started its child of this number."""
        self.page.wait_for_function("(number) => children.length === number", arg=number)
        self.page.evaluate("(line) => children.at(-1).stdout.emit('data', line)", line)

    def command(self, name):
        return self.page.evaluate("command", name)

    def open_note(self, path):
        script = "(path) => app.workspace.getLeaf().openFile(app.vault.getFileByPath(path))"
        self.page.evaluate(script, path)

    def mark_private(self):
        """Type the property in the editor. The stand-in saves only when it is asked to."""
        self.select("")
        self.page.keyboard.insert_text("---\nprivate: true\n---\n")

    def select(self, text):
        self.page.evaluate("(text) => note.select(text)", text)

    def text(self):
        return self.page.evaluate("note.editor.getValue()")

    def has_opened(self, link, pane="here"):
        expect(self.page.locator("body")).to_have_attribute("data-opened", f"{link} {pane}")

    def alerts(self, text):
        expect(self.page.get_by_role("alert").last).to_contain_text(text)


@pytest.fixture
def vault(make_vault):
    odd = {"C# basics.md": "It has delegates.", "C.md": "Pointers.", "A^b|c.md": "Odd."}
    return make_vault({**VAULT, **odd})


@pytest.fixture(scope="session")
def host_port(tmp_path_factory):
    modules, folder = PLUGIN / "node_modules", tmp_path_factory.mktemp("obsidian")
    assert modules.is_dir(), "These tests need the plugin's libraries. Run `make lint-plugin`."
    for file in (MOCK / "index.html", MOCK / "app.css", PLUGIN / "main.js", PLUGIN / "styles.css"):
        shutil.copy(file, folder)
    # One copy of CodeMirror, and the mocks' own libraries, come from the plugin's folder.
    script = "require('esbuild').buildSync(JSON.parse(process.argv[1]))"
    options = {"entryPoints": [str(MOCK / "app.js")], "bundle": True, "nodePaths": [str(modules)]}
    options["outfile"] = str(folder / "app.js")
    subprocess.run(["node", "-e", script, json.dumps(options)], cwd=PLUGIN, check=True)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as server,
        answering(server),
    ):
        yield server.server_port


@pytest.fixture
def obsidian(vault, model, host_port):
    with ExitStack() as stack:
        yield (obsidian := Obsidian(vault, stack, host_port))
    assert [error for error in obsidian.errors if "frame-ancestors" not in error] == []
