"""Pointing and selecting move nothing outside the inspector, and a result comes into view."""

import io
import math

import pytest
from PIL import Image
from playwright.sync_api import expect

from components.examples import TEXTS
from tests.browser.actions import (
    look_inside,
    open_doubts,
    open_surprise_tab,
    plotted,
    point_at,
    press,
    score,
    send,
    set_slider,
    wait_for_charts,
    wait_for_leads,
)

PHONE = {"width": 390, "height": 664}
LAYOUT = """() => {
  const watched = "button, select, textarea, .heatmap, .chart, .legend, .inspector, .card, .table";
  const places = [];
  for (const node of document.querySelectorAll(watched)) {
    if (!node.checkVisibility() || node.parentElement.closest(".inspector, .plot")) continue;
    const box = node.getBoundingClientRect();
    const numbers = [box.x + scrollX, box.y + scrollY, box.width, box.height].map(Math.round);
    places.push(`${node.className} ${numbers}`);
  }
  return places;
}"""


def assert_still(page, selector, click=True):
    """Point at and select up to eight of these, which are spread over all of them."""
    marks = page.locator(selector)
    expect(marks.first).to_be_visible()
    before = page.evaluate(LAYOUT)
    for number in range(0, marks.count(), -(-marks.count() // 8)):
        point_at(page, marks.nth(number))
        assert page.evaluate(LAYOUT) == before, f"pointing at {selector} {number}"
        if click:
            page.mouse.down()
            page.mouse.up()
            wait_for_leads(page)
            page.wait_for_timeout(120)  # a chart or a chip scrolls its token into view
            assert page.evaluate(LAYOUT) == before, f"selecting {selector} {number}"


@pytest.fixture(params=[{"width": 1280, "height": 720}, PHONE], ids=["laptop", "phone"])
def page(request, visit, smol_address):
    return visit(smol_address, viewport=request.param)


def test_the_token_surprise_tab_holds_still(page):
    score(page, "Thank you, Zbigniew 🦔. I look forward to hearing form")
    wait_for_charts(page)
    expect(page.locator(".next-bars:not(.empty)")).to_be_visible()
    for selector in (".single [data-token]", ".single .spots .chip", "#charts .point"):
        assert_still(page, selector)
    page.get_by_role("radio", name="Words").check()
    assert_still(page, ".single [data-token]")


def test_the_compare_tab_holds_still(page):
    page.get_by_role("tab", name="Compare").click()
    press(page, "Two system prompts")
    plotted(page.locator(".compare .chart"))
    for selector in (".compare [data-token]", ".compare .spots .chip", ".compare .point"):
        assert_still(page, selector)


def test_the_files_tab_holds_still(page):
    page.get_by_role("tab", name="Files").click()
    press(page, "Sentences")
    expect(page.locator(".files .notice")).to_contain_text("Scored 8 rows")
    plotted(page.locator(".files .chart:visible").first)
    assert_still(page, ".files [data-token]:visible")


def test_a_chat_holds_still(page):
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 16)
    send(page, "Name a river.")
    open_doubts(page)
    assert_still(page, ".doubt")
    expect(page.locator(".versions")).to_have_count(0)
    look_inside(page)
    assert_still(page, ".reply [data-token]")


def test_each_dot_selects_its_own_word(visit, smol_address):
    page = visit(smol_address)
    score(page, TEXTS["A typo"][0])
    wait_for_charts(page)
    dots, chart = page.locator("#charts .chart").last.locator(".point"), page.locator("#charts")
    chart.scroll_into_view_if_needed()
    places = [dot.bounding_box() for dot in dots.all()]  # as the eye takes them, before pointing
    middles = [(each["x"] + each["width"] / 2, each["y"] + each["height"] / 2) for each in places]
    for middle in middles:
        page.mouse.move(*middle)
        page.wait_for_timeout(100)  # Plotly reports a moving pointer only now and then
        selected = int(page.locator(".single .selected").get_attribute("data-token"))
        assert math.dist(middles[selected], middle) < 5  # some dots lie on each other


def test_on_a_phone_the_result_is_what_one_sees(visit, smol_address):
    page = visit(smol_address, viewport=PHONE)
    expect(page.locator(".state-line")).to_have_text("Ready")
    set_slider(page, "Length", 30)
    page.get_by_role("button", name="Send").evaluate("(send) => send.scrollIntoView()")
    send(page, "Name a river.")
    expect(page.locator(".markdown")).to_be_in_viewport(ratio=1)
    assert page.locator(".masthead").bounding_box()["height"] < 50
    assert page.locator(".facts").bounding_box()["height"] < 50
    open_surprise_tab(page)
    press(page, "Garden path")
    expect(page.locator(".single[data-state=done] .heatmap")).to_be_in_viewport(ratio=1)
    page.get_by_role("tab", name="Compare").click()
    press(page, "With a document")
    expect(page.locator(".compare .heatmap")).to_be_in_viewport(ratio=1)
    page.get_by_role("tab", name="Files").click()
    press(page, "Sentences")
    expect(page.locator(".files .exports").first).to_be_in_viewport(ratio=1)


def test_on_a_laptop_all_of_a_replys_inspector_shows(visit, smol_address):
    page = visit(smol_address)
    set_slider(page, "Length", 8)
    look_inside(page)
    send(page, "Name a river.")
    page.locator(".reply [data-token]").nth(2).click()
    wait_for_leads(page)
    inspector = page.locator(".chat .inspector")
    expect(inspector).to_be_in_viewport(ratio=1)
    assert inspector.evaluate("node => node.scrollHeight <= node.clientHeight")


def test_a_failed_export_says_so_beside_its_button(visit, small_address):
    page = visit(small_address)
    score(page, "Owls hunt.")
    page.route("**/results/*", lambda route: route.fulfill(status=404, json={"detail": "Gone."}))
    press(page, "JSON")
    expect(page.locator(".single .exports").get_by_text("Gone.")).to_be_in_viewport()


def test_a_wrapped_token_leaves_no_sliver(visit, smol_address):
    page = visit(smol_address, viewport=PHONE)
    score(page, "Purple otters juggle quantum marmalade beneath forgetful staplers, loudly. " * 3)
    first_pieces = """spans => spans.map((span) => span.getClientRects())
      .filter((pieces) => pieces.length > 1).map((pieces) => pieces[0].toJSON())"""
    spaces = page.locator(".single [data-token]").evaluate_all(first_pieces)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    middles = [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in spaces]
    assert {picture.getpixel(middle) for middle in middles} == {(255, 255, 255)}
