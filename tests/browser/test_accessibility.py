"""Every tab in use: by keyboard alone, and as axe sees it in each theme and width."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.actions import look_inside, press, score, send, set_slider, wait_for_charts

WAYS = {
    "light": {},
    "dark and narrow": {"color_scheme": "dark", "viewport": {"width": 390, "height": 800}},
}


def faults(page):
    page.mouse.move(0, 0)
    page.evaluate("Promise.allSettled(document.getAnimations().map((each) => each.finished))")
    violations = Axe().run(page).response["violations"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return [
        (each["id"], node["html"][:150], node["failureSummary"][:250])
        for each in violations
        for node in each["nodes"]
        if each["impact"] in ("serious", "critical")
    ]


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


@pytest.mark.parametrize("way", WAYS)
def test_axe_finds_nothing_serious(visit, smol_address, way):
    page = visit(smol_address, **WAYS[way])
    set_slider(page, "Length", 6)
    found = faults(page)
    look_inside(page)
    send(page, "Hello")
    page.locator(".reply [data-token]").first.click()
    found += faults(page)
    score(page, "Owls hunt. The kettle sang zygote.")
    wait_for_charts(page)
    for name in ("Advanced", "Your words", "How likely?", "By layer", "Likelier wording"):
        press(page, name)
    expect(page.locator(".single :is(.lens, .wording)[data-state=done]")).to_have_count(2)
    found += faults(page)
    press(page, "Why this token?")
    expect(page.locator(".why")).to_have_attribute("data-state", "done")
    found += faults(page)
    press(page, "Close")
    open_tab(page, "Compare")
    page.locator(".compare .examples button").first.click()
    expect(page.locator(".compare")).to_have_attribute("data-state", "done")
    found += faults(page)
    open_tab(page, "Files")
    press(page, "Agreement pairs")
    expect(page.locator(".one-side .heatmap").last).to_contain_text("keys")
    press(page, "Reading and scoring")
    assert found + faults(page) == []


def tab_to(page, target, key="Tab"):
    for _ in range(80):
        if target.evaluate("(node) => node === document.activeElement"):
            return
        page.keyboard.press(key)
    pytest.fail(f"the keyboard does not reach {target}")


def test_every_tab_works_by_keyboard_alone(page):
    def use(role, name, key="Enter", **options):
        tab_to(page, page.get_by_role(role, name=name, exact=True).first, **options)
        page.keyboard.press(key)

    def type_into(label, text):
        tab_to(page, page.get_by_label(label, exact=True))
        page.keyboard.type(text)

    def switch_to(name):
        tab_to(page, page.get_by_role("tab", name=name), "Shift+Tab")
        page.keyboard.press("Enter")

    use("checkbox", "Look inside", "Space")
    type_into("Message", "Say yes.\n")
    expect(page.locator(".reply [data-token]").first).to_be_visible()
    tab_to(page, page.locator(".reply .heatmap"), "Shift+Tab")
    page.keyboard.press("Home")
    expect(page.locator(".chat .inspector")).to_contain_text("rank")

    switch_to("Token surprise")
    type_into("Text to score", "Owls hunt at night")
    wait_for_charts(page)
    expect(page.locator(".single[data-state=done] .heatmap")).to_have_text("Owls hunt at night")
    tab_to(page, page.locator(".single .heatmap"))
    page.keyboard.press("End")
    use("button", "Why this token?")
    expect(page.locator(".why .title")).to_contain_text("night")
    page.keyboard.press("Escape")

    switch_to("Compare")
    type_into("Text to compare", " walrus")
    type_into("Context B", "Say walrus.")
    use("button", "Compare")
    expect(page.locator(".compare .totals")).to_contain_text("B expects this text more")

    switch_to("Files")
    use("button", "Sentences")
    expect(page.locator(".files .notice")).to_contain_text("Scored 8 rows")
    use("button", "4")
    expect(page.locator(".one-side .heatmap").first).to_contain_text("The dog chased")
    expect(page.locator(".one-side .heatmap").first).to_be_in_viewport()
