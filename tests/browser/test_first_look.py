"""What the page teaches before a visitor has learnt its controls."""

import json
import threading

import pytest
from playwright.sync_api import expect

from components import stored_example
from components.examples import TEXTS
from tests.browser.actions import (
    look_inside,
    open_surprise_tab,
    press,
    score,
    send,
    wait_for_charts,
)
from tests.helpers import Passes

TYPO = TEXTS["A typo"][0]


def test_the_stored_example_is_what_its_model_gives(gpt2):
    stored, fresh = stored_example.read(), stored_example.scored_by(gpt2)
    assert stored["model"] == gpt2.name
    old, new = (json.loads(each["tokens"]) for each in (stored, fresh))
    assert old["text"] == new["text"]
    assert old["surprisal"] == pytest.approx(new["surprisal"], abs=0.002)


def test_the_first_screen_is_coloured_while_the_model_loads(visit, serve, model, monkeypatch):
    may_load = threading.Event()
    monkeypatch.setattr("inference.serving.pool.load_model", lambda *_: may_load.wait(60) and model)
    page = visit(serve(name=model.name))
    expect(page.locator(".model-state")).to_contain_text("Loading")
    page.locator(".model-state summary").click()
    expect(page.locator(".state-details")).to_contain_text(model.name)
    page.locator(".masthead h1").click()
    for part in (".heatmap", ".legend"):
        expect(page.locator(f".stored {part}")).to_be_in_viewport(ratio=1)
    expect(page.locator(".stored")).to_contain_text(stored_example.MODEL)
    expect(page.locator(".verdict")).to_contain_text("It expected “from”")
    page.locator(".stored [data-token]", has_text="forward").click()
    expect(page.locator(".verdict")).to_contain_text("and was right")
    for label in ("Temperature", "Length", "Top-p"):
        expect(page.get_by_label(f"number input for {label}")).to_be_in_viewport()
    open_surprise_tab(page)
    expect(page.locator(".single .heatmap")).to_have_text(TYPO)
    expect(page.locator(".single .notice")).to_contain_text(stored_example.MODEL)
    may_load.set()


def test_only_the_typo_is_red_and_its_context_leaves_with_it(page):
    open_surprise_tab(page)
    press(page, "A typo")
    wait_for_charts(page)
    red = ", ".join(f'[data-shade="{shade}"]' for shade in range(4, 9))
    expect(page.locator(".single .heatmap").locator(red)).to_have_text(["form"])
    expect(page.locator(".single .as-reply")).to_contain_text("Read after “Dear Sir")
    score(page, "Owls hunt.")
    expect(page.locator(".single .as-reply")).to_be_hidden()
    expect(page.locator(".single .method")).not_to_contain_text("context")


def test_thinking_folds_away_with_its_colours(page, smol, monkeypatch):
    said = "<think>\nOwls <b>hunt</b>.\n</think>\n\nThey **do**."
    Passes(smol, monkeypatch).make_it_say([*smol.tokenizer.encode(said), 2])
    send(page, "Do owls hunt?")
    assert page.locator(".markdown").inner_text() == "They do."
    thinking = page.locator(".thinking .heatmap")
    expect(thinking).to_be_hidden()
    page.locator(".thinking summary").click()
    expect(thinking).to_have_text("<think> Owls <b>hunt</b>. </think>")
    expect(thinking.locator("[data-shade]").first).to_be_visible()
    look_inside(page)
    expect(page.locator(".reply > .heatmap")).to_have_text("They **do**.")
    page.locator(".thinking summary").click()
    thinking.locator("[data-token]", has_text="ls").click()
    expect(page.locator(".chat .inspector h2")).to_contain_text("ls")


def test_a_second_visit_fetches_no_script_but_another_version_is_never_kept(page):
    expect(page.locator(".state-line")).to_have_text("Ready")
    page.reload()
    expect(page.locator(".state-line")).to_have_text("Ready")
    scripts = page.evaluate(
        """performance.getEntriesByType("resource")
            .filter(({ name }) => name.includes("/gradio_api/scripts/"))
            .map(({ transferSize }) => transferSize)"""
    )
    assert len(scripts) > 20
    assert not any(scripts)
    older = page.request.get(f"{page.url}gradio_api/scripts/older/frame/dom.js")
    assert older.headers["cache-control"] == "no-store"
