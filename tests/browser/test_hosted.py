"""A hosted model's answer on the page."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose_files, click_token, export, press
from tests.unit.test_hosted import STEPS, TEXT, chat, entry


def test_a_dropped_answer_gets_its_heatmap_and_compares_with_a_local_model(page, smol, tmp_path):
    choose_files(page, {"reply.json": json.dumps(chat(STEPS)).encode()})
    expect(page.locator(".files .heatmap").first).to_have_text(TEXT)
    expect(page.locator(".files .hosted")).to_contain_text("Why and By layer need the model")
    expect(page.locator(".files .method").first).to_contain_text("far · the numbers are the host's")
    click_token(page, "Owls", ".files")
    expect(page.locator(".files .guesses li")).to_have_text(["Owls50.0%", "Cats25.0%"])
    expect(page.locator(".files .guesses .actual")).to_have_count(1)
    expect(page.locator(".files div.legend").first).to_contain_text("doubtful")
    expect(page.locator(".files [data-token]").first).to_have_attribute("data-shade", "3")
    assert "probability in percent" in export(page, "SVG", tmp_path).read_text()
    press(page, "Compare with a local model")
    expect(page.locator(".compare .notice")).to_contain_text("does not hold its prompt")
    page.reload()
    page.get_by_role("tab", name="Compare").click()
    expect(page.get_by_label("Model A").locator(":checked")).to_have_text("far (hosted)")
    expect(page.locator(".compare .old-note")).to_be_hidden()
    press(page, "Compare")
    expect(page.locator(".compare .notice")).to_contain_text("does not hold its prompt")
    expect(page.locator(".compare .heatmap:visible").first).to_have_text(TEXT)
    compared = json.loads(export(page, "JSON", tmp_path).read_text())
    bits = [compared["bits_a"], compared["bits_b"]]
    assert bits == pytest.approx([10, smol.score(TEXT).summary.bits], abs=1e-3)
    assert not page.locator("img[src=x]").count()


def test_a_pasted_answer_opens_too(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("tab", name="Files").click()
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    answer = json.dumps(chat([STEPS[0], entry(b" doze", 0)], STEPS))
    page.evaluate("text => navigator.clipboard.writeText(text)", answer)
    page.keyboard.press("Control+V")
    expect(page.locator(".files .notice")).to_contain_text("Opened 2 results")
    click_token(page, "doze", ".files")
    expect(page.locator(".files .inspector")).to_contain_text("host gave no number")
