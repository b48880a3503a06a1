"""Looking inside a reply, steering it, comparing and asking why."""

import re

import pytest
from playwright.sync_api import expect

from components.examples import PREFILLED_REPLY_EXAMPLE, SYSTEM_PROMPTS, TEXTS
from tests.browser.actions import (
    heatmap_text,
    look_inside,
    open_doubts,
    open_more,
    open_surprise_tab,
    press,
    reply_text,
    score,
    send,
    set_slider,
    wait_for_leads,
    wait_for_reply,
)
from tests.helpers import Passes, ids_of, text_of, user, wait_until_idle

MESSAGES = [{"role": "system", "content": SYSTEM_PROMPTS["Helpful"]}, *user("Name a river.")]
GREEDY = {"temperature": 0, "max_new_tokens": 8}


@pytest.fixture
def replied(page):
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 8)
    look_inside(page)
    send(page, "Name a river.")
    return page


def test_a_reply_is_a_heatmap_while_it_streams(page, smol, monkeypatch):
    passes = Passes(smol, monkeypatch)
    passes.hold_at(3)
    set_slider(page, "Length", 5)
    look_inside(page)
    send(page, "Tell me a story.", wait=False)
    page.locator(".reply [data-token]").first.hover()
    expect(page.locator(".chat .inspector")).to_contain_text("sampled")
    expect(page.get_by_role("button", name="Stop")).to_be_enabled()
    passes.release()
    wait_for_reply(page)
    streamed = reply_text(page)
    page.get_by_label("Look inside").uncheck()
    expect(page.locator(".markdown")).to_have_text(streamed)
    expect(page.locator(".chat .inspector")).to_be_hidden()


def test_steering_makes_branches_and_keeps_the_earlier_ones(replied, smol):
    page, first = replied, list(smol.chat(MESSAGES, **GREEDY))
    page.locator(".reply [data-token]").nth(2).click()
    expect(page.locator(".chat .sampled")).to_have_text(["100%", *["cut off"] * 4])
    page.locator(".chat .pick").first.click()
    wait_for_reply(page)
    begin = [*ids_of(first[:2]), first[2].alternatives[1].id]
    assert reply_text(page) == text_of(smol.chat(MESSAGES, begin=begin, **GREEDY))

    page.locator(".reply [data-token]").nth(1).click()
    page.get_by_label("Your own continuation").first.fill("Thames")
    page.keyboard.press("Enter")
    wait_for_reply(page)
    assert reply_text(page).startswith(first[0].text + " Thames")
    expect(page.locator(".versions")).to_contain_text("3 / 3")

    send(page, "Why?")
    for _ in range(2):
        press(page, "Earlier version")
    assert reply_text(page) == text_of(first)
    for _ in range(2):
        press(page, "Later version")
    expect(page.locator(".bubble")).to_have_text(["Name a river.", "Why?"])


def test_first_words_and_the_prompt(page, smol):
    set_slider(page, "Length", 4)
    press(page, "Put words in its mouth")
    wait_for_reply(page)
    assert reply_text(page).startswith(PREFILLED_REPLY_EXAMPLE[1])
    press(page, "Clear")
    page.get_by_label("First words of the reply").fill("The Volga")
    send(page, "Name a river.")
    assert reply_text(page).startswith("The Volga")
    open_more(page)
    press(page, "Show the prompt")
    assert page.locator(".prompt").text_content() == smol.tokenizer.pretrained.apply_chat_template(
        MESSAGES, add_generation_prompt=True, tokenize=False
    )


def test_a_reply_opens_in_the_other_tabs_with_its_conversation(replied, smol):
    page, reply = replied, list(smol.chat(MESSAGES, **GREEDY))
    bits = sum(token.surprisal for token in reply)
    open_more(page)
    press(page, "Open in Token surprise")
    expect(page.locator(".summary")).to_contain_text(f"Total bits{bits:.1f}")
    assert heatmap_text(page) == text_of(reply)
    page.get_by_role("tab", name="Chat").click()
    press(page, "Open in Compare")
    without = smol.score(ids_of(reply), MESSAGES[1:]).summary.bits
    expect(page.locator(".totals")).to_contain_text(f"Reading A{bits:.1f} bits")
    expect(page.locator(".totals")).to_contain_text(f"Reading B{without:.1f} bits")


def test_picking_an_alternative_replaces_the_token_and_scores_again(page):
    text = "🦔 " + TEXTS["A typo"][0]
    score(page, text)
    page.locator(".single [data-token]", has_text="form").click()
    page.locator(".single .pick", has_text="from").click()
    expect(page.get_by_label("Text to score")).to_have_value(text.replace("form", "from"))
    expect(page.locator(".single .heatmap")).to_have_text(text.replace("form", "from"))


def test_why_finds_the_name_and_refines_to_words(page):
    open_surprise_tab(page)
    press(page, "A name recalled")
    page.locator(".single [data-token]", has_text="Beat").nth(1).click()
    press(page, "Why this token?")
    expect(page.locator(".why")).to_have_attribute("data-state", "done")
    hottest = page.locator('.cause:is([data-shade="6"], [data-shade="8"])')
    expect(hottest).to_have_text([re.compile(r"^Our new neighbour is called Beatrice\.\+")])
    hottest.click()
    expect(hottest).to_have_text([re.compile(r"^ Beatrice\.\+")])


def test_why_on_a_reply_can_be_stopped(replied, smol, monkeypatch):
    (page := replied).locator(".reply [data-token]").nth(3).click()
    wait_for_leads(page)
    passes = Passes(smol, monkeypatch)
    passes.hold_at(1)
    press(page, "Why this token?")
    expect(page.locator(".why h3")).to_have_text(["System prompt", "You", "This reply"])
    passes.wait_until_held()
    page.locator(".why .stop").click()
    passes.release_once_stopped()
    expect(page.locator(".why .notice")).to_have_text("Stopped.")
    wait_until_idle(smol)
    assert len(passes) == 1


def test_a_click_on_where_it_was_least_sure_selects_and_a_second_branches(page, smol):
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 16)
    send(page, "Name a river.")
    open_doubts(page)
    doubt = page.locator(".doubt").first
    written, other = (doubt.locator(part).text_content() for part in (".written", ".other"))
    page.reload()  # they are saved with the chat
    look_inside(page)
    open_doubts(page)
    doubt.click()
    selected = page.locator(".reply .selected")
    assert selected.text_content().strip() in written
    earlier = page.locator(".reply [data-token]").all_text_contents()
    earlier = "".join(earlier[: int(selected.get_attribute("data-token"))])
    expect(page.locator(".versions")).to_have_count(0)
    doubt.click()
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    wait_for_reply(page)
    assert reply_text(page).startswith((earlier + other, f"{earlier} {other}"))


def test_a_stopped_reply_is_searched_for_doubts_on_request(page, smol, monkeypatch):
    monkeypatch.setattr("components.chat.tab.SECONDS_PER_VIEW", 0)
    passes = Passes(smol, monkeypatch)
    passes.hold_at(14)
    set_slider(page, "Temperature", 0)
    send(page, "Name a river.", wait=False)
    passes.wait_until_held()
    # Stop keeps what is on screen, so wait for ten tokens or more.
    expect(page.locator(".facts")).to_contain_text(re.compile(r"\d\d tokens"))
    press(page, "Stop")
    passes.release_once_stopped()
    expect(page.locator(".facts")).to_contain_text("stopped")
    open_doubts(page)
    expect(page.locator(".doubt").first).to_be_visible()
