"""Whatever changes a number is in view, and belongs to one choice of files or one comparison."""

import csv
import json
import time

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose_files, column, export, press, score_files, type_into
from tests.helpers import Passes
from tests.unit.test_hosted import STEPS, TEXT, chat, entry

SENTENCES = b"text\nOwls hunt mice.\nRain fell.\nThe moon rose over the woods.\n"


@pytest.fixture
def page(visit, two_models):
    return visit(two_models)


def choose_two_runs(page, data, context):
    choose_files(page, {"a.csv": data})
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    page.get_by_role("radio", name="Two runs").check()
    page.get_by_label("Second context").fill(context)


def test_another_file_is_read_without_the_last_ones_context_and_model(page, smol, gpt2):
    choose_two_runs(page, SENTENCES, "At night:")
    press(page, "Reading and scoring")
    type_into(page, "Shared context", "Once upon a time")
    press(page, "Reading and scoring")
    expect(page.locator(".fold-head .changed:visible")).to_contain_text("Once upon a time")
    page.get_by_role("group", name="Other models").get_by_label(gpt2.name).check()
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("Scored 3 rows")

    score_files(page, {"b.csv": b"text\nCats sleep.\n"})
    bits = smol.score("Cats sleep.").summary.bits
    assert [float(each) for each in column(page, "Bits")] == pytest.approx([bits], abs=1e-3)


def test_two_runs_sort_by_the_size_of_a_change(page):
    choose_two_runs(page, SENTENCES, "Rain fell. Rain fell. Rain fell.")
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("Scored 3 rows")
    press(page, "Size of change")
    sizes = [float(each) for each in column(page, "Size of change")]
    assert sizes in (sorted(sizes), sorted(sizes, reverse=True))
    assert min(sizes) > 0


def test_two_runs_that_are_stopped_early_keep_their_rows(visit, small_address, model, monkeypatch):
    monkeypatch.setattr("components.files.listing.SECONDS_PER_VIEW", 0)
    page, passes = visit(small_address), Passes(model, monkeypatch)
    rows = b"".join(b"Owl %d hunts.\n" % n for n in range(6000))
    choose_two_runs(page, b"text\n" + rows, "At night:")
    passes.change = lambda _, logits: time.sleep(0.05) or logits  # so that it is far from its end
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("of 6,000 rows", timeout=90_000)
    press(page, "Stop")
    expect(page.locator(".files .notice")).to_contain_text("Stopped after")
    assert column(page, "Change, bits")


def test_a_hosted_answer_is_compared_again_after_another_file(page):
    choose_files(page, {"reply.json": json.dumps(chat(STEPS)).encode()})
    press(page, "Compare with a local model")
    expect(page.locator(".compare")).to_have_attribute("data-state", "done")
    score_files(page, {"a.csv": SENTENCES})
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Context B").fill("Tell me of owls.")
    press(page, "Compare")
    expect(page.locator(".compare .outcome .totals")).to_contain_text("Tell me of owls.")
    expect(page.locator(".compare .heatmap")).to_have_text(TEXT)


def test_a_hosts_unknown_number_stays_unknown_in_a_comparison(page, tmp_path):
    page.get_by_role("tab", name="Files").click()
    answer = json.dumps(chat([STEPS[0], entry(b" doze", 0)]))
    page.get_by_label("Paste a hosted answer").fill(answer)
    press(page, "Compare with a local model")
    unknown = page.locator(".compare [data-token]").last
    expect(unknown).to_have_attribute("data-shade", "none")
    unknown.click()
    expect(page.locator(".compare .inspector")).to_contain_text("has no number for it")
    expect(page.locator(".compare .inspector")).not_to_contain_text("100%")
    expect(page.locator(".compare .outcome .totals")).to_contain_text(
        "lacks the number for some token"
    )
    (row,) = csv.DictReader(export(page, "CSV by text", tmp_path).open(encoding="utf-8-sig"))
    assert (row["bits_a"], row["change"]) == ("", "")


def test_compare_has_a_joiner_and_keeps_its_colouring(page, smol):
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Model B").select_option(smol.name)
    page.get_by_label("Text to compare").fill("Owls hunt.")
    page.get_by_label("Context B").fill("At night")
    page.locator(".compare").get_by_label("Joiner").fill(": ")
    press(page, "Compare")
    bits = smol.score("Owls hunt.", "At night", joiner=": ").summary.bits
    expect(page.locator(".compare .outcome .totals")).to_contain_text(f"Reading B{bits:.1f} bits")
    press(page, "Two system prompts")
    expect(page.locator(".compare .heatmap")).to_contain_text("matey")
    page.get_by_role("radio", name="KL divergence").check()
    page.reload()
    expect(page.locator(".compare .outcome .totals")).to_contain_text("Mean KL")


def test_an_export_is_named_after_a_file_that_was_scored(page, tmp_path):
    choose_files(page, {"a.xlsx": b"damaged", "good.csv": SENTENCES})
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("Scored 3 rows")
    assert export(page, "JSON", tmp_path).name.startswith("good-")
