"""The page fits any width, keeps the focus, and shows what it opens."""

import json

from playwright.sync_api import expect

from tests.browser.actions import (
    click_token,
    look_inside,
    plotted,
    press,
    score,
    score_files,
    send,
    set_slider,
    wait_for_reply,
)
from tests.tables import suite

PHONE = {"width": 390, "height": 700}
TOO_SMALL = """() =>
  [...document.querySelectorAll(".widget :is(button, select, label.chip, .switch)")]
  .filter((node) => node.checkVisibility() && !node.closest(".modebar"))
  .filter((node) => node.offsetHeight < 40 || node.offsetWidth < 24)
  .map((node) => node.outerHTML.slice(0, 80))"""


def test_a_reply_has_room_at_every_width(visit, small_address):
    page = visit(small_address)
    set_slider(page, "Length", 3)
    look_inside(page)
    send(page, "Hello")
    for width in (390, 600, 761, 800, 900, 1000, 1100, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".reply").bounding_box()["width"] > 290, width


def test_a_short_text_is_large_unless_another_stands_beside_it(visit, small_address):
    page = visit(small_address)
    page.get_by_role("tab", name="Files").click()
    heatmap = page.locator(".one-side .heatmap").first
    press(page, "Agreement pairs")
    expect(heatmap).to_contain_text("keys")
    expect(heatmap).to_have_css("font-size", "18px")
    press(page, "Sentences")
    expect(heatmap).to_contain_text("poured")
    expect(heatmap).not_to_have_css("font-size", "18px")


def test_on_a_phone_things_fit_open_in_sight_and_can_be_tapped(visit, smol_address):
    page = visit(smol_address, viewport=PHONE)
    set_slider(page, "Length", 3)
    look_inside(page)
    send(page, "Hello")
    page.locator(".reply [data-token]").first.click()
    assert page.evaluate(TOO_SMALL) == []
    score(page, "Owls hunt at night.")
    click_token(page, "night")
    expect(page.locator(".single .inspector .guesses")).to_be_in_viewport(ratio=0.95)
    press(page, "Your words")
    expect(page.locator(".own-words")).to_be_in_viewport(ratio=0.95)
    press(page, "How likely?")
    expect(page.locator(".own-words .chance")).to_be_in_viewport()
    press(page, "By layer")
    expect(page.locator(".single .lens .pinned")).to_be_in_viewport()
    assert page.evaluate(TOO_SMALL) == []
    item = {"a": ["The keys", "are"], "b": ["The keys", "is"]}
    score_files(page, {"a.json": json.dumps(suite(item)).encode()})
    plotted(chart := page.locator(".suites .chart"))
    box = chart.locator(".main-svg").first.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"]
    assert page.evaluate(TOO_SMALL) == []


def test_the_focus_stays_near_a_button_that_goes(page):
    def use(name, area):
        page.get_by_role("button", name=name, exact=True).last.press("Enter")
        if area == ".chat":
            wait_for_reply(page)
        expect(page.locator(f"{area}:focus-within")).to_have_count(1)

    set_slider(page, "Length", 2)
    send(page, "Hello")
    for name in ("Retry", "Earlier version", "Later version", "Edit", "Cancel", "Edit", "Save"):
        use(name, ".chat")
    score(page, "Owls hunt.")
    use("By layer", ".single")
    use("Close", ".single .heatmap")
    score_files(page, {"a.txt": b"Owls"})
    use("Remove a.txt", ".files")


def test_sorting_or_turning_a_table_shows_its_first_rows(visit, small_address):
    page = visit(small_address)
    score_files(page, {"a.csv": b"text\n" + b"".join(b"Owl %d hunts.\n" % n for n in range(60))})
    scroller = page.locator(".table .scroller")
    for name in ("Bits", "Next"):
        assert scroller.evaluate("(node) => (node.scrollTop = 200) && node.scrollTop") == 200
        press(page, name)
        assert scroller.evaluate("(node) => node.scrollTop") == 0
