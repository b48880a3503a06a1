"""A pick writes the words that were shown, and every chat action can be repeated as it was."""

import re

import pytest
from playwright.sync_api import expect

from components.examples import SYSTEM_PROMPTS
from tests.browser.actions import (
    click_token,
    look_inside,
    offline,
    open_doubts,
    open_more,
    press,
    reply_text,
    score,
    send,
    set_slider,
    wait_for_leads,
    wait_for_reply,
)
from tests.helpers import Passes


@pytest.fixture
def replied(page):
    set_slider(page, "Length", 12)
    look_inside(page)
    send(page, "Name a river.")
    return page


def text_before(page, position):
    return "".join(page.locator(".reply [data-token]").all_text_contents()[:position])


def as_written(shown):
    return shown.replace("·", " ").replace("↵", "\n").removesuffix(" (the end)")


def test_a_picked_guess_is_written_with_the_words_that_were_shown(replied):
    page = replied
    set_slider(page, "Temperature", 2)
    set_slider(page, "Length", 24)
    for position in range(4):
        page.locator(".reply [data-token]").nth(position).click()
        wait_for_leads(page)
        road = page.locator(".chat .road:has(.pick)").nth(position % 3)
        wanted = text_before(page, position) + as_written(road.text_content())
        road.locator(".pick-lead" if position % 2 else ".pick").click()
        expect(page.locator(".versions")).to_contain_text(f"{position + 2} / {position + 2}")
        wait_for_reply(page)
        assert reply_text(page).startswith(wanted.removesuffix("<|im_end|>"))


def test_a_doubt_shows_whole_words_and_writes_them(page, smol, monkeypatch):
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 24)
    send(page, "Name a Polish river.")
    expect(page.locator(".doubt")).to_have_count(0)
    open_doubts(page)
    reply = page.locator(".markdown").inner_text()
    for written in page.locator(".doubt .written").all_text_contents():
        assert re.search(rf"(?<!\w){re.escape(written)}(?!\w)", reply) or not written.isalpha()
    set_slider(page, "Temperature", 2)
    other = page.locator(".doubt .other").first.text_content()
    page.locator(".doubt").first.click()
    page.locator(".doubt").first.click()
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    wait_for_reply(page)
    look_inside(page)
    assert as_written(other) in reply_text(page)


def test_the_sampled_column_names_its_settings(replied):
    set_slider(replied, "Temperature", 1.9)
    replied.locator(".reply [data-token]").nth(1).click()
    expect(replied.locator(".chat .inspector")).to_contain_text("Sampled with temperature 0.7,")


def test_a_pick_replaces_the_whole_word_and_keeps_the_focus(page):
    box = page.get_by_label("Text to score")
    score(page, "I don't know.")
    click_token(page, "don")
    pick = page.locator(".single .pick", has_text=re.compile(r"^·\w+$")).first
    word = as_written(pick.text_content())
    pick.press("Enter")
    expect(box).to_have_value(f"I{word} know.")
    expect(page.locator(".single[data-state=done] .selected")).to_have_text(word)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".single .selected")).to_have_text("know")

    score(page, "Доброе утро, мой друг.")
    page.get_by_role("radio", name="Words").check()
    click_token(page, "друг.")
    page.locator(".single").get_by_label("Your own continuation").fill("брат")
    page.keyboard.press("Enter")
    expect(box).to_have_value("Доброе утро, мой брат")


def test_a_pick_in_a_text_writes_the_words_after_it_if_they_are_clicked(page):
    score(page, "We went to the zoo")
    click_token(page, "zoo")
    road = page.locator(".single .road:has(.pick)").first
    words = as_written(road.text_content())
    road.locator(".pick-lead").click()
    expect(page.get_by_label("Text to score")).to_have_value(f"We went to the{words}")


def test_an_edit_outlasts_a_reload_and_a_lost_connection(replied):
    page = replied
    press(page, "Edit")
    page.get_by_label("Edit your text").fill("Name a lake.")
    page.reload()
    expect(page.get_by_label("Edit your text")).to_have_value("Name a lake.")
    page.get_by_label("Message", exact=True).fill("Half a dra")
    with offline(page):
        press(page, "Save")
        expect(page.locator(".chat .notice")).to_contain_text("not answered")
    press(page, "Run again")
    expect(page.locator(".facts")).to_contain_text("token")
    expect(page.locator(".bubble")).to_have_text(["Name a lake."])
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Half a dra")


def failing_run(page):
    """The page may say "No connection" before it has tried to send the run."""
    return page.expect_event("requestfailed", lambda request: "queue/join" in request.url)


def test_run_again_repeats_a_retry_and_a_pick_that_were_made_offline(replied):
    page = replied
    page.get_by_label("Message", exact=True).fill("Half a dra")
    with offline(page), failing_run(page):
        press(page, "Retry")
    press(page, "Run again")
    expect(page.locator(".facts")).to_contain_text("token")
    wait_for_reply(page)

    wanted = text_before(page, 1) + " Zambezi"
    page.locator(".reply [data-token]").nth(1).click()
    wait_for_leads(page)
    with offline(page), failing_run(page):
        page.locator(".chat").get_by_label("Your own continuation").fill(" Zambezi")
        page.keyboard.press("Enter")
    press(page, "Run again")
    expect(page.locator(".reply")).to_contain_text(wanted)
    expect(page.locator(".bubble")).to_have_text(["Name a river."])
    expect(page.locator(".versions")).to_contain_text("3 / 3")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Half a dra")


def test_a_steered_reply_is_steered_again_after_a_reload(replied, smol, monkeypatch):
    page, wanted = replied, text_before(replied, 1) + " Zambezi"
    page.locator(".reply [data-token]").nth(1).click()
    wait_for_leads(page)
    passes = Passes(smol, monkeypatch)
    passes.hold_at(1)
    page.locator(".chat").get_by_label("Your own continuation").fill(" Zambezi")
    page.keyboard.press("Enter")
    passes.wait_until_held()
    page.reload()
    passes.release()
    press(page, "Run again")
    expect(page.locator(".reply")).to_contain_text(wanted)


def test_clear_leaves_the_old_chat_its_own_system_prompt(replied):
    page = replied
    page.get_by_label("System prompt").fill("For the next chat")
    press(page, "Clear")
    expect(page.get_by_label("System prompt")).to_have_value("For the next chat")
    page.get_by_label("Conversations").select_option(label="Name a river.")
    expect(page.get_by_label("System prompt")).to_have_value(SYSTEM_PROMPTS["Helpful"])
    open_more(page)
    press(page, "Show the prompt")
    expect(page.locator(".prompt")).to_contain_text(SYSTEM_PROMPTS["Helpful"])


def test_looking_at_versions_in_two_tabs_makes_no_copy(replied):
    press(replied, "Retry")
    expect(replied.locator(".facts")).to_contain_text("2 / 2")
    wait_for_reply(replied)
    other = replied.context.new_page()
    other.goto(replied.url)
    for page in (other, replied):
        press(page, "Earlier version")
        press(page, "Later version")
        open_doubts(page)
    other.reload()
    expect(other.locator(".saved option")).to_have_text(["New conversation", "Name a river."])


def test_a_saved_chat_opens_offline(replied, tmp_path):
    page, reply = replied, reply_text(replied)
    with page.expect_download() as download:
        press(page, "Download")
    press(page, "Clear")
    page.get_by_label("Look inside").uncheck()
    page.context.set_offline(True)
    page.locator(".chat .file").set_input_files(download.value.path())
    expect(page.locator(".markdown")).to_have_text(reply)
