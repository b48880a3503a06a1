import json
import re

import pytest
from playwright.sync_api import expect

import token_surprise
from components.examples import COMPARISONS
from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests.browser.actions import export, press

COPY_TEXT = COMPARISONS["A changed copy"]["text"]


def open_compare(visit, address):
    page = visit(address)
    page.get_by_role("tab", name="Compare").click()
    return page


def compare(page):
    press(page, "Compare")
    expect(page.locator(".compare")).to_have_attribute("data-state", "done")


@pytest.fixture(scope="module")
def related(tiny_folder):
    options = LoadOptions(model=tiny_folder(), device="cpu")
    copy = LoadOptions(model=tiny_folder(), device="cpu", quantize="4bit")
    return {options.model: options, f"{options.model},quantize=4bit": copy}


def test_the_examples_make_their_point(visit, two_models, smol, gpt2):
    page = open_compare(visit, two_models)
    expect(page.get_by_label("Model B")).to_have_value(gpt2.name)
    expect(page.get_by_label("Text to compare")).to_have_value(COMPARISONS["Two models"]["text"])
    for name, winner in {
        "Two system prompts": "B",
        "With a document": "B",
        "Two models": "A",
    }.items():
        press(page, name)
        expect(page.locator(".compare .heatmap")).to_have_text(COMPARISONS[name]["text"])
        expect(page.locator(".totals")).to_contain_text(f"{winner} expects this text more")
    for side, model in zip("AB", (smol, gpt2), strict=True):
        bits = model.score(COMPARISONS["Two models"]["text"]).summary.bits
        expect(page.locator(".totals")).to_contain_text(f"Reading {side}{bits:.1f} bits")
        expect(page.locator(".totals")).to_contain_text(f"{side}: {model.name}")
    expect(page.get_by_role("radio", name="KL divergence")).to_be_disabled()
    expect(page.locator(".compare div.legend")).to_contain_text("these have different ones")
    page.get_by_label("Text to compare").fill("")
    press(page, "Compare")
    expect(page.locator(".compare .notice")).to_contain_text("The text is empty")


def test_a_quantized_copy_is_shown_by_its_kl(visit, serve, related, tmp_path):
    pool = ModelPool(related)
    page = open_compare(visit, serve(pool=pool))
    expect(page.get_by_label("Text to compare")).to_have_value(COPY_TEXT)
    press(page, "A changed copy")
    expect(page.locator(".compare .notice")).to_contain_text("moved most")
    with pool.use_together(list(related)) as models:
        result = token_surprise.divergence(*models, COPY_TEXT)
    expect(page.locator(".totals")).to_contain_text(f"Mean KL{result.summary.mean_kl:.2f}"[:-1])
    expect(page.locator(".totals .method").last).to_contain_text("4bit")

    passage = result.passages[1]
    page.locator(".passage").nth(1).click()
    own = [token for token in result.tokens if passage.start <= token.start < passage.end]
    # The tokens of one character have one start, and are drawn as one span.
    worst = max(reversed(own), key=lambda token: max(t.kl for t in own if t.start == token.start))
    expect(page.locator(".compare .selected")).to_have_text(worst.text)
    expect(page.locator(".both-guesses h3")).to_have_text(["A expected", "B expected"])

    page.get_by_role("radio", name="Change in surprisal").check()
    expect(page.locator(".totals")).to_contain_text("B minus A")
    page.get_by_role("radio", name="KL divergence").check()
    labels = page.locator(".compare .exports button").all_text_contents()
    files = {path.suffix: path for path in (export(page, label, tmp_path) for label in labels)}
    assert set(files) == {".json", ".csv", ".html", ".svg"}
    summary = json.loads(files[".json"].read_text())["summary"]
    assert summary == pytest.approx(result.summary.to_dict(), abs=0.001)

    exported = visit(files[".html"].as_uri())
    expect(exported.locator(".heatmap")).to_have_text(COPY_TEXT)
    exported.locator(".passage").nth(1).click()
    expect(exported.locator(".selected")).to_have_text(worst.text)
    exported.get_by_role("radio", name="Change in surprisal").check()
    expect(exported.locator(".totals")).to_contain_text("B minus A")


def test_models_that_do_not_fit_together_are_compared_without_kl(visit, serve, related):
    page = open_compare(visit, serve(pool=ModelPool(related, 6e8)))
    compare(page)
    expect(page.locator(".compare div.legend")).to_contain_text(re.compile(r"room for 600 MB"))
    expect(page.locator(".totals")).to_contain_text("B minus A")
