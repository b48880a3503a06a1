"""The main jobs in Firefox, through its own WebDriver server."""

import os
import shutil

import pytest
from marionette_driver import By, Wait, errors
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.helpers import free_port

pytestmark = pytest.mark.own_environment

NOTE_FAULTS = """
window.faults = [];
window.addEventListener("error", ({ message }) => window.faults.push(message));
window.addEventListener("unhandledrejection", ({ reason }) => window.faults.push(`${reason}`));
"""


class Tab:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector, text=""):
        """Wait for a visible element that holds this text."""

        def first_match(_):
            found = self.browser.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in found if each.is_displayed() and text in each.text), None)

        wait = Wait(self.browser, 60, ignored_exceptions=errors.StaleElementException)
        return wait.until(first_match, message=f"no {selector} with {text!r}")

    def press(self, label):
        self.find("button:not([tabindex='-1']):enabled", label).click()

    def type(self, selector, text):
        box = self.find(selector)
        box.click()
        box.send_keys(Keys.CONTROL, "a")
        box.send_keys(text)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not installed")
    folder = tmp_path_factory.mktemp("firefox")
    log = str(folder / "log")
    browser = Marionette(bin=path, headless=True, port=free_port(), workspace=folder, gecko_log=log)
    browser.start_session({"strictFileInteractability": False})
    browser.set_window_rect(width=1280, height=900)
    yield browser
    browser.cleanup()


@pytest.fixture
def tab(firefox, smol_address):
    firefox.navigate("about:blank")
    firefox.navigate(smol_address)
    firefox.execute_script(NOTE_FAULTS, sandbox=None)
    tab = Tab(firefox)
    tab.find(".state-line", "Ready")
    yield tab
    assert firefox.execute_script("return window.faults ?? []", sandbox=None) == []


def test_a_reply_is_written_steered_and_kept(tab):
    tab.type("#setting-max_new_tokens input[type=number]", "6")
    tab.type(".chat .message", f"Name a river.{Keys.ENTER}")
    tab.find(".chat:not(.busy) .facts", "6 tokens")
    tab.find(".chat .look-inside").click()
    tab.find(".reply [data-token='1']").click()
    tab.find(".chat .pick").click()
    tab.find(".chat:not(.busy) .versions", "2 / 2")
    tab.browser.refresh()
    tab.find(".versions", "2 / 2")


def test_a_text_is_scored_extended_edited_and_linked_to(tab, smol):
    tab.press("Token surprise")
    tab.type("#text-to-score textarea", "The capital of France is")
    likeliest = smol.next_tokens("The capital of France is").guesses[0].text
    tab.find(".next-bar", likeliest.strip()).click()
    bits = smol.score(f"The capital of France is{likeliest}").summary.bits
    tab.find(".single .summary", f"{bits:.1f}")
    tab.find("#charts .chart").click()  # which scrolls to it
    tab.find("#charts .nsewdrag")

    tab.find(".single [data-token]", "France").click()
    pick = tab.find(".single .pick")
    word = pick.text.removeprefix("·")
    pick.click()
    tab.find(".single[data-state=done] .heatmap", f"of {word} is")

    tab.press("Copy link")
    address = tab.find(".link-outcome input").get_property("value")
    tab.browser.navigate("about:blank")
    tab.browser.navigate(address)
    tab.find(".single .selected", word)


def test_two_prompts_are_compared(tab):
    tab.press("Compare")
    tab.press("Two system prompts")
    tab.find(".compare .totals", "B expects this text more")


def test_a_file_is_scored(tab, smol, tmp_path):
    (path := tmp_path / "a.csv").write_text("text\nOwls hunt.\nRain fell.\n")
    tab.press("Files")
    tab.find(".files .choose")
    tab.browser.find_element(By.CSS_SELECTOR, ".files .file").send_keys(str(path))
    tab.find(".files .notice", "Ready to score")
    tab.find(".files .start").click()
    tab.find(".files .table", f"{smol.score('Owls hunt.').summary.bits:.1f}"[:-1])
