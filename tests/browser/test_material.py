"""Suites, conversations, a table given back, unspaced scripts and masked models, on the page."""

import json

import pandas
import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    choose_files,
    column,
    export,
    open_surprise_tab,
    press,
    score,
    score_files,
    send,
)
from tests.helpers import user
from tests.tables import json_lines, parquet, suite

RISKY = "<img src=x onerror=alert(1)>"


def test_a_suite_is_judged_plotted_and_exported(visit, page, tmp_path):
    right = {"a": ["The keys", "are"], "b": ["The keys", "is"]}
    wrong = {"a": right["b"], "b": right["a"]}
    content = suite(right, wrong, {"a": ["Rain", "fell"]}, name=RISKY)
    choose_files(page, {"a.json": json.dumps(content).encode()})
    expect(page.locator(".files")).to_contain_text("Item 3 cannot be judged")
    press(page, "Score")
    expect(page.locator(".suites h2")).to_contain_text(f"{RISKY}: 1 of 2 items pass")
    expect(page.locator(".suites li")).to_contain_text("holds in 50.0%")
    assert json.loads(export(page, "Verdicts as JSON", tmp_path).read_text())["accuracy"] == 0.5
    regions = pandas.read_csv(export(page, "Regions as CSV", tmp_path))
    assert regions.text[:4].tolist() == ["The keys", "are", "The keys", "is"]
    alone = visit(export(page, "HTML", tmp_path).as_uri(), offline=True)
    expect(alone.locator(".suites .gtitle-subtitle")).to_contain_text(RISKY)
    assert export(page, "Plots as SVG", tmp_path).read_text().count("<circle") == 4

    score_files(page, {"a.txt": b"Owls hunt."})
    expect(page.locator(".suites")).to_be_hidden()


def test_the_published_suite_and_files_for_tuning_need_no_setting(visit, serve, gpt2, data):
    page = visit(serve(gpt2))
    score_files(page, {"a.json": data("syntaxgym-number-prep.json").read_bytes()})
    expect(page.locator(".suites h2")).to_contain_text("15 of 19 items pass")
    bread = "She spread the bread with"
    alpaca = [{"instruction": bread, "input": "", "output": "butter."}] * 2
    score_files(page, {"b.json": json.dumps(alpaca).encode()})
    assert [*map(float, column(page, "Bits"))] == pytest.approx([10.73] * 2, abs=0.005)
    liked = [{"prompt": bread, "chosen": "butter.", "rejected": "socks."}] * 2
    score_files(page, {"c.jsonl": json_lines(*liked).encode()})
    assert float(column(page, "Good, bits")[0]) == pytest.approx(10.73, abs=0.005)


def test_only_the_replies_of_a_conversation_count(page, smol):
    chat = [*user("Name a river."), {"role": "assistant", "content": "The Nile."}]
    rows = [{"prompt": "Name a river.", "messages": each} for each in (chat, chat[:1])]
    score_files(page, {"a.parquet": parquet(rows)})
    assert column(page, "Bits") == [f"{smol.score(chat).summary.bits:.3f}", "–"]
    expect(page.locator(".one-side:not([hidden]) .heatmap")).to_contain_text("The Nile.")


def test_a_table_comes_back_under_the_chosen_settings(page, smol, tmp_path):
    text = "<|im_start|>我喜欢中文"
    choose_files(page, {"a.jsonl": json_lines({"id": "007", "Sentence": text}).encode()})
    press(page, "Reading and scoring")
    page.locator("#files-words select").select_option("unicode")
    page.locator("#files-masking select").select_option("original")
    page.locator("#files-special_tokens select").select_option("yes")
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("Scored 1 row")
    table = pandas.read_csv(export(page, "Your table", tmp_path), dtype={"id": str})
    assert [*table.columns][:3] == ["id", "Sentence", "bits"]
    words = smol.score(text, words="unicode", special_tokens=True).words
    assert table.loc[0, ["id", "Sentence", "surprisal"]].tolist() == [
        "007",
        text,
        pytest.approx(sum(word.surprisal for word in words), abs=1e-3),
    ]


def test_special_tokens_and_unspaced_words_in_a_text(page, tmp_path):
    score(page, "<|im_start|>我喜欢中文")
    expect(page.locator(".single")).to_contain_text("<|im_start|> is read as plain text")
    press(page, "Advanced")
    page.locator("#setting-special_tokens select").select_option("yes")
    page.locator("#setting-words select").select_option("unicode")
    score(page, "<|im_start|>我喜欢中文")
    stored = json.loads(export(page, "JSON", tmp_path).read_text())
    assert stored["tokens"][0]["text"] == "<|im_start|>"
    assert [word["text"] for word in stored["words"][-2:]] == ["喜欢", "中文"]


def test_a_masked_model_scores_and_says_why_it_cannot_chat(visit, serve, bert):
    page = visit(serve(bert))
    send(page, "Hello", wait=False)
    expect(page.locator(".chat")).to_contain_text("masked")
    open_surprise_tab(page)
    press(page, "Advanced")
    page.locator("#setting-masking select").select_option("original")
    score(page, "The traveler lost the souvenir.")
    expect(page.locator(".summary")).to_contain_text("Pseudo-perplexity")
    expect(page.locator(".summary")).to_contain_text("Total bits26.0")  # minicons' 18.0147 nats
    page.locator(".single [data-token]").first.click()
    expect(page.locator(".single [aria-label=Inspector]")).to_contain_text("masked")
