"""How a visitor asks for each feature. A flow prepares the page, and names the click to time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Locator, Page, expect

PATIENCE_MS = 600_000
SCORED = ".single[data-state=done]"
BARS = f"{SCORED} .next[data-state=ready] .next-bars:not(.empty)"
# Seconds from a click until the frame after the one in which the page matches a selector.
TIME_A_CLICK = """(control, ending) => new Promise((resolve) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    if (!document.querySelector(ending)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - start) / 1000)));
  }).observe(document.body, { attributes: true, childList: true, subtree: true });
  control.click();
})"""


class Click(NamedTuple):
    control: Locator
    ending: str  # a selector that matches once the answer is there

    def seconds(self) -> float:
        return self.control.evaluate(TIME_A_CLICK, self.ending)


Flow = Callable[[Page], Click]


def _button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True).last


def _finish(page: Page, click: Click) -> None:
    """Make a click without timing it, and wait for its answer."""
    click.control.click()
    page.locator(click.ending).first.wait_for(state="attached", timeout=PATIENCE_MS)


def score(text: str, page: Page) -> Click:
    page.get_by_role("tab", name="Token surprise").click()
    # Until the tab's script has started, it would tick the box again, and score as we type.
    expect(page.locator(".single .notice")).to_contain_text("A stored example")
    page.get_by_label("as I type").uncheck()
    page.get_by_label("Text to score").fill(text)
    return Click(_button(page, "Score"), SCORED)


def compare(text: str, contexts: Sequence[str], page: Page) -> Click:
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Read it as a reply").uncheck()
    page.get_by_label("Text to compare").fill(text)
    for side, context in zip("AB", contexts, strict=True):
        page.get_by_label(f"Context {side}").fill(context)
    return Click(_button(page, "Compare"), ".compare[data-state=done]")


def chat(message: str, new_tokens: int, page: Page) -> Click:
    page.get_by_role("button", name="None").click()
    page.get_by_label("number input for Temperature").fill("0")
    page.get_by_label("number input for Length").fill(str(new_tokens))
    page.get_by_label("Message", exact=True).fill(message)
    return Click(_button(page, "Send"), ".chat:not(.busy) .facts")


def score_file(path: Path, page: Page) -> Click:
    page.get_by_role("tab", name="Files").click()
    page.get_by_label("Files to score").set_input_files(path)
    expect(page.locator(".files .notice")).to_contain_text("Ready")
    return Click(page.locator(".files .start"), ".files[data-state=done]")


def next_tokens(text: str, page: Page) -> Click:
    return Click(score(text, page).control, BARS)


def next_words(text: str, page: Page) -> Click:
    _finish(page, next_tokens(text, page))
    words = page.get_by_role("radiogroup", name="Unit").get_by_role("radio", name="Words")
    return Click(words, BARS)


def leads(text: str, page: Page) -> Click:
    _finish(page, score(text, page))
    return Click(page.locator(".single [data-token]").last, ".inspector .lead[data-words]")


def why(text: str, page: Page) -> Click:
    _finish(page, leads(text, page))
    return Click(_button(page, "Why this token?"), ".why[data-state=done]")


def lens(text: str, page: Page) -> Click:
    _finish(page, leads(text, page))
    return Click(_button(page, "By layer"), ".single .lens tbody tr")


def wording(text: str, page: Page) -> Click:
    _finish(page, score(text, page))
    return Click(_button(page, "Likelier wording"), ".panel[data-state=done]")
