"""How well the page keeps up in Chromium: streaming a reply, and moving about a long heatmap."""

import statistics
import time
from typing import Any

from playwright.sync_api import expect, sync_playwright

import token_surprise
from benchmarks.common import Texts, chromium_path, parser, print_table
from components.page import Page
from inference.limits import NO_LIMITS
from inference.serving.pool import ModelPool

MESSAGE = "Write a very long story about a lighthouse keeper."
# From the first words on screen to the last: tokens, and milliseconds.
WATCH_REPLY = """() => new Promise((resolve) => {
  let first = null;
  new MutationObserver((_, observer) => {
    const line = document.querySelector(".facts .line")?.textContent;
    const tokens = parseInt(line?.match(/\\d+ token/));
    if (!tokens) return;
    first ??= [tokens, performance.now()];
    if (document.querySelector(".chat.busy")) return;
    observer.disconnect();
    resolve([tokens - first[0], performance.now() - first[1]]);
  }).observe(document.querySelector(".transcript"), { childList: true, subtree: true });
  document.querySelector(".send").click();
})"""
# Milliseconds for each frame, while scrolling and pointing at another token in every one.
TIME_FRAMES = """async () => {
  const heatmap = document.querySelector(".single .heatmap");
  heatmap.scrollIntoView();
  const { left, top } = heatmap.getBoundingClientRect();
  const times = [];
  for (let frame = 0; frame < 240; frame += 1) {
    heatmap.scrollTop += 40;
    const target = document.elementFromPoint(left + 30 + frame, top + 100);
    target.dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""
# The same while the pointer crosses the first chart, and so moves the heatmap's selection.
TIME_CHART_FRAMES = """async () => {
  const pane = document.querySelector("#charts .nsewdrag");
  pane.scrollIntoView({ block: "end" });
  const { left, top, width } = pane.getBoundingClientRect();
  const times = [];
  for (let frame = 0; frame < 240; frame += 1) {
    const place = { clientX: left + (width * frame) / 240, clientY: top + 50 };
    pane.dispatchEvent(new MouseEvent("mousemove", { bubbles: true, ...place }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""
LONG_TEXT = 50_000  # tokens


def engine_rate(model: token_surprise.Model) -> float:
    """Return the tokens per second of a reply in Python, after its first token."""
    reply = model.chat([{"role": "user", "content": MESSAGE}], temperature=0)
    times = [time.perf_counter() for _ in reply]
    return (len(times) - 1) / (times[-1] - times[0])


def page_rate(page: Any) -> float:
    """Return the tokens per second at which the same reply appears on the page."""
    page.get_by_label("Message").fill(MESSAGE)
    tokens, milliseconds = page.evaluate(WATCH_REPLY)
    page.get_by_role("button", name="Clear").click()
    page.wait_for_timeout(500)
    return 1000 * tokens / milliseconds


def frame_times(page: Any, text: str) -> dict[str, list[float]]:
    """Score a text, and return each frame's milliseconds while pointing at heatmap and chart."""
    page.get_by_role("tab", name="Token surprise").click()
    page.get_by_label("Text to score").fill(text)
    page.get_by_role("button", name="Score", exact=True).click()
    page.locator("#charts").scroll_into_view_if_needed(timeout=1_800_000)
    expect(page.locator("#charts .nsewdrag")).to_have_count(3, timeout=60_000)
    page.wait_for_timeout(2000)
    return {"heatmap": page.evaluate(TIME_FRAMES), "chart": page.evaluate(TIME_CHART_FRAMES)}


def main() -> None:
    flags = parser(__doc__).parse_args()
    model = token_surprise.load(flags.model, device=flags.device)
    server = Page(ModelPool.holding(model), NO_LIMITS)
    address = server.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path()).new_page()
        page.goto(address)
        page.get_by_role("button", name="None").click()
        page.get_by_label("number input for Temperature").fill("0")
        page_rate(page)  # warm up
        rounds = [(engine_rate(model), page_rate(page)) for _ in range(9)]
        frames = frame_times(page, Texts(model.tokenizer.pretrained).text(LONG_TEXT))
    engine, shown = (statistics.median(column) for column in zip(*rounds, strict=True))
    rates = [f"{engine:.0f}", f"{shown:.0f}", f"{shown / engine:.0%}"]
    print_table(["Engine, tokens/s", "Page, tokens/s", "Share"], [rates])
    rows = [
        [name, *(f"{statistics.quantiles(times, n=20)[n]:.0f}" for n in (9, 18))]
        for name, times in frames.items()
    ]
    print_table(
        [f"Pointing, with {LONG_TEXT:,} tokens", "Median frame, ms", "95th percentile"], rows
    )


if __name__ == "__main__":
    main()
