import pytest
from playwright.sync_api import expect

from components.examples import TEXTS
from components.scales import SCALES
from tests.browser.actions import (
    choose_colouring,
    heatmap_text,
    open_surprise_tab,
    press,
    score,
    token_texts,
    wait_for_charts,
    wait_for_scoring,
)
from tests.helpers import Passes, wait_until_idle

TYPO = TEXTS["A typo"][0]


def shades(page):
    return page.locator(".single [data-token]").evaluate_all("all => all.map(s => s.dataset.shade)")


def test_score_inspect_and_switch_the_colouring(page, smol):
    scores = smol.score(TYPO)
    score(page, TYPO)
    assert page.locator(".single [data-token]").all_text_contents() == [
        t.text for t in scores.tokens
    ]
    expect(page.locator(".summary")).to_contain_text(f"{scores.summary.perplexity:.2f}")
    wait_for_charts(page)

    page.context.set_offline(True)  # none of what follows may wait for the server
    inspector = page.locator(".single [aria-label=Inspector]")
    page.locator(".single [data-token]").nth(2).hover()
    expect(inspector).to_contain_text(f"rank {scores.tokens[2].rank} ")
    page.locator(".spots button", has_text="form").click()
    expect(inspector.locator("li").first).to_contain_text("from")
    page.locator(".single .heatmap").press("Home")
    page.keyboard.press("ArrowRight")
    expect(inspector.locator("h2")).to_contain_text("you")

    seen = []
    for scale in SCALES:
        choose_colouring(page, scale.name)
        expect(page.locator(".single div.legend").first).to_contain_text(scale.help)
        seen.append(tuple(shades(page)))
        if scale.key == "rank":
            counts = tuple(seen[-1].count(str(shade)) for shade in scale.shades)
            assert counts == scores.summary.rank_buckets
    assert len(set(seen)) == len(SCALES)


def test_text_is_shown_as_typed(page):
    text = (
        "a   b\n\n\tc <b>${x}</b> {{x}} `y`\n    *x*\n# y <script>1</script> Привет, 世界, नमस्ते 🦔"
    )
    score(page, text)
    assert heatmap_text(page) == text
    assert page.locator(".single .heatmap").inner_text() == text
    sizes = page.locator(".single [data-token]").evaluate_all(
        "spans => spans.map(s => s.offsetWidth)"
    )
    assert min(sizes[:6]) > 0
    page.locator(".single [data-token]", has_text="🦔").hover()
    expect(page.locator(".single [aria-label=Inspector]")).to_contain_text(
        "Their surprisals add up"
    )


def test_each_example_takes_one_click(page):
    open_surprise_tab(page)
    for name, (text, lesson) in TEXTS.items():
        press(page, name)
        expect(page.locator(".single .notice")).to_contain_text(lesson)
        expect(page.get_by_label("Text to score")).to_have_value(text)
        assert heatmap_text(page) == text


def test_bad_input_is_explained_and_the_next_request_works(page):
    score(page, "", "failed")
    expect(page.locator(".single .notice")).to_contain_text("The text is empty")
    page.get_by_role("button", name="Advanced").click()
    page.locator("#setting-window input").fill("99999")
    score(page, "Owls hunt.", "failed")
    expect(page.locator(".single .notice")).to_contain_text("choose a smaller window")
    expect(page.get_by_label("Text to score")).to_have_value("Owls hunt.")
    page.locator("#setting-window input").fill("")
    page.get_by_role("checkbox", name="Start token").uncheck()
    score(page, "Owls hunt.")
    assert shades(page)[0] == "none"


def test_long_text_appears_as_it_is_scored_and_can_be_stopped(
    visit, small_address, model, monkeypatch
):
    page, passes = visit(small_address), Passes(model, monkeypatch)
    text = "".join(f"Owls hunt by the river {n}.\n" for n in range(800))
    passes.hold_at(3)
    score(page, text, "reading")
    expect(page.locator(".single .heatmap")).to_contain_text("Owls hunt")
    assert text.startswith(heatmap_text(page))
    passes.wait_until_held()
    press(page, "Stop")
    passes.release_once_stopped()
    expect(page.locator(".single .notice")).to_contain_text("this result is incomplete")
    wait_until_idle(model)
    assert len(passes) <= 4

    score(page, text)
    assert len(token_texts(page)) > 10_000
    assert heatmap_text(page) == text
    page.locator(".single .heatmap").press("End")
    page.keyboard.press("ArrowUp")
    expect(page.locator(".single .heatmap .selected")).to_be_in_viewport()


def luminance(colour):
    channels = [int(part) / 255 for part in colour[4:-1].split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_gets_readable_colours_and_no_sideways_scroll(visit, smol_address, scheme):
    page = visit(smol_address, color_scheme=scheme, viewport={"width": 390, "height": 800})
    score(page, TYPO + "x" * 100)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    ink = page.locator(".single [data-token]").first.evaluate(
        "span => getComputedStyle(span).color"
    )
    swatches = page.locator(".single div.legend [data-shade]").evaluate_all(
        "spans => spans.map(span => getComputedStyle(span).backgroundColor)"
    )
    levels = [luminance(colour) for colour in swatches[1:]]
    assert levels == sorted(levels, reverse=scheme == "light")  # readable without colour vision
    for level in levels:
        darker, lighter = sorted([level, luminance(ink)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5

    page.get_by_role("radio", name="Rank band").check()
    wait_for_charts(page)
    bars, swatches = (
        page.locator(place).evaluate_all(f"all => all.map((each) => getComputedStyle(each).{key})")
        for place, key in [
            (".chart.ranks .point path", "fill"),
            (".single .swatches span", "backgroundColor"),
        ]
    )
    assert bars == swatches
    assert len(set(bars)) == 4


def test_the_text_is_scored_again_as_the_visitor_types(page, smol, monkeypatch):
    text = TEXTS["Memorised"][0]
    score(page, text)
    passes = Passes(smol, monkeypatch)
    page.get_by_label("as I type").check()
    page.get_by_label("Text to score").press_sequentially(" Now we")
    expect(page.locator(".single [data-token]").last).to_have_text(" we")
    assert heatmap_text(page) == text + " Now we"
    assert max(piece.stop - piece.start for pieces in passes.pieces for piece in pieces) <= 4

    wait_for_scoring(page)
    page.get_by_label("as I type").uncheck()
    page.evaluate("() => { const later = setTimeout; setTimeout = (act) => later(act); }")
    page.get_by_label("Text to score").press_sequentially(" are")
    page.evaluate("new Promise(setTimeout)")  # timers fire in order, so every pause is over
    wait_for_scoring(page)
    assert heatmap_text(page) == text + " Now we"
