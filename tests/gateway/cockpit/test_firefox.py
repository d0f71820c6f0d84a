"""The cockpit's main path in an ordinary Firefox, which Playwright cannot drive."""

import shutil

import pytest

from tests.gateway.cockpit.conftest import TEA, calling, editing
from tests.polling import PATIENCE

pytestmark = pytest.mark.full


class Firefox:
    """Finds what is on the page by its words."""

    def __init__(self, driver):
        self.driver = driver

    def find(self, xpath, act=lambda element: None):
        """Wait for the last visible match, and act on it. A redraw in between is tried again."""
        from selenium.common import StaleElementReferenceException
        from selenium.webdriver.support.wait import WebDriverWait

        def found(driver):
            shown = [each for each in driver.find_elements("xpath", xpath) if each.is_displayed()]
            return shown and [act(shown[-1])]

        WebDriverWait(self.driver, PATIENCE, 0.1, [StaleElementReferenceException]).until(found)

    def shows(self, text):
        self.find(f"//*[text()[contains(., '{text}')]]")

    def press(self, name):
        named = f"starts-with(normalize-space(), '{name}') or @aria-label='{name}'"
        self.find(f"(//a | //button)[{named}]", lambda element: element.click())

    def type(self, label, text):
        self.find(f"//*[@aria-label='{label}']", lambda element: element.send_keys(text))


@pytest.fixture
def firefox():
    from selenium import webdriver

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    geckodriver = shutil.which("geckodriver")
    assert program and geckodriver, "This test needs firefox and geckodriver on PATH."
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.set_window_size(1280, 900)
        yield Firefox(driver)


def test_ask_edit_undo_approve_reload_and_search(cockpit, firefox, model, vault):
    from selenium.webdriver import Keys

    model.script(editing("Tea", "three", "four"), "It is four, as [[Tea#Steeping]] says.")
    firefox.driver.get(cockpit.serve(0))
    firefox.press("Chat")
    firefox.type("Message", f"Make it four{Keys.ENTER}")
    firefox.find("//ins/mark[.='four']")
    firefox.press("Undo")
    firefox.shows("Undone.")
    assert vault.read("Tea.md").text == TEA

    model.script(calling("delete_note", path="Cups"), "They are gone.")
    firefox.type("Message", f"Delete the cups{Keys.ENTER}")
    firefox.press("Allow")
    firefox.shows("They are gone.")
    assert not vault.can_read("Cups.md")
    firefox.driver.refresh()
    firefox.shows("Tea › Steeping")

    firefox.press("Search")
    firefox.type("Search your notes", f"file:Tea{Keys.ENTER}")
    firefox.find("//*[@class='prose']//a[.='Kettle']", lambda element: element.click())
    firefox.find("//article/h1[.='Kettle']")
    firefox.driver.back()
    firefox.find("//article/h1[.='Tea']")
    (vault.root / "Tea.md").write_text("Typed in Obsidian.\n")
    firefox.find("//article//p[.='Typed in Obsidian.']")
