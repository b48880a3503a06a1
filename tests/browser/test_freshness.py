"""What the screen shows belongs to what was asked."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    look_inside,
    open_more,
    open_surprise_tab,
    press,
    score,
    send,
    set_slider,
    type_into,
)
from tests.helpers import Passes, user


@pytest.fixture
def page(visit, two_models):
    return visit(two_models)


def test_a_result_is_marked_as_old_while_any_input_differs(page, smol, gpt2):
    score(page, "Owls hunt.")
    press(page, "Advanced")
    note, json = page.locator(".single .old-note"), page.locator(".single .exports button").first
    text, model = page.get_by_label("Text to score"), page.get_by_label("Model in use")
    context, start = page.locator("#context textarea"), page.locator("#setting-start_token input")
    window = page.locator("#setting-window input")
    for change, change_back in [
        (lambda: text.fill(""), lambda: text.fill("Owls hunt.")),
        (lambda: model.select_option(gpt2.name), lambda: model.select_option(smol.name)),
        (lambda: context.fill("At night:"), lambda: context.fill("")),
        (lambda: window.fill("9"), lambda: window.fill("")),
        (start.uncheck, start.check),
    ]:
        change()
        expect(note).to_be_visible()
        expect(json).to_be_disabled()
        expect(page.locator("#charts")).to_have_css("filter", "grayscale(1)")
        change_back()
        expect(note).to_be_hidden()
        expect(json).to_be_enabled()


@pytest.mark.parametrize("ending", ["failed", "stopped"])
def test_a_run_that_gives_nothing_leaves_nothing(page, smol, ending, monkeypatch):
    score(page, "Owls hunt.")
    if ending == "failed":
        score(page, "", "failed")
    else:
        passes = Passes(smol, monkeypatch)
        passes.hold_at(1)
        score(page, "Rain fell.", "reading")
        passes.wait_until_held()
        press(page, "Stop")
        passes.release_once_stopped()
    expect(page.locator(".single")).to_have_attribute("data-state", ending)
    for place in (
        ".single .heatmap",
        ".single .summary",
        "#charts",
        ".single [aria-label=Inspector] h2",
    ):
        expect(page.locator(place)).to_be_hidden()


def test_a_reload_keeps_the_settings_with_the_text(page, gpt2):
    page.get_by_label("Model in use").select_option(gpt2.name)
    open_surprise_tab(page)
    press(page, "Advanced")
    type_into(page, "Context", "At night")
    type_into(page, "Window", "5")
    page.locator("#setting-start_token input").uncheck()
    score(page, " owls hunt by the river.")
    page.get_by_role("radio", name="Words").check()
    page.reload()
    open_surprise_tab(page)
    expect(page.get_by_label("Text to score")).to_have_value(" owls hunt by the river.")
    press(page, "Score")
    scores = gpt2.score(" owls hunt by the river.", "At night", window=5, start_token=False)
    expect(page.locator(".summary")).to_contain_text(f"Total bits{scores.summary.bits:.1f}")
    expect(page.get_by_role("radio", name="Words")).to_be_checked()
    expect(page.locator(".model-state")).to_contain_text("exact")


def test_a_reply_keeps_its_model(page, smol, gpt2):
    choice = page.get_by_label("Model in use")
    choice.select_option(gpt2.name)
    press(page, "None")
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 4)
    look_inside(page)
    send(page, "Hello")
    expect(page.locator(".facts")).to_contain_text(gpt2.name)
    expect(page.locator(".saved option")).to_have_count(2)
    later = page.context.new_page()
    later.goto(page.url)
    expect(later.get_by_label("Model in use")).to_have_value(gpt2.name)
    later.close()

    choice.select_option(smol.name)
    open_more(page)
    press(page, "Open in Token surprise")
    reply = gpt2.chat(user("Hello"), temperature=0, max_new_tokens=4)
    bits = sum(token.surprisal for token in reply if token.text)
    expect(page.locator(".summary")).to_contain_text(f"Total bits{bits:.1f}")
    expect(page.locator(".summary")).to_contain_text("as the reply in the chat “user: Hello”")
    expect(choice).to_have_value(gpt2.name)
    press(page, "Read it on its own")
    expect(page.locator(".summary")).not_to_contain_text("as the reply")


def test_a_reload_keeps_all_of_a_streaming_reply_and_its_notice(
    visit, small_address, model, monkeypatch
):
    monkeypatch.setattr("components.chat.tab.SECONDS_PER_VIEW", 0)
    page = visit(small_address)
    set_slider(page, "Length", 2)
    send(page, "x" * 350)
    set_slider(page, "Length", 50)
    passes = Passes(model, monkeypatch)
    passes.make_it_say(model.tokenizer.encode("owls hunt"))
    passes.hold_at(12)
    page.evaluate("() => { const now = Date.now(); Date.now = () => now; }")  # no save falls due
    send(page, "y" * 350, wait=False)
    passes.wait_until_held()
    said = model.tokenizer.encode("owls hunt") * 11
    count = sum(piece.logits_to_keep > 0 for pieces in passes.pieces[:11] for piece in pieces)
    written = model.tokenizer.pretrained.decode(said[:count])
    expect(page.locator(".markdown").last).to_have_text(written)
    page.reload()
    passes.release_once_stopped()
    expect(page.locator(".markdown").last).to_have_text(written)
    expect(page.locator(".chat .notice")).to_contain_text("without the oldest 2 messages")


def test_a_comparison_names_its_readings_and_ages(page, smol, gpt2, monkeypatch):
    def compare():
        page.get_by_role("button", name="Compare", exact=True).last.click()

    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Text to compare").fill("mat")
    for side, model in zip("AB", (gpt2, smol), strict=True):
        page.get_by_label(f"Model {side}").select_option(model.name)
        page.get_by_label(f"Context {side}").fill("She sat on the")
    compare()
    expect(page.locator(".compare .heatmap")).to_have_text("mat")
    expect(page.locator(".totals").first).to_contain_text(f"A: {gpt2.name}, after the context “She")
    page.locator(".compare .spots button").click()
    page.locator(".compare .heatmap").press("Home")
    bits = gpt2.score(" mat", "She sat on the").summary.bits
    expect(page.locator(".compare .inspector")).to_contain_text(f"Reading A{bits:.3f}")

    page.get_by_label("Read it as a reply").check()
    expect(page.locator(".compare .old-note")).to_be_visible()
    page.get_by_label("Question", exact=True).fill("Where?")
    passes = Passes(gpt2, monkeypatch)
    passes.hold_at(1)
    compare()
    passes.wait_until_held()
    press(page, "Stop")
    passes.release_once_stopped()
    expect(page.locator(".compare .heatmap")).to_be_hidden()
    page.reload()
    page.get_by_role("tab", name="Compare").click()
    expect(page.get_by_label("Model A")).to_have_value(gpt2.name)
