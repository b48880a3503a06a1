"""What a visitor typed or waited for survives clicks, reloads and a lost connection."""

import json

import pandas
import pytest
from playwright.sync_api import expect

from components.examples import OPENERS, SYSTEM_PROMPTS, TEXTS
from tests.browser.actions import (
    choose_files,
    click_token,
    column,
    export,
    look_inside,
    offline,
    open_doubts,
    open_more,
    open_surprise_tab,
    press,
    reply_text,
    score,
    score_files,
    send,
    set_slider,
    type_into,
    wait_for_reply,
)
from tests.helpers import Passes
from tests.tables import suite
from token_surprise.server.credentials import Credentials

ROWS = b"text\n" + b"".join(b"Owl %d hunts.\n" % n for n in range(400))
PAIRS = b"good,bad\nOwls hunt.,Owls hunts.\n"
REWRITE_SAVED_CHATS = """(change) => new Promise((done) => {
  indexedDB.open("token-surprise").onsuccess = ({ target }) => {
    const transaction = target.result.transaction("conversations", "readwrite");
    const store = transaction.objectStore("conversations");
    store.getAll().onsuccess = ({ target }) => {
      for (const chat of target.result)
        store.put({ ...chat, turns: [{ ...chat.turns[0], ...change }] });
    };
    transaction.oncomplete = done;
  };
})"""


@pytest.fixture
def small(visit, small_address):
    page = visit(small_address)
    set_slider(page, "Length", 3)
    expect(page.locator(".model-state")).to_contain_text("Ready")
    return page


def test_a_system_prompt_outlasts_clear_a_preset_and_another_chat(small):
    page, box = small, small.get_by_label("System prompt")
    send(page, "First")
    press(page, "Clear")
    box.fill("My own prompt")
    send(page, "Second")
    press(page, "Clear")
    expect(box).to_have_value("My own prompt")
    press(page, "Poet")
    press(page, "Teacher")
    page.keyboard.press("Control+z")
    expect(box).to_have_value("My own prompt")
    box.fill("A newer one")
    page.get_by_label("Conversations").select_option(label="First")
    expect(box).to_have_value(SYSTEM_PROMPTS["Helpful"])
    page.reload()
    expect(page.locator(".bubble")).to_have_text("First")
    press(page, "Undo: bring back your system prompt")
    expect(box).to_have_value("A newer one")
    expect(page.locator(".undo:visible")).to_have_count(0)


def test_a_typed_text_outlasts_an_example_and_an_opened_reply(small):
    page, box = small, small.get_by_label("Text to score")
    page.get_by_label("Message").fill("A draft")
    press(page, OPENERS[0])
    wait_for_reply(page)
    expect(page.get_by_label("Message")).to_have_value("A draft")
    score(page, "My own text")
    press(page, "Code")
    expect(box).to_have_value(TEXTS["Code"][0])
    press(page, "Undo: bring back your text")
    expect(page.locator(".single .heatmap")).to_have_text("My own text")
    page.get_by_role("tab", name="Chat").click()
    look_inside(page)
    open_more(page)
    press(page, "Open in Token surprise")
    expect(box).not_to_have_value("My own text")
    press(page, "Undo: bring back your text")
    expect(box).to_have_value("My own text")
    expect(page.locator(".single .as-reply")).to_be_hidden()

    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Context B").fill("My own context")
    press(page, "With a document")
    press(page, "Undo: bring back your comparison")
    expect(page.get_by_label("Context B")).to_have_value("My own context")

    choose_files(page, {"a.csv": ROWS})
    press(page, "Reading and scoring")
    type_into(page, "Encoding", "cp1251")
    press(page, "Sentences")
    press(page, "Undo: bring back your reading settings")
    expect(page.locator("#files-encoding input")).to_have_value("cp1251")


def test_a_word_of_ones_own_does_not_run_into_its_neighbours(page):
    for text, token, wanted in [
        ("Hello, Beatrice.", "Beat", "Hello, Mary."),
        ("Hello, you", ",", "Hello Mary you"),
        ("He said “hello", "“", "He said Mary hello"),
    ]:
        score(page, text)
        click_token(page, token)
        page.get_by_label("Your own continuation").fill("Mary")
        page.keyboard.press("Enter")
        expect(page.locator(".single[data-state=done] .heatmap")).to_have_text(wanted)


def test_after_a_reload_the_heatmap_is_ones_own_or_none(small, tmp_path):
    page, heatmap = small, small.locator(".single .heatmap")
    open_surprise_tab(page)
    page.get_by_label("as I type").uncheck()
    page.get_by_label("Text to score").fill("Never scored")
    page.reload()
    expect(page.locator(".single .notice")).to_be_visible()  # the tab is the same too
    expect(page.locator(".single .notice")).to_contain_text("Press Score")
    expect(heatmap).to_be_hidden()
    score(page, "My own text")
    page.reload()
    expect(heatmap).to_have_text("My own text")
    assert json.loads(export(page, "JSON", tmp_path).read_text())["text"] == "My own text"


def test_results_outlive_a_lost_connection_and_a_cut_run_starts_again(small, tmp_path):
    page = small
    page.get_by_role("tab", name="Compare").click()
    press(page, "With a document")
    expect(page.locator(".compare")).to_have_attribute("data-state", "done")
    score_files(page, {"a.csv": ROWS})
    bits = column(page, "Bits")
    score(page, "Owls hunt.")
    with offline(page):
        score(page, "Rain fell.", "cut")
        expect(page.locator(".single .notice")).to_contain_text("connection to the server was lost")
    expect(page.locator(".single.old .heatmap")).to_have_text("Owls hunt.")
    press(page, "Run again")
    expect(page.locator(".single .heatmap")).to_have_text("Rain fell.")
    page.reload()  # the other tabs have not been opened since the first one
    expect(page.locator(".single .heatmap")).to_have_text("Rain fell.")
    page.get_by_role("tab", name="Compare").click()
    expect(page.locator(".compare .heatmap")).to_contain_text("The museum")
    page.get_by_role("tab", name="Files").click()
    expect(page.locator(".files .notice")).to_contain_text("Scored 400 rows")
    assert column(page, "Bits") == bits
    assert len(pandas.read_csv(export(page, "CSV by text", tmp_path))) == 400


