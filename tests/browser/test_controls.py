"""Each control, used as a person would use it. `controls.py` lists any that no test has used."""

import json
import re

from playwright.sync_api import expect

from components.examples import OPENERS, SYSTEM_PROMPTS, TEXTS
from components.scales import SCALES
from tests.browser.actions import (
    choose_colouring,
    choose_unit,
    export,
    heatmap_text,
    look_inside,
    open_surprise_tab,
    press,
    reply_text,
    score,
    send,
    set_slider,
    type_into,
    wait_for_charts,
    wait_for_leads,
    wait_for_reply,
)
from tests.browser.controls import Controls
from tests.browser.visitors import Visitors
from tests.helpers import Passes, text_of, user, wait_until

TYPO = TEXTS["A typo"][0]


def test_the_check_lists_a_control_that_was_not_used(profile, smol_address):
    controls = Controls()
    with profile.browser.new_context() as context:
        controls.watch(context)
        page = context.new_page()
        page.goto(smol_address)
        press(page, "Poet")
        page.get_by_label("Message", exact=True).fill("Hi")
        wait_until(lambda: page.wait_for_timeout(50) or len(controls.untouched) > 10)
    assert any("System prompt" in name for name in controls.untouched)  # a script filled it
    assert not any(name.endswith(("Poet", "Message")) for name in controls.untouched)


def test_the_check_lists_a_request_to_another_host(profile, controls, small_address):
    elsewhere = f"{small_address}health".replace("127.0.0.1", "localhost")
    with Visitors(profile, controls) as visitors:
        page = visitors.visit(f"{small_address}health")
        page.evaluate("(url) => { new Image().src = url; }", elsewhere)
        wait_until(lambda: page.wait_for_timeout(50) or visitors.faults)
    assert visitors.faults == [elsewhere]


def test_each_sampling_control_reaches_the_model(page, smol, monkeypatch):
    asked, submit = [], smol.backend.submit
    monkeypatch.setattr(
        smol.backend, "submit", lambda *r: asked.append(r[0].sampling) or submit(*r)
    )
    sliders = {  # what is typed, and what one step of the handle makes of it
        "Temperature": ("temperature", 1.2, 1.25),
        "Length": ("max_new_tokens", 2, 3),
        "Top-p": ("top_p", 0.5, 0.51),
        "Top-k": ("top_k", 7, 8),
        "Min-p": ("min_p", 0.1, 0.11),
        "Repetition penalty": ("repetition_penalty", 1.3, 1.31),
        "Presence penalty": ("presence_penalty", 0.5, 0.55),
        "Frequency penalty": ("frequency_penalty", -0.5, -0.45),
    }
    for label, (_, typed, _) in sliders.items():
        set_slider(page, label, typed)
        page.get_by_label(f"range slider for {label}").press("ArrowRight")
    type_into(page, "Seed", "4")
    for opener in OPENERS:
        press(page, opener)
        wait_for_reply(page)
        expect(page.locator(".bubble")).to_have_text(opener)
        press(page, "Clear")
    assert len(asked) == len(OPENERS)
    assert [getattr(asked[0], name) for name, *_ in sliders.values()] == [
        stepped for *_, stepped in sliders.values()
    ]
    assert asked[0].seed == 4


def test_a_preset_can_be_edited_and_outlasts_a_reload(page):
    box = page.get_by_label("System prompt")
    for name, text in SYSTEM_PROMPTS.items():
        press(page, name)
        expect(box).to_have_value(text)
    type_into(page, "System prompt", "Answer in Welsh.")
    page.reload()
    expect(box).to_have_value("Answer in Welsh.")


def test_a_number_out_of_range_is_not_changed_in_silence(page):
    set_slider(page, "Length", 2)
    for label, typed, said in [
        ("Top-p", 1.5, "from 0 to 1, so 1 is used in place of 1.5"),
        ("Temperature", -1, "from 0 to 2, so 0 is used in place of -1"),
    ]:
        set_slider(page, label, typed)
        send(page, "Hello")
        expect(page.locator(".moved")).to_contain_text(said)
        set_slider(page, label, 0.5)
        expect(page.locator(".moved")).to_have_count(0)


def test_first_words_and_an_edit_are_not_lost(page):
    set_slider(page, "Length", 3)
    look_inside(page)
    page.get_by_label("First words of the reply").fill("The Volga")
    send(page, "Name a river.")
    press(page, "Retry")
    wait_for_reply(page)
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    assert reply_text(page).startswith("The Volga")

    press(page, "Edit")
    page.get_by_label("Edit your text").fill("Name a long river.")
    page.get_by_label("Look inside").uncheck()
    expect(page.get_by_label("Edit your text")).to_have_value("Name a long river.")
    press(page, "Save")
    expect(page.locator(".bubble")).to_have_text("Name a long river.")
    expect(page.locator(".markdown")).to_contain_text("The Volga")
    wait_for_reply(page)
    press(page, "Edit")
    press(page, "Cancel")
    expect(page.get_by_label("Edit your text")).to_have_count(0)


def test_a_clicked_token_stays_while_the_pointer_crosses_another_reply(page):
    set_slider(page, "Length", 3)
    look_inside(page)
    for message in ("Name a river.", "Count to three."):
        send(page, message)
    first, second = (page.locator(".reply").nth(n).locator("[data-token]").first for n in (0, 1))
    first.click()
    shown = page.locator(".chat .inspector").text_content()
    second.hover()
    page.locator(".chat .inspector").hover()
    expect(page.locator(".chat .inspector")).to_have_text(shown)
    second.click()
    expect(page.locator(".chat .selected")).to_have_text([second.text_content()])
    expect(page.locator(".chat .inspector")).not_to_have_text(shown)


