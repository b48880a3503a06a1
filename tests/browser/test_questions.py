"""The lens, the visitor's own words, and likelier wording."""

import csv

import pytest
from playwright.sync_api import expect

from components.examples import CONTEXTS, TEXTS
from tests.browser.actions import (
    click_token,
    export,
    look_inside,
    open_surprise_tab,
    plotted,
    press,
    score,
    send,
    set_slider,
    wait_for_scoring,
)
from tests.helpers import Passes, wait_until_idle

TYPO, LETTER = TEXTS["A typo"][0], CONTEXTS["A typo"]


@pytest.fixture
def typo(page):
    open_surprise_tab(page)
    press(page, "A typo")
    wait_for_scoring(page)
    return page


def test_the_lens_shows_every_layer_and_shares_the_selection(typo, smol):
    page, layers = typo, smol.lens(TYPO, LETTER).layers
    index = [token.text for token in layers[0].tokens].index(" hearing")
    click_token(page, "hearing")
    press(page, "By layer")
    lens = page.locator(".single .lens")
    expect(lens.locator("tbody tr")).to_have_count(len(layers))
    ranks = plotted(lens.locator(".chart"))[0]["y"]
    assert ranks == pytest.approx([layer.tokens[index].rank for layer in layers], rel=0.01)

    column = lens.locator("thead th").all_text_contents().index("·forward")
    lens.locator("tbody tr").nth(4).locator("td").nth(column - 1).click()
    expect(page.locator(".single .heatmap .selected")).to_have_text("forward")
    top = layers[-5].tokens[index - 2].alternatives[0].text.strip()
    expect(lens.locator(".guesses").first).to_contain_text(f"Layer {len(layers) - 4} expected")
    expect(lens.locator(".guesses li").first).to_contain_text(top)
    page.keyboard.press("ArrowRight")
    expect(lens.locator(".pinned")).to_have_text("·to")

    click_token(page, "Thank")  # it lies outside the grid, which moves
    expect(lens.locator(".pinned")).to_have_text("Thank")
    press(page, "By layer")
    expect(lens).to_be_hidden()


def test_a_reply_has_the_same_questions(page):
    set_slider(page, "Length", 4)
    look_inside(page)
    send(page, "Name a river.")
    page.locator(".reply [data-token]").nth(1).click()
    press(page, "Your words")
    press(page, "How likely?")
    chance = page.locator(".chat .inspector .actual .chance").text_content()
    expect(page.locator(".own-words .chance")).to_have_text([chance])
    press(page, "By layer")
    expect(page.locator(".chat + .lens thead th")).to_have_count(5)
    press(page, "Close")
    expect(page.locator(".chat + .lens")).to_be_hidden()


def test_own_words_get_their_shares_and_a_missing_space(typo, smol):
    page, words = typo, ["from", "back from", "back", "a<b>${x}"]
    click_token(page, "form")
    press(page, "Your words")
    box = page.get_by_label("Words or phrases")
    box.fill("\n".join(words))
    press(page, "How likely?")
    choices = smol.score_choices(LETTER + TYPO.partition(" form")[0], [f" {w}" for w in words])
    panel = page.locator(".own-words")
    expect(panel.locator(".token").last).to_have_text("·a<b>${x}")
    shares = [float(each[:-1]) for each in panel.locator(".sampled").all_text_contents()]
    assert shares == pytest.approx([100 * choice.share for choice in choices], abs=0.1)
    expect(panel).to_contain_text(f"a chance of {choices[0].coverage:.1%}")
    expect(panel).to_contain_text("The share of 'back' leaves out 'back from'")

    page.locator(".single [data-token]").first.hover()
    page.mouse.move(0, 0)
    box.fill("a\n a")
    press(page, "How likely?")
    expect(panel.locator(".failed")).to_contain_text("are the same here")
    press(page, "Your words")
    expect(panel).to_be_hidden()


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        (
            "Hi 🦔! I look forward to hearing form you.",
            "Hi 🦔! I look forward to hearing from you.",
        ),
        ("He was born in Paris and and grew up there.", "He was born in Paris and grew up there."),
    ],
)
def test_a_suggestion_is_saved_applied_and_undone(page, text, mended, tmp_path):
    score(page, text)
    press(page, "Likelier wording")
    expect(page.locator(".wording")).to_contain_text("does not make them right")
    best, *_ = csv.DictReader(export(page, "Save as CSV", tmp_path).read_text().splitlines())
    assert text[: int(best["start"])] + best["replacement"] + text[int(best["end"]) :] == mended
    page.locator(".edit").first.click()
    expect(page.locator(".single .heatmap")).to_have_text(mended)
    expect(page.locator(".wording")).to_contain_text("No small edit")
    press(page, "Undo")
    expect(page.get_by_label("Text to score")).to_have_value(text)
    expect(page.locator(".edit").first).to_contain_text("bits")


def test_the_search_for_wording_can_be_stopped(typo, smol, monkeypatch):
    passes = Passes(smol, monkeypatch)
    passes.hold_at(1)
    press(typo, "Likelier wording")
    passes.wait_until_held()
    press(typo, "Stop looking")
    passes.release_once_stopped()
    expect(typo.locator(".wording .status")).to_have_text("Stopped.")
    wait_until_idle(smol)
    assert len(passes) == 1


def test_a_clicked_tokens_guesses_go_on_and_nothing_moves(typo, smol, monkeypatch):
    page, passes = typo, Passes(smol, monkeypatch)
    page.locator(".single [data-token]").nth(3).hover()
    page.locator(".single .heatmap").press("ArrowRight")
    passes.hold_at(1)
    page.locator(".single [data-token]", has_text="hearing").click()
    passes.wait_until_held()
    places = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
    parts = page.locator(".single .inspector :is(.token, .bar, .chance, button, input)")
    before = parts.evaluate_all(places)
    passes.release()
    expect(page.locator(".single .lead").first).not_to_have_text("…")
    assert parts.evaluate_all(places) == before
    index = [token.text for token in smol.score(TYPO, LETTER).tokens].index(" hearing")
    roads = [
        each.continuation.replace("\n", "↵") for each in smol.leads(TYPO, index, LETTER).guesses
    ]
    assert page.locator(".single .lead").all_text_contents() == roads
    page.locator(".single [data-token]").nth(3).hover()
    assert not "".join(page.locator(".single .lead").all_text_contents())  # it was never clicked
