"""The slot after a text: its bars, its sliders, and building a text from there."""

import json
import math
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.actions import export, heatmap_text, open_surprise_tab, press, score, token_texts
from tests.helpers import ids_of

OPENING = "My favourite animal is the"
NEUTRAL = {"temperature": 1, "top_p": 1, "top_k": 0}


def panel(page):
    return page.locator(".next")


def box(page):
    return page.get_by_label("Text to score")


def settle(page, text=None):
    """Wait until the bars, the box and the heatmap agree."""
    if text is not None:
        expect(box(page)).to_have_value(text)
    expect(page.locator(".next[data-state=ready] .next-bars:not(.empty)")).to_be_visible()
    expect(page.locator(".single .heatmap")).to_have_text(box(page).input_value())
    expect(page.locator(".single[data-state=done]:not(.old)")).to_be_visible()


def guesses(page):
    return page.locator("button.next-bar:visible .guess").all_text_contents()


def lengths(page, kind):
    bars = page.locator(f".next-bar:visible .{kind}-bar")
    return [
        width / 100
        for width in bars.evaluate_all("(all) => all.map((bar) => parseFloat(bar.style.width))")
    ]


def labels(found):
    return [guess.text.replace(" ", "·").replace("\n", "↵") for guess in found.guesses]


def slide(page, label, value):
    with page.expect_response(re.compile("/sampling")):
        panel(page).get_by_label(label, exact=True).fill(str(value))
    page.wait_for_timeout(100)


@pytest.fixture
def opened(page):
    open_surprise_tab(page)
    press(page, "What next?")
    settle(page, OPENING)
    return page


def test_the_slot_is_chosen_after_an_unfinished_text_and_not_after_a_sentence(opened, smol):
    found = smol.next_tokens(OPENING)
    assert guesses(opened) == labels(found)
    expected = [*(math.exp(guess.logprob) for guess in found.guesses), found.rest]
    assert lengths(opened, "sampled") == pytest.approx(expected, abs=1e-3)

    score(opened, "Owls hunt at night.")
    expect(opened.locator(".single .reading .inspector")).to_contain_text("The model expected")
    opened.get_by_role("button", name="What comes next?").click()
    settle(opened)
    assert guesses(opened) == labels(smol.next_tokens("Owls hunt at night."))


def test_the_sliders_give_the_samplers_numbers_without_the_model(opened, smol):
    own, before = lengths(opened, "own"), smol.backend.activity()
    panel(opened).locator("summary").click()
    moves = [("Temperature", 1.5), ("Top-p", 0.6), ("Repetition penalty", 1.5)]
    seen = []
    for label, value in [*moves, ("Top-k", 6), ("Min-p", 0.6)]:
        slide(opened, label, value)
        seen.append(lengths(opened, "sampled"))
    assert smol.backend.activity() == before and lengths(opened, "own") == own
    settings = dict(NEUTRAL)
    changes = {
        "temperature": 1.5,
        "top_p": 0.6,
        "repetition_penalty": 1.5,
        "top_k": 6,
        "min_p": 0.6,
    }
    for (name, value), shown in zip(changes.items(), seen, strict=True):
        settings[name] = value
        found = smol.next_tokens(OPENING, **settings)
        expected = [*(guess.after_sampling for guess in found.guesses), found.rest_after_sampling]
        assert shown == pytest.approx(expected, abs=1e-3)
    expect(opened.locator(".next-bar.cut-off")).to_have_count(expected.count(0))
    expect(panel(opened).locator("summary")).to_contain_text("Top-k 6")


def test_each_slider_moves_by_the_keyboard(opened):
    panel(opened).locator("summary").click()
    for label in ("Temperature", "Top-p", "Top-k", "Min-p", "Repetition penalty", "Length"):
        slider = panel(opened).get_by_label(label, exact=True)
        before = slider.input_value()
        slider.press("ArrowLeft" if label == "Top-p" else "ArrowRight")
        assert slider.input_value() != before


def test_after_a_reload_on_zero_gpu_the_guesses_wait_for_a_click(visit, serve, model, monkeypatch):
    monkeypatch.setattr("components.surprise.tab.is_zero_gpu", lambda: True)
    page = visit(serve(model))
    score(page, "Owls hunt")
    settle(page)
    page.reload()
    expect(page.get_by_role("button", name="Show the guesses")).to_be_visible()
    expect(page.locator(".next-bars:not(.empty)")).to_be_hidden()
    press(page, "Show the guesses")
    settle(page)