def test_open_asks_for_a_file(page, smol):
    press(page, "None")
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 3)
    send(page, "Hello")
    with page.expect_download() as download:
        press(page, "Download")
    press(page, "Clear")
    with page.expect_file_chooser() as chooser:
        press(page, "Open")
    chooser.value.set_files(download.value.path())
    reply = smol.chat(user("Hello"), temperature=0, max_new_tokens=3)
    expect(page.locator(".markdown")).to_have_text(text_of(reply))


def test_a_link_in_a_reply_opens_in_a_new_tab(page, smol, monkeypatch):
    said = f"[Health]({page.url}health)"
    Passes(smol, monkeypatch).make_it_say([*smol.tokenizer.encode(said), 2])
    send(page, "A link, please.")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Health").click()
    expect(opened.value.locator("body")).to_contain_text("ok")


def test_a_replacement_is_undone(page):
    score(page, TYPO)
    page.locator(".single [data-token]", has_text="form").click()
    page.locator(".single").get_by_label("Your own continuation").fill("about")
    page.keyboard.press("Enter")
    expect(page.locator(".single .heatmap")).to_have_text(TYPO.replace("form", "about"))
    page.keyboard.press("ControlOrMeta+z")
    expect(page.get_by_label("Text to score")).to_have_value(TYPO)
    expect(page.locator(".single .heatmap")).to_have_text(TYPO)


def test_a_word_has_what_its_colour_shows(page, smol):
    text = "The lighthousekeeper slept <b>"
    scores = smol.score(text)
    word = scores.words[1]
    worst = max(
        (t for t in scores.tokens if word.start < t.end <= word.end), key=lambda t: t.surprisal
    )
    score(page, text)
    wait_for_charts(page)
    expect(page.locator("#charts .along .point")).to_have_count(len(scores.tokens))
    page.get_by_role("radio", name="Words").check()
    expect(page.locator("#charts .along .point")).to_have_count(4)
    expect(page.locator("#charts .along")).to_contain_text("<b>")
    page.locator(".single [data-token]").nth(1).click()
    for figure in (f"rank {worst.rank:,}", f"{worst.mass_above:.1%}", f"{worst.entropy:.3f} bits"):
        expect(page.locator(".single [aria-label=Inspector]")).to_contain_text(figure)
    press(page, "Why this token?")
    expect(page.locator(".why .notice")).to_contain_text(f"it has {worst.surprisal:.1f} bits")
    press(page, "Close")
    choose_unit(page, "Tokens")
    for scale in reversed(SCALES):
        choose_colouring(page, scale.name)
    assert heatmap_text(page) == text


def test_why_tells_a_characters_tokens_from_their_sum(page):
    score(page, "It rained. Look at the 🦔")
    page.locator(".single [data-token]", has_text="🦔").click()
    press(page, "Why this token?")
    expect(page.locator(".why .notice")).to_contain_text("the most surprising of its 2 tokens")


def test_a_sentence_refines_again_after_a_stop(page, smol, monkeypatch):
    score(page, "Her name is Beatrice. It rained. Hello, Beatrice")
    page.locator(".single [data-token]", has_text="Beat").last.click()
    wait_for_leads(page)
    press(page, "Why this token?")
    expect(page.locator(".why")).to_have_attribute("data-state", "done")
    passes, sentence = Passes(smol, monkeypatch), page.locator(".cause[role=button]").first
    passes.hold_at(1)
    sentence.click()
    expect(page.locator(".why")).to_have_attribute("data-state", "reading")
    passes.wait_until_held()
    page.locator(".why .stop").click()
    passes.release_once_stopped()
    expect(page.locator(".why .notice")).to_have_text("Stopped.")
    expect(sentence).to_contain_text("Her name is Beatrice.")
    sentence.press("Space")
    expect(page.locator(".cause").first).to_have_text(re.compile(r"^Her[+−]?\d"))


def test_each_scoring_control_and_export_of_a_text(page, smol, tmp_path):
    open_surprise_tab(page)
    press(page, "Advanced")
    for label, value in {"Context": "She sat on the", "Window": "64", "Stride": "9"}.items():
        type_into(page, label, value)
    page.locator("#setting-alternatives [type=number]").fill("1")
    page.locator("#setting-alternatives [type=range]").press("ArrowRight")
    score(page, "mat")
    bits = smol.score(" mat", "She sat on the").summary.bits
    expect(page.locator(".summary")).to_contain_text(f"Total bits{bits:.1f}")
    expect(page.locator(".summary")).to_contain_text(
        "after the context “She sat on the” and a space"
    )
    stored = json.loads(export(page, "JSON", tmp_path).read_text())
    assert (stored["settings"]["window"], stored["settings"]["stride"]) == (64, 9)
    assert len(stored["tokens"][0]["alternatives"]) == 2
    for label in ("CSV by token", "CSV by word", "CSV by text", "HTML", "SVG"):
        assert "She sat on the" in export(page, label, tmp_path).read_text()
    page.locator("#setting-joiner :is(input, textarea)").fill(r"\n")
    press(page, "Score")
    bits = smol.score("\nmat", "She sat on the").summary.bits
    expect(page.locator(".summary")).to_contain_text(f"Total bits{bits:.1f}")
    expect(page.locator(".single .heatmap")).to_have_text("mat")