def test_a_files_run_that_is_cut_keeps_its_rows(small, model, monkeypatch, tmp_path):
    monkeypatch.setattr("components.files.listing.SECONDS_PER_VIEW", 0)
    page, passes = small, Passes(model, monkeypatch)
    choose_files(page, {"a.csv": ROWS})
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    passes.hold_at(8)
    press(page, "Score")
    passes.wait_until_held()
    expect(page.locator(".files .table")).to_be_visible()
    with offline(page):
        page.evaluate("window.stop()")  # going offline leaves open connections alone
    passes.release()
    expect(page.locator(".files .notice")).to_contain_text("The run was cut off after")
    assert 0 < len(pandas.read_csv(export(page, "CSV by text", tmp_path))) < 400
    monkeypatch.undo()
    press(page, "Run again")
    expect(page.locator(".files .notice")).to_contain_text("Scored 400 rows")


def test_a_chat_says_that_the_connection_was_lost(small, model, monkeypatch):
    page, notice = small, small.locator(".chat .notice")
    set_slider(page, "Length", 20)
    with offline(page):
        send(page, "Hello", wait=False)
        expect(notice).to_contain_text("not answered. The connection to the server was lost")
    expect(page.locator(".bubble")).to_have_text("Hello")
    passes = Passes(model, monkeypatch)
    passes.make_it_say(model.tokenizer.encode("owls hunt"))
    passes.hold_at(6)
    press(page, "Run again")
    expect(page.locator(".facts")).to_contain_text("token")
    with offline(page):
        page.evaluate("window.stop()")
    passes.release_once_stopped()
    expect(notice).to_contain_text("This reply was cut off. The connection was lost")
    expect(page.locator(".facts")).to_contain_text("cut off")
    press(page, "Run again")
    expect(page.locator(".facts")).to_contain_text("20 tokens")


def test_an_expired_sign_in_says_so_and_keeps_the_work(visit, serve, model):
    page = visit(serve(model, credentials=Credentials(key="secret")))

    def sign_in():
        page.get_by_label("Password").fill("secret")
        press(page, "Login")

    sign_in()
    score(page, "Owls hunt.")
    page.context.clear_cookies()
    press(page, "JSON")
    expect(page.locator(".single .exports")).to_contain_text("Your sign-in has expired")
    score(page, "Rain fell.", "cut")
    press(page, "Sign in")
    sign_in()
    press(page, "Run again")
    expect(page.locator(".single .heatmap")).to_have_text("Rain fell.")


def test_a_setting_out_of_range_is_not_saved(small, tmp_path):
    page = small
    send(page, "Hello")
    set_slider(page, "Top-p", 7)
    page.keyboard.press("Enter")
    press(page, "More sampling")
    type_into(page, "Seed", "many")
    later = page.context.new_page()
    later.goto(page.url)
    expect(later.locator(".bubble")).to_have_text("Hello")
    assert float(later.get_by_label("number input for Top-p").input_value()) <= 1
    send(later, "Describe the sea at length.")
    expect(later.locator(".facts").last).to_contain_text("3 tokens")


def test_first_words_are_shown_and_edited_and_keep_no_last_space(page):
    set_slider(page, "Length", 2)
    look_inside(page)
    page.get_by_label("First words of the reply").fill("The river ")
    send(page, "Name a river.")
    expect(page.locator(".facts")).to_contain_text("begun with your “The river”")
    expect(page.locator(".reply .given")).to_have_text(["The", "river"])
    assert page.locator(".reply [data-token]").nth(2).text_content().strip()
    press(page, "Edit")
    page.get_by_label("Edit the first words").fill("A stream")
    press(page, "Save")
    expect(page.locator(".facts")).to_contain_text("4 tokens")
    assert reply_text(page).startswith("A stream")


def test_thinking_in_a_chat_that_was_saved_without_a_fold_is_shown_once(page, smol, monkeypatch):
    said = "<think>Hmm.</think>They do."
    Passes(smol, monkeypatch).make_it_say([*smol.tokenizer.encode(said), 2])
    send(page, "Do owls hunt?")
    open_doubts(page)  # with that, it is saved a last time
    old = {"html": "<p>&lt;think&gt;Hmm.&lt;/think&gt;They do.</p>"}
    page.evaluate(REWRITE_SAVED_CHATS, old)
    later = page.context.new_page()
    later.goto(page.url)
    expect(later.locator(".markdown")).to_have_text("They do.", use_inner_text=True)


def test_of_two_files_the_good_one_is_not_blamed(small):
    page, notice = small, small.locator(".files .notice")
    tested = json.dumps(suite({"a": ["Owls", "hunt"], "b": ["Owls", "hunts"]})).encode()
    choose_files(page, {"a.csv": ROWS, "b.json": tested})
    expect(notice).to_contain_text("a.csv holds texts and b.json holds suites")
    choose_files(page, {"a.csv": PAIRS, "b.xlsx": b"damaged"})
    expect(notice).to_contain_text("1 row found")
    expect(page.locator(".reading-report .failed")).to_contain_text("b.xlsx")
