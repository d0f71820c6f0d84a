"""`vaultos open` in a headless browser, worked by mouse, by keyboard alone or by touch."""

import shutil
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.warm import vaultos_command

PATIENCE_MS = 90_000
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
]
MOST_TABS = 150
# What sticks out of the window, or makes a view scroll sideways. Tables and code may scroll.
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".scroll, dialog")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className)"""
# Playwright blocks a tap whose target has just been redrawn, and taps again. Chromium counts that
# as a double tap, which the page's buttons ignore.
SINGLE_TAPS = """{
  const { get } = Object.getOwnPropertyDescriptor(UIEvent.prototype, "detail");
  const atMostOne = { get() { return Math.min(get.call(this), 1); } };
  Object.defineProperty(UIEvent.prototype, "detail", atMostOne);
}"""


class Screen(NamedTuple):
    width: int
    height: int
    means: str  # mouse, keyboard or touch


SCREENS = {
    "desktop": Screen(1280, 800, "mouse"),
    "sidebar": Screen(320, 760, "keyboard"),
    "phone": Screen(390, 740, "touch"),
}


def expect(target):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect(target)


class Cockpit:
    """A `vaultos open` process, and a browser page on it."""

    def __init__(self, vault, stack):
        self.vault, self._stack = vault, stack
        self.requests, self.errors = [], []
        self.url, self.screen = "", SCREENS["desktop"]

    def start(self, screen=SCREENS["desktop"], *flags, view="Chat", **options):
        """Serve, log in, and go to a view. With `view=None`, stay on the first."""
        self.screen = screen
        page = self.browse(self.serve(0), *flags, **options)
        expect(page.get_by_label("Profile", exact=True)).to_be_attached()
        if view:
            self.go(view)
        if view == "Chat":
            expect(page.get_by_role("heading", name="Good")).to_be_visible()
        return page

    def browse(self, address, *flags, **options):
        self.browser = self._launch(flags)
        width, height, means = self.screen
        options = {"viewport": {"width": width, "height": height}, **options}
        if means == "touch":
            options |= {"is_mobile": True, "has_touch": True}
        self.page = page = self.browser.new_page(**options)
        if means == "touch":
            page.add_init_script(SINGLE_TAPS)
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and self.errors.append(line.text))
        page.goto(address)
        return page

    def _launch(self, flags):
        from playwright.sync_api import sync_playwright

        chromium = shutil.which("chromium")
        assert chromium, "These tests need chromium on PATH."
        driver = self._stack.enter_context(sync_playwright())
        browser = driver.chromium.launch(executable_path=chromium, args=[*FLAGS, *flags])
        self._stack.callback(browser.close)
        return browser

    def run(self, *arguments):
        command = [*vaultos_command(), *arguments, "--vault", self.vault.root]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.terminate)

    def serve(self, port):
        self.run("open", "--no-browser", "--port", str(port))
        self.address = self.process.stdout.readline().strip()
        self.url = self.address.partition("#")[0]
        return self.address

    def focus(self, target):
        """Put the focus on a control. By keyboard, Tab must reach it."""
        expect(target).to_be_visible()
        if self.screen.means != "keyboard":
            return target.tap() if self.screen.means == "touch" else target.click()
        is_before = "(it) => it.compareDocumentPosition(document.activeElement) & 4"
        for _ in range(MOST_TABS):
            if target.evaluate("(it) => it === document.activeElement"):
                return None
            self.page.keyboard.press("Shift+Tab" if target.evaluate(is_before) else "Tab")
        raise AssertionError(f"Tab does not reach {target}.")

    def activate(self, target):
        """Click it, tap it, or tab to it and press Enter or Space."""
        self.focus(target)
        if self.screen.means == "keyboard":
            is_box = target.get_attribute("type") in ("checkbox", "radio")
            self.page.keyboard.press("Space" if is_box else "Enter")

    def type(self, target, text):
        """Replace the text of a field, given by its label or as a locator."""
        self.focus(self.page.get_by_label(target, exact=True) if type(target) is str else target)
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text) if text else self.page.keyboard.press("Delete")

    def send(self, text):
        self.type("Message", text)
        self.press("Send") if self.screen.means == "touch" else self.page.keyboard.press("Enter")

    def menu(self):
        """Open the drawer, if this screen has one."""
        if self.screen.width < 800 and not self.page.locator(".drawn").count():
            self.press("Menu")

    def go(self, view):
        self.menu()
        self.activate(self.page.get_by_label("Views").get_by_role("link", name=view))

    def press(self, name):
        self.activate(self.page.get_by_role("button", name=name, exact=True).last)

    def shows(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).last).to_be_visible()
        assert self.page.evaluate(OVERFLOWING) == []


@pytest.fixture(params=SCREENS)
def screen(request):
    return SCREENS[request.param]


@pytest.fixture
def cockpit(vault, model):
    """Whatever a test does, the page throws nothing and asks no other server for anything."""
    with ExitStack() as stack:
        yield (cockpit := Cockpit(vault, stack))
    assert cockpit.errors == []
    assert all(url.removeprefix("blob:").startswith(cockpit.url) for url in cockpit.requests)