def test_a_sentence_is_built_by_clicking_and_each_step_is_undone(page, smol, tmp_path):
    score(page, "Her name is Anna Kar ")
    settle(page)
    texts, picked = ["Her name is Anna Kar "], []
    for place in (4, 7, 2):  # unlikely pieces of words, which the tokenizer would join otherwise
        picked.append(lengths(page, "own")[place])
        added = guesses(page)[place].replace("·", " ").replace("↵", "\n")
        page.locator("button.next-bar").nth(place).click()
        texts.append(texts[-1].removesuffix(" ") + added)
        settle(page, texts[-1])
    tokens = json.loads(export(page, "JSON", tmp_path).read_text())["tokens"]
    assert [math.exp(each["logprob"]) for each in tokens[-3:]] == pytest.approx(picked, rel=2e-3)

    page.reload()
    settle(page, texts[-1])
    assert token_texts(page) == [each["text"] for each in tokens]
    for earlier in texts[-2::-1]:
        press(page, "Undo")
        settle(page, earlier)
    expect(panel(page).get_by_role("button", name="Undo")).to_be_disabled()


def test_an_appended_token_keeps_its_id_where_typing_would_give_another(page, smol):
    text, encode = "We ate break", smol.tokenizer.encode
    found = smol.next_tokens(text).guesses
    place = next(n for n, g in enumerate(found) if encode(text + g.text) != [*encode(text), g.id])
    score(page, text)
    settle(page)
    before = token_texts(page)
    page.locator("button.next-bar").nth(place).click()
    settle(page, text + found[place].text)
    assert token_texts(page) == [*before, found[place].text]


def test_sampling_and_continuing_follow_the_sliders(opened, smol):
    prompt = [smol.tokenizer.start_id, *smol.tokenizer.encode(OPENING)]
    greedy = [token.text for token in smol.generate(prompt, temperature=0, max_new_tokens=7)]
    slide(opened, "Temperature", 0)
    press(opened, "Sample one")
    settle(opened, OPENING + greedy[0])
    panel(opened).locator("summary").click()
    panel(opened).get_by_label("Length").fill("6")
    press(opened, "Continue")
    settle(opened, OPENING + "".join(greedy))
    press(opened, "Undo")
    settle(opened, OPENING + greedy[0])

    slide(opened, "Temperature", 2)
    slide(opened, "Top-k", 30)  # so that no piece of a character is drawn
    drawn = set()
    for _ in range(40):
        if len(drawn) > 1:
            break
        press(opened, "Sample one")
        expect(box(opened)).not_to_have_value(OPENING + greedy[0])
        drawn.add(box(opened).input_value())
        press(opened, "Undo")
        settle(opened, OPENING + greedy[0])
    assert len(drawn) > 1


def test_a_continuation_is_coloured_as_it_comes_and_stop_keeps_it(opened):
    slide(opened, "Temperature", 0)
    panel(opened).locator("summary").click()
    panel(opened).get_by_label("Length").fill("400")
    press(opened, "Continue")
    expect(opened.locator(".next[data-state=writing]")).to_be_visible()
    expect(opened.locator(".single [data-token][data-shade]").nth(9)).to_be_visible()
    panel(opened).get_by_role("button", name="Stop").click()
    expect(box(opened)).not_to_have_value(OPENING)
    settle(opened)
    assert 9 < len(token_texts(opened)) < 400 and heatmap_text(opened).startswith(OPENING)


