import json
import re

from hypothesis import HealthCheck, given, settings
from playwright.sync_api import expect

from components.page import Page
from inference.serving.pool import ModelPool
from tests.browser.actions import look_inside, press, reply_text, send, set_slider, wait_for_reply
from tests.damage import damaged
from tests.helpers import ROOT, free_port, wait_until

FORMAT_1 = ROOT / "tests/browser/conversation-format-1.json"
STORED_STATES = """async () => {
  const { chatStore } = await import("/gradio_api/scripts/any/chat/chat_store.js");
  const [{ id }] = await chatStore.list();
  return (await chatStore.open(id)).turns.map(({ state }) => state);
}"""


def talk(page):
    """Two turns, the second with two versions."""
    set_slider(page, "Length", 4)
    press(page, "Poet")
    send(page, "Hello")
    send(page, "<b>Why?</b>")
    press(page, "Retry")
    wait_for_reply(page)
    return page.locator(".markdown").all_text_contents()


def assert_restored(page, replies):
    expect(page.locator(".bubble")).to_have_text(["Hello", "<b>Why?</b>"])
    assert page.locator(".markdown").all_text_contents() == replies
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    expect(page.get_by_label("number input for Length")).to_have_value("4")
    assert "poet" in page.get_by_label("System prompt").input_value()


def open_file(page, content):
    file = {"name": "chat.json", "mimeType": "application/json", "buffer": content.encode()}
    page.locator(".chat .file").set_input_files(file)


def test_a_conversation_survives_a_reload_and_a_restart_and_stays_private(visit, smol):
    def start():
        server = Page(ModelPool.holding(smol))
        return server, server.launch(server_port=port, prevent_thread_lock=True, quiet=True)[1]

    port = free_port()
    server, address = start()
    page = visit(address)
    replies = talk(page)
    expect(page.locator(".saved option")).to_have_count(2)
    wait_until(lambda: page.evaluate(STORED_STATES) == ["done"] * 3)
    page.reload()
    assert_restored(page, replies)
    expect(visit(address).locator(".saved option")).to_have_text(["New conversation"])

    later = page.context.new_page()
    page.close()
    server.close(verbose=False)
    server, address = start()
    later.goto(address)
    assert_restored(later, replies)
    set_slider(later, "Temperature", 0)  # a sampled reply may end before the limit
    send(later, "Describe the sea at length.")
    expect(later.locator(".reply").last).to_contain_text("4 tokens")  # the restored setting is used
    server.close(verbose=False)


def test_download_and_open_elsewhere(page, visit, smol_address):
    replies = talk(page)
    with page.expect_download() as download:
        press(page, "Download")
    saved = json.loads(download.value.path().read_text())
    assert (saved["format"], len(saved["turns"])) == (1, 3)
    saved["turns"][0]["html"] = "<img src=x>"  # a file's own markup is never drawn
    other = visit(smol_address)
    expect(other.locator(".saved option")).to_have_count(1)
    open_file(other, json.dumps(saved))
    assert_restored(other, replies)
    expect(other.locator(".transcript img")).to_have_count(0)


def test_format_1_opens_whole(page):
    expect(page.locator(".saved option")).to_have_count(1)
    look_inside(page)
    open_file(page, "\ufeff" + FORMAT_1.read_text())
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    stored = json.loads(FORMAT_1.read_text())
    assert reply_text(page) == "".join(row[1] for row in stored["turns"][-1]["tokens"])
    with page.expect_download() as download:
        press(page, "Download")
    again = json.loads(download.value.path().read_text())
    assert (again["turns"], again["settings"]) == (stored["turns"], stored["settings"])


def test_a_damaged_file_changes_nothing(page):
    replies, whole = talk(page), FORMAT_1.read_text()
    stored = json.loads(whole)
    looping = [{**turn, "parent": 2} for turn in stored["turns"]]
    for content, cause in [
        (whole[:200], "cut short"),
        ("[1]", "not a conversation"),
        (json.dumps({**stored, "format": 2}), "newer version"),
        (json.dumps({**stored, "turns": looping}), "turn 1 is damaged"),
        (json.dumps({**stored, "shown": 9}), "it is damaged"),
    ]:
        open_file(page, content)
        expect(page.locator(".chat .notice")).to_contain_text(cause)
    assert_restored(page, replies)
    expect(page.locator(".saved option")).to_have_count(2)


def test_whatever_file_is_opened_is_shown_or_refused(page):
    """`visit` fails the test if any script throws."""
    expect(page.locator(".saved option")).to_have_count(1)
    look_inside(page)
    ends = set()

    @given(damaged(json.loads(FORMAT_1.read_text())))
    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    def check(conversation):
        page.evaluate("document.querySelector('.chat .notice').textContent = 'before'")
        open_file(page, json.dumps(conversation))
        notice = page.locator(".chat .notice")
        page.wait_for_function("document.querySelector('.chat .notice').textContent != 'before'")
        assert re.fullmatch(
            r"|This server does not offer .*|The conversation has outgrown .*"
            r"|chat.json cannot be opened: (its?|a newer) .*",
            notice.text_content(),
            re.DOTALL,
        )
        ends.add(is_refused := "cannot be opened" in notice.text_content())
        if not is_refused:
            page.evaluate(
                "document.querySelectorAll('.reply [data-token]').forEach((t) => t.click())"
            )

    check()
    assert ends == {True, False}


def test_a_full_store_is_explained_and_leaves_the_rest(page):
    replies = talk(page)
    press(page, "Clear")
    expect(page.locator(".saved option")).to_have_count(2)
    page.evaluate(
        "() => { IDBObjectStore.prototype.put = () => {"
        " throw new DOMException('', 'QuotaExceededError'); }; }"
    )
    send(page, "Another")
    expect(page.locator(".chat .notice")).to_contain_text("storage is full")
    expect(page.locator(".bubble")).to_have_text(["Another"])
    page.get_by_label("Conversations").select_option(label="Hello")
    assert_restored(page, replies)


def test_delete_asks_first(page):
    set_slider(page, "Length", 2)
    send(page, "Hello")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Delete")
    send(page, "Still there?")
    expect(page.locator(".bubble")).to_have_text(["Hello", "Still there?"])
    expect(page.locator(".saved option")).to_have_count(2)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.locator(".saved option")).to_have_count(1)


def test_two_tabs_do_not_overwrite_each_other(page, smol_address):
    set_slider(page, "Length", 2)
    send(page, "Hello")
    expect(page.locator(".saved option")).to_have_count(2)
    other = page.context.new_page()
    other.goto(smol_address)
    expect(other.locator(".bubble")).to_have_text(["Hello"])
    send(other, "From the second tab")
    send(page, "From the first tab")
    expect(page.locator(".saved option")).to_have_count(3)
    page.get_by_label("Conversations").select_option(index=2)
    expect(page.locator(".bubble")).to_have_text(["Hello", "From the second tab"])
