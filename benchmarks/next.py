"""What comes next, after 300 tokens of text: a click, a slider, and words against tokens.

Every figure is a median over different texts or steps.
"""

import time
from itertools import pairwise
from statistics import median

from playwright.sync_api import expect, sync_playwright

import token_surprise
from benchmarks.common import Texts, chromium_path, parser, print_table, seconds
from inference.serving.pool import ModelPool
from token_surprise.server import Server

LENGTH, ROUNDS = 300, 15
FRAME_MS = 1000 / 60
# Milliseconds from an action until the frame that draws the changed bars.
TIME_UNTIL_DRAWN = """(temperature) => new Promise((resolve) => {
  const bars = document.querySelector(".next-bars ol");
  const slider = document.querySelector(".next [type=range]");
  const [before, start] = [bars.textContent, performance.now()];
  const look = () => {
    if (bars.textContent === before) requestAnimationFrame(look);
    else resolve(performance.now() - start);
  };
  if (temperature) {
    slider.value = temperature;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  } else [...bars.querySelectorAll("button")].find((bar) => bar.querySelector(".token")).click();
  requestAnimationFrame(look);
})"""


def one_pass(model: token_surprise.Model, text: str) -> float:
    """Return the milliseconds of one decode step, in a reply too random for drafting to help."""
    reply = model.generate(text, max_new_tokens=40, temperature=5, top_k=0, ignore_eos=True)
    times = [time.perf_counter() for _ in reply]
    return 1000 * median(later - earlier for earlier, later in pairwise(times))


def words_and_tokens(model: token_surprise.Model, texts: Texts) -> list[list[str]]:
    """Time `next_words` against `next_tokens`, on a new text and on one in the prefix cache."""
    model.next_words("To warm up")
    times: dict[str, list[tuple[float, float]]] = {"a new text": [], "a text just read": []}
    for _ in range(ROUNDS):
        first, second = (texts.text(LENGTH).rsplit(" ", 1)[0] for _ in range(2))
        cold = seconds(model.next_words, first), seconds(model.next_tokens, second)
        warm = seconds(model.next_words, first), seconds(model.next_tokens, first)
        times["a new text"].append(cold)
        times["a text just read"].append(warm)
    rows = []
    for name, pairs in times.items():
        words, tokens = (1000 * median(column) for column in zip(*pairs, strict=True))
        rows.append([name, f"{words:.0f}", f"{tokens:.0f}", f"{words / tokens:.1f}"])
    return rows


def on_the_page(model: token_surprise.Model, text: str) -> tuple[float, float]:
    """Return the milliseconds until the bars change, after a click and after a slider's move."""
    server = Server(ModelPool.holding(model))
    address = server.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path()).new_page()
        page.goto(address)
        page.get_by_role("tab", name="Token surprise").click()
        page.get_by_label("Text to score").fill(text)
        expect(page.locator(".next-bars:not(.empty)")).to_be_visible(timeout=60_000)
        clicks, moves = [], []
        for _ in range(ROUNDS):
            page.wait_for_timeout(1500)  # as a visitor reads the bars
            clicks.append(page.evaluate(TIME_UNTIL_DRAWN, None))
        page.wait_for_timeout(1500)
        page.locator(".next").get_by_label("Top-p").fill("0.95")  # this one takes a full sort
        for number in range(ROUNDS):
            page.wait_for_timeout(200)
            moves.append(page.evaluate(TIME_UNTIL_DRAWN, 1.2 + number / 20))
    return median(clicks), median(moves)


def main() -> None:
    flags = parser(__doc__).parse_args()
    model = token_surprise.load(flags.model, device=flags.device)
    texts = Texts(model.tokenizer.pretrained)
    print_table(
        ["After", "Ten words, ms", "Ten tokens, ms", "Ratio"], words_and_tokens(model, texts)
    )
    text = texts.text(LENGTH).rsplit(" ", 1)[0].rstrip(".!?")
    a_pass = one_pass(model, text)
    click, move = on_the_page(model, text)
    figures = [f"{a_pass:.0f}", f"{click:.0f}", f"{click - a_pass:.0f}", f"{move / FRAME_MS:.1f}"]
    print_table(["A pass, ms", "A click, ms", "Beyond the pass, ms", "A slider, frames"], [figures])


if __name__ == "__main__":
    main()
