"""Links that open the page in one state."""

import json
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    click_token,
    copy_link,
    open_surprise_tab,
    press,
    score,
    send,
    set_slider,
    type_into,
    wait_for_scoring,
)
from tests.helpers import GPT2, SMOL, Passes
from token_surprise.server.credentials import Credentials

AWKWARD = "50% of <b>owls</b> & “cats” + #mice (say) a=b\nДа 🦔."

# Links are stored data. These were written by a release, and must open in every later one.
RELEASED_LINKS = {
    "surprise": "#tab=surprise&model=openai-community%2Fgpt2&window=8&unit=word"
    "&colouring=entropy&token=3&context=At%20night%3A&text=Owls%20hunt%20mice%2E",
    "added": "#tab=surprise&model=openai-community%2Fgpt2&temperature=0.5&token=next"
    "&added=%7B%22typed%22%3A%22Owls%22%2C%22ids%22%3A%5B12601%5D%7D&text=Owls%20hunt",
    "compare": "#tab=compare&model=openai-community%2Fgpt2&model_b=openai-community%2Fgpt2"
    "&colouring=kl&token=1&context=Sun%2E&context_b=Rain%2E&text=It%20was%20wet%2E",
    "chat": "#tab=chat&model=HuggingFaceTB%2FSmolLM2-135M-Instruct&system_prompt=Be%20brief%2E"
    "&temperature=0.2&max_new_tokens=5&seed=7&first_words=The&text=Name%20a%20river%2E",
}


def link(**fields):
    return "#" + urlencode(fields, quote_via=quote)


@pytest.fixture
def page(visit, two_models):
    return visit(two_models)


def follow(page, fragment):
    page.evaluate("fragment => { location.hash = fragment }", fragment)


def test_a_text_opens_with_its_model_settings_and_token(page, visit, two_models):
    page.locator(".model-choice").select_option(GPT2)
    open_surprise_tab(page)
    press(page, "Advanced")
    type_into(page, "Context", "A context")
    type_into(page, "Window", "16")
    score(page, AWKWARD)
    page.get_by_role("radio", name="Entropy").check()
    click_token(page, "say")
    assert page.url == two_models  # typed text stays out of the browser's history
    address = copy_link(page)

    other = visit(address)
    expect(other.locator(".single .selected")).to_have_text("say")
    expect(other.get_by_label("Text to score")).to_have_value(AWKWARD)
    expect(other.get_by_role("radio", name="Entropy")).to_be_checked()
    assert other.locator(".single .figures").inner_text() == (
        page.locator(".single .figures").inner_text()
    )
    expect(other.locator(".fold-head .changed:visible")).to_contain_text("16")
    expect(other.locator(".single .heatmap b")).to_have_count(0)


def test_no_default_counts_as_a_changed_setting(page):
    page.get_by_role("tab", name="Files").click()  # so that its settings are built too
    follow(page, link(tab="surprise", text="Owls hunt."))
    wait_for_scoring(page)
    press(page, "Advanced")
    expect(page.locator("#setting-words select")).to_have_value("auto")
    page.locator("#setting-words select").select_option("unicode")
    listed_by_each_fold = page.locator(".fold-head .changed")
    expect(listed_by_each_fold).to_have_text(["", "Word boundaries: unicode", ""])
    score(page, "Owls hunt mice.")
    fields = dict(parse_qsl(urlsplit(copy_link(page)).fragment))
    assert set(fields) == {"tab", "model", "words", "text"}


def test_a_comparison_opens_with_both_readings(page, visit):
    page.get_by_role("tab", name="Compare").click()
    press(page, "Two system prompts")
    page.locator(".compare [data-token]", has_text="calm").click()
    page.get_by_role("radio", name="KL divergence").check()
    other = visit(copy_link(page))
    expect(other.locator(".compare .selected")).to_have_text("calm")
    assert other.locator(".totals").inner_text() == page.locator(".totals").inner_text()


def test_a_chat_opens_ready_to_send_and_gives_the_same_reply(page, visit, smol, monkeypatch):
    press(page, "Poet")
    set_slider(page, "Length", 6)
    set_slider(page, "Top-k", 9)
    type_into(page, "Seed", "3")
    send(page, AWKWARD)
    reply, address = page.locator(".markdown").inner_text(), copy_link(page)
    passes = Passes(smol, monkeypatch)
    other = visit(address)
    expect(other.get_by_label("Message", exact=True)).to_have_value(AWKWARD)
    assert len(passes) == 0
    press(other, "Send")
    expect(other.locator(".facts")).to_contain_text("6 tokens")
    assert other.locator(".markdown").inner_text() == reply