def test_a_sentence_is_built_by_keyboard_alone(page, smol):
    open_surprise_tab(page)
    box(page).focus()
    page.keyboard.type("Owls hunt.")
    expect(page.locator(".single[data-state=done] .heatmap")).to_have_text("Owls hunt.")

    def tab_to(target):
        for _ in range(40):
            if target.evaluate("(node) => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("the Tab key never gets there")

    tab_to(page.locator(".single .heatmap"))
    for key in ("End", "ArrowRight"):
        page.keyboard.press(key)
    settle(page)
    tab_to(page.locator("button.next-bar").first)
    prompt = [smol.tokenizer.start_id, *smol.tokenizer.encode("Owls hunt.")]
    texts = ["Owls hunt."]
    for token in smol.generate(prompt, temperature=0, max_new_tokens=3):
        page.keyboard.press("Enter")
        texts.append(texts[-1] + token.text)
        settle(page, texts[-1])
    page.keyboard.press("Control+z")
    settle(page, texts[-2])
    tab_to(panel(page).get_by_label("Temperature"))
    page.keyboard.press("Home")
    expect(page.locator(".next-bar.cut-off")).to_have_count(10)
    tab_to(panel(page).get_by_role("button", name="Sample one"))
    page.keyboard.press("Enter")
    settle(page, texts[-1])


def test_whole_words_and_their_picture(opened, smol, tmp_path):
    def picture():
        drawn = ElementTree.parse(export(opened, "Save as SVG", tmp_path))
        return [each.text for each in drawn.findall("{*}text")]

    slide(opened, "Top-p", 0.2)
    texts = picture()
    assert {"animal", "all others", *guesses(opened)} <= set(texts)
    assert "top_p 0.2" in " ".join(texts) and any("cut off" in each for each in texts)

    opened.get_by_role("radio", name="Words").check()
    words = [guess.text for guess in smol.next_words(OPENING).guesses]
    expect(opened.locator("button.next-bar .guess")).to_have_text(words)
    assert set(words) <= set(picture())
    opened.locator("button.next-bar").nth(1).click()
    settle(opened, f"{OPENING} {words[1]}")


def test_your_words_and_the_layers_at_the_slot(opened, smol):
    top = smol.next_tokens(OPENING).guesses[0]
    press(opened, "Your words")
    opened.get_by_label("Words or phrases").fill(f"{top.text.strip()}\nsea otter")
    press(opened, "How likely?")
    shown = opened.locator(".next-bar .chance").first.text_content()
    expect(opened.locator(".own-words .chance").first).to_have_text(shown)

    press(opened, "By layer")
    expect(opened.locator(".lens .pinned")).to_have_text(top.text.replace(" ", "·"))
    expect(opened.locator(".lens .actual .chance")).to_have_text(shown)


def test_a_bar_never_replaces_what_was_typed_since(opened):
    opened.get_by_label("as I type").uncheck()
    box(opened).fill("Something else")
    opened.locator("button.next-bar").first.click()
    expect(panel(opened)).to_contain_text("score it again first")
    expect(box(opened)).to_have_value("Something else")


def test_the_panel_stays_under_the_pointer_as_the_text_grows(visit, smol_address):
    page = visit(smol_address, viewport={"width": 390, "height": 664})
    score(page, "1\n2\n3\n4")
    settle(page)
    bar = page.locator("button.next-bar").first
    bar.scroll_into_view_if_needed()
    place = bar.bounding_box()
    for text in ("1\n2\n3\n4\n", "1\n2\n3\n4\n5", "1\n2\n3\n4\n5\n"):
        page.mouse.click(place["x"] + 20, place["y"] + 20)
        settle(page, text)
        assert bar.bounding_box()["y"] == pytest.approx(place["y"], abs=1.5)


def test_the_colouring_tokens_shows_where_each_ends_and_the_inspector_its_id(page, smol, tmp_path):
    score(page, "Unbelievably hedgehoggy.")
    page.get_by_role("radio", name="Words").check()
    page.get_by_role("radiogroup", name="Colour by").get_by_label("Tokens").check()
    tokens = smol.score("Unbelievably hedgehoggy.").tokens
    assert token_texts(page) == [token.text for token in tokens]
    spans = page.locator(".single [data-token]")
    shades = spans.evaluate_all("(all) => all.map((span) => span.dataset.shade)")
    assert len(set(shades[::2])) == len(set(shades[1::2])) == 1 and shades[0] != shades[1]
    spans.nth(1).hover()
    expect(page.locator(".single .reading .inspector")).to_contain_text(
        f"Token id{ids_of(tokens)[1]}"
    )
    assert "one token ends" in export(page, "SVG", tmp_path).read_text()


def test_a_masked_model_says_why_it_has_no_guesses(visit, serve, bert):
    page = visit(serve(bert))
    score(page, OPENING)
    expect(page.locator(".single .reading .inspector")).to_contain_text("The model expected")
    page.get_by_role("button", name="What comes next?").click()
    expect(panel(page)).to_contain_text("cannot predict what comes next")
    expect(panel(page).get_by_role("button", name="Continue")).to_be_hidden()


def test_guesses_that_the_server_has_lost_are_fetched_again(opened, serve, smol_address):
    kept = serve.at(smol_address).service.result_store
    for results in list(kept._all_runs()):
        results.remove()
    slide(opened, "Temperature", 0)
    press(opened, "Try again")
    expect(opened.locator(".next-bar.cut-off")).to_have_count(10)
