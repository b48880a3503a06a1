"""What a visitor does, by the handles that a screen reader has."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

PASTE = """(box, text) => {
  box.value = text;
  box.dispatchEvent(new InputEvent("input", { bubbles: true }));
}"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


@contextmanager
def offline(page):
    """Once a request has failed, Gradio reloads the page as soon as it can."""
    page.context.set_offline(True)
    yield
    expect(page.locator(".state-line")).to_contain_text("No connection")
    with page.expect_event("load"):
        page.context.set_offline(False)
    expect(page.locator(".state-line")).to_have_text("Ready")


def wait_for_reply(page):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()


def send(page, message, wait=True):
    page.get_by_label("Message", exact=True).fill(message)
    press(page, "Send")
    if wait:
        wait_for_reply(page)


def set_slider(page, label, value):
    box = page.get_by_label(f"number input for {label}")
    box.wait_for(state="attached")
    if not box.is_visible():
        page.get_by_role("button", name="More sampling").click()
    box.fill(str(value))


def open_surprise_tab(page):
    page.get_by_role("tab", name="Token surprise").click()


def score(page, text, state="done"):
    open_surprise_tab(page)
    expect(page.get_by_label("as I type")).to_be_visible()  # until then, its script has not set it
    page.get_by_label("as I type").uncheck()
    box = page.get_by_label("Text to score")
    if len(text) < 2000:
        box.fill(text)
    else:  # `fill` types each line apart, which takes seconds
        box.evaluate(PASTE, text)
    press(page, "Score")
    wait_for_scoring(page, state)


def wait_for_scoring(page, state="done"):
    """Wait for a scoring's state, and for the bars that the page then fetches by itself."""
    expect(page.locator(".single")).to_have_attribute("data-state", state, timeout=120_000)
    if state == "done":
        expect(page.locator(".next[data-state=waiting]")).to_have_count(0)


def token_texts(page):
    """Playwright's own selectors take seconds over a long text."""
    spans = "document.querySelectorAll('.single [data-token]')"
    return page.evaluate(f"Array.from({spans}, (span) => span.textContent)")


def heatmap_text(page):
    return "".join(token_texts(page))


def look_inside(page):
    page.get_by_label("Look inside").check()


def reply_text(page):
    return "".join(page.locator(".reply").last.locator("[data-token]").all_text_contents())


def wait_for_charts(page):
    charts = page.locator("#charts .chart:visible")
    expect(charts).to_have_count(3)
    for chart in charts.all():
        plotted(chart)


def choose_files(page, files):
    page.get_by_role("tab", name="Files").click()
    page.get_by_label("Files to score").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )


def score_files(page, files):
    choose_files(page, files)
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    press(page, "Score")
    expect(page.locator(".files .notice")).to_have_text(re.compile(r"^Scored \d+ rows?\."))


def type_into(page, label, text):
    """Fill the last box whose label starts so. Tab ends the entry."""
    box = page.get_by_role("textbox", name=re.compile(f"^{label}")).last
    box.click()
    box.fill(text)
    box.press("Tab")


def column(page, name):
    names = [each.strip() for each in page.locator(".table th").all_text_contents()]
    return page.locator(f".table td:nth-child({names.index(name) + 1})").all_text_contents()


def export(page, label, folder):
    with page.expect_download() as download:
        press(page, label)
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def choose_unit(page, name):
    page.get_by_role("radiogroup", name="Unit").get_by_role("radio", name=name).check()


def choose_colouring(page, name):
    page.get_by_role("radiogroup", name="Colour by").get_by_role("radio", name=name).check()


def copy_link(page):
    press(page, "Copy link")
    box = page.get_by_role("textbox", name="The link")
    box.click()
    return box.input_value()


def open_more(page):
    """Open what lies behind the last reply's quiet line."""
    page.locator(".facts").last.get_by_role("button", name="More").click()


def open_doubts(page):
    press(page, "Least sure at")
    expect(page.locator(".doubts").last).to_contain_text(re.compile("A hint of|It never came"))


def click_token(page, text, area=".single"):
    page.locator(f"{area} [data-token]", has_text=text).first.click()
    wait_for_leads(page)


def wait_for_leads(page):
    expect(page.locator(".inspector .lead", has_text=re.compile("^…$"))).to_have_count(0)


def plotted(chart):
    """Scroll to a chart, and give the traces that Plotly holds once it has drawn them."""
    chart.scroll_into_view_if_needed()
    expect(chart.locator(".nsewdrag")).to_be_visible()
    return chart.locator(".plot").evaluate("(plot) => plot.data")


def point_at(page, mark):
    """Plotly lays a pane over its marks, which takes the pointer."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
