import pytest
from playwright.sync_api import expect

from tests.browser.actions import press, send, set_slider, wait_for_reply
from tests.helpers import Passes, text_of, user, wait_until_idle


def last_prompt(model, passes):
    piece = passes.pieces[-1][0]
    return model.tokenizer.pretrained.decode(piece.ids[: piece.stop])


def test_chat_retry_edit_and_clear(page, smol, monkeypatch):
    passes = Passes(smol, monkeypatch)
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 12)
    send(page, "What is the capital of France?")
    expect(page.locator(".reply")).to_contain_text("Paris")
    expect(page.locator(".reply")).to_contain_text("tokens per second")

    press(page, "Pidgin")
    send(page, "And of Italy?")
    expect(page.locator(".reply")).to_have_count(2)
    assert all(part in last_prompt(smol, passes) for part in ("Nigerian Pidgin", "Paris", "Italy"))

    before = len(passes)
    press(page, "Retry")
    wait_for_reply(page)
    assert len(passes) > before
    assert last_prompt(smol, passes).count("And of Italy?") == 1

    press(page, "Helpful")
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_label("Edit your text").fill("What is the capital of Japan?")
    press(page, "Save")
    expect(page.locator(".reply")).to_have_count(1)
    expect(page.locator(".reply")).to_contain_text("Tokyo")

    press(page, "Clear")
    expect(page.locator(".reply")).to_have_count(0)


def test_a_typed_system_prompt_steers_the_reply(page, smol):
    prompt = "You are a pirate. Begin each reply with Arr."
    page.get_by_label("System prompt").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(prompt)
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 10)
    send(page, "Hello")
    steered, plain = (
        text_of(smol.chat([*system, *user("Hello")], temperature=0, max_new_tokens=10))
        for system in ([{"role": "system", "content": prompt}], [])
    )
    assert steered != plain
    expect(page.locator(".markdown")).to_have_text(steered)


def test_the_page_gives_the_seeded_reply_of_python(page, smol):
    press(page, "None")
    set_slider(page, "Length", 10)
    set_slider(page, "Temperature", 2)
    press(page, "More sampling")
    page.get_by_label("Seed").fill("7")
    send(page, "Hello")
    expected = smol.chat(user("Hello"), seed=7, temperature=2, max_new_tokens=10)
    expect(page.locator(".markdown")).to_have_text(text_of(expected))


@pytest.mark.parametrize("way", ["Stop", "Clear", "leaving", "reloading"])
def test_the_computation_itself_ends(page, smol, monkeypatch, way):
    passes = Passes(smol, monkeypatch)
    passes.make_it_say(smol.tokenizer.encode(" on and"))
    passes.hold_at(8)
    send(page, "Go on for ever.", wait=False)
    expect(page.locator(".markdown")).to_contain_text("on")
    passes.wait_until_held()
    {"leaving": page.close, "reloading": page.reload}.get(way, lambda: press(page, way))()
    passes.release_once_stopped()
    wait_until_idle(smol)
    assert len(passes) == 8
    if way == "reloading":
        expect(page.locator(".bubble")).to_have_text("Go on for ever.")
        expect(page.locator(".reply")).to_contain_text("cut off")
    if way == "Stop":
        expect(page.locator(".reply")).to_contain_text("stopped")
        expect(page.locator(".markdown")).to_contain_text("on")
        set_slider(page, "Length", 3)
        send(page, "Again")
        expect(page.locator(".reply").last).to_contain_text("3 tokens")


def test_text_stays_text(page, smol, monkeypatch):
    said = (
        "Type <think> <your city> ${x} {{x}} <img src=http://127.0.0.2/a> ![b](http://127.0.0.2/b)"
    )
    Passes(smol, monkeypatch).make_it_say([*smol.tokenizer.encode(said + " **bold**"), 2])
    typed = "<b>${x}</b> {{x}} `y` *z*"
    send(page, typed)
    expect(page.locator(".bubble")).to_have_text(typed)
    expect(page.locator(".markdown")).to_contain_text(said.partition(" !")[0])
    expect(page.locator(".markdown strong")).to_have_text("bold")
    expect(page.locator(".transcript img")).to_have_count(0)


def test_a_failure_or_a_refusal_keeps_what_was_typed(page):
    set_slider(page, "Length", 2)
    press(page, "More sampling")
    page.get_by_label("Seed").fill("lucky")
    send(page, "Hello")
    expect(page.locator(".chat .notice")).to_contain_text("Seed must be a whole number")
    expect(page.get_by_label("Message")).to_have_value("Hello")
    page.get_by_label("Seed").fill("")
    press(page, "Send")
    expect(page.locator(".reply")).to_contain_text("2 tokens")
    expect(page.locator(".chat .notice")).to_be_empty()

    page.route("**/queue/join*", lambda route: route.fulfill(status=503, json={}))
    send(page, "Hello")
    expect(page.locator(".chat .notice")).to_contain_text("did not answer")
    expect(page.locator(".bubble")).to_have_text(["Hello", "Hello"])


def test_the_page_says_when_turns_leave_the_prompt(visit, small_address):
    page = visit(small_address)
    set_slider(page, "Length", 2)
    send(page, "x" * 350)
    expect(page.locator(".chat .notice")).to_be_empty()
    send(page, "y" * 350)
    expect(page.locator(".chat .notice")).to_contain_text("without the oldest 2 messages")
    expect(page.locator(".bubble")).to_have_count(2)


def test_a_model_that_cannot_load_is_explained(visit, serve):
    page = visit(serve(name="./nowhere"))
    expect(page.locator(".model-state")).to_contain_text("There is no folder")
    send(page, "Hello")
    expect(page.locator(".chat .notice")).to_contain_text("There is no folder")