def test_released_links_keep_opening(visit, two_models, gpt2):
    page = visit(two_models + RELEASED_LINKS["surprise"])
    bits = gpt2.score("Owls hunt mice.", "At night:", window=8).summary.bits
    expect(page.locator(".single .summary")).to_contain_text(f"Total bits{bits:.1f}")
    expect(page.locator(".single .selected")).to_have_text("mice.")

    follow(page, RELEASED_LINKS["added"])
    expect(page.locator(".single .next").get_by_label("Temperature")).to_have_value("0.5")
    expect(page.locator(".single [data-token]").last).to_have_text("hunt")

    follow(page, RELEASED_LINKS["compare"])
    expect(page.locator(".compare .selected")).to_have_text("was")
    expect(page.locator(".totals")).to_contain_text("Mean KL")

    follow(page, RELEASED_LINKS["chat"])
    expect(page.get_by_label("Message", exact=True)).to_have_value("Name a river.")
    expect(page.get_by_label("System prompt")).to_have_value("Be brief.")
    expect(page.get_by_label("First words of the reply")).to_have_value("The")
    expect(page.get_by_label("number input for Temperature")).to_have_value("0.2")
    expect(page.locator(".model-choice")).to_have_value(SMOL)
    expect(page.locator(".link-notice")).to_be_hidden()


def test_what_a_link_replaces_can_be_undone_and_a_reload_keeps_later_work(page):
    score(page, "My own text")
    follow(page, link(tab="surprise", text="From a link"))
    expect(page.locator(".single .heatmap")).to_contain_text("From a link")
    press(page, "Undo: bring back your text")
    expect(page.locator(".single .heatmap")).to_contain_text("My own text")
    page.reload()
    expect(page.get_by_label("Text to score")).to_have_value("My own text")

    page.get_by_role("tab", name="Chat").click()
    page.get_by_label("Message", exact=True).fill("My draft")
    follow(page, link(tab="chat", text="Their question"))
    press(page, "Undo: bring back your draft and settings")
    expect(page.get_by_label("Message", exact=True)).to_have_value("My draft")


def test_a_bad_link_gets_a_sentence_and_changes_nothing(page):
    score(page, "My own text")
    notice = page.locator(".link-notice")
    for fragment, sentence in [
        ("#tab=surprise&text=Caf%C3", "damaged, or was cut short"),
        (link(tab="surprise", text="a" * 40_000), "more than 32,000 characters"),
        (link(tab="<img src=x>", text="Hi"), "its tab must be one of"),
        (link(tab="surprise", text="Hi", temperature=99), "“99” is no value for temperature"),
        (link(tab="surprise", text="Hi", colouring="<b>"), "“<b>” is no value for colouring"),
        (link(tab="surprise", text="Hi", reply=json.dumps({"ids": 3})), "its reply is damaged"),
    ]:
        follow(page, fragment)
        expect(notice).to_contain_text(sentence)
        expect(page.get_by_label("Text to score")).to_have_value("My own text")
    press(page, "Dismiss")
    expect(notice).to_be_hidden()

    follow(page, link(tab="surprise", text="Hi", model="<i>theirs</i>"))
    expect(notice).to_contain_text("does not offer the link's model, <i>theirs</i>")
    expect(page.locator(".single .notice")).to_contain_text("Press Score")
    press(page, "Score")
    expect(page.locator(".single .heatmap")).to_contain_text("Hi")

    page.get_by_label("Text to score").fill("Да " * 4000)
    press(page, "Copy link")
    expect(page.locator(".single .link-outcome")).to_contain_text("it would be too long")


def test_a_link_works_in_another_sites_frame(visit, two_models, small_address):
    visit(small_address)  # the shared tab would keep what a frame of another origin stores
    page = visit(f"{small_address}health")
    address = two_models + link(tab="surprise", text="Owls hunt.", token=1)
    page.set_content(f'<iframe src="{address}" width="1200" height="700"></iframe>')
    frame = page.frame_locator("iframe")
    expect(frame.locator(".single .selected")).to_have_attribute("data-token", "1")
    assert copy_link(frame).startswith(f"{two_models}#tab=surprise&")


def test_a_link_outlasts_signing_in(visit, serve, model):
    address = serve(model, credentials=Credentials(key="secret"))
    page = visit(address + link(tab="surprise", text="Owls hunt."))
    for password in ("wrong", "secret"):
        page.get_by_label("Password").fill(password)
        press(page, "Login")
    expect(page.locator(".single[data-state=done] .heatmap")).to_have_text("Owls hunt.")
