import errno
import os
import threading

import pandas
import pytest
from playwright.sync_api import expect

import token_surprise
from components.examples import FILES
from components.files import tab
from inference.serving.result_store import ResultStore, StoredResults
from tests.browser.actions import (
    choose_files,
    column,
    export,
    plotted,
    press,
    score,
    score_files,
    wait_for_charts,
)
from tests.helpers import Passes, wait_until
from tests.tables import delimited, workbook

RISKY = "<img src=x onerror=alert(1)> </script> ${x} {{x}}"
TABLE = [["id", "Sentence"], ["007", "Owls hunt at night."], ["2", ""], [RISKY, RISKY]]


def shown(page):
    return page.locator(".one-side:not([hidden]) .heatmap")


@pytest.fixture
def files_may_open(monkeypatch):
    """The server opens no file until this event is set."""
    event, open_inputs = threading.Event(), tab.open_inputs

    def open_later(*arguments, **keywords):
        event.wait(60)
        return open_inputs(*arguments, **keywords)

    monkeypatch.setattr(tab, "open_inputs", open_later)
    yield event
    event.set()


def press_score_while_reading(page, files):
    choose_files(page, files)
    expect(page.locator(".files .notice")).to_have_text("Reading the files…")
    press(page, "Score")


def test_score_may_be_pressed_while_the_files_are_read(page, files_may_open):
    press_score_while_reading(page, {"a.csv": b"text\nOwls hunt.\n"})
    files_may_open.set()
    expect(page.locator(".files .notice")).to_contain_text("Scored 1 row")


def test_an_early_score_does_not_outlast_a_question(page, files_may_open):
    cloze = b"sentence,word\nShe poured the,tea\nThe owl caught a,mouse\n"
    press_score_while_reading(page, {"cloze.csv": cloze})
    files_may_open.set()
    page.locator(".files .answer").first.click()
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")


def test_an_early_score_does_not_pass_to_other_files(page, files_may_open):
    press_score_while_reading(page, {"a.csv": b"text\nOwls hunt.\n"})
    choose_files(page, {"b.csv": b"text\nRain fell.\nIt stopped.\n"})
    expect(page.locator(".chosen-file")).to_contain_text("b.csv")
    files_may_open.set()
    expect(page.locator(".files .notice")).to_contain_text("2 rows found. Ready to score")


def test_a_table_is_scored_sorted_opened_and_exported(page, smol, visit, tmp_path, monkeypatch):
    score_files(page, {"a.xlsx": workbook(Data=TABLE)})
    bits = smol.score("Owls hunt at night.").summary.bits
    assert column(page, "Bits")[:2] == [f"{bits:.3f}", "–"]
    assert column(page, "id") == ["007", "2", RISKY]
    expect(page.locator(".files .notice")).to_contain_text("1 could not be scored")
    assert plotted(page.locator(".distribution .chart"))[0]["x"]
    for _ in range(2):
        press(page, "Bits")
    assert column(page, "Row") == ["4", "2", "3"]
    page.locator(".table tbody tr").first.click()
    expect(shown(page)).to_have_text(RISKY)

    frame = pandas.read_csv(export(page, "CSV by text", tmp_path), dtype={"id": str})
    assert (frame.id[0], frame.bits[0]) == ("007", pytest.approx(bits))
    assert "<svg" in export(page, "SVG", tmp_path).read_text()

    alone = visit(export(page, "HTML", tmp_path).as_uri(), offline=True)
    alone.locator(".table tbody tr").last.click()
    expect(shown(alone)).to_have_text(RISKY)
    alone.locator("[data-token]").first.hover()
    expect(alone.locator(".inspector")).to_contain_text(
        f"rank {smol.score(RISKY).tokens[0].rank:,} "
    )

    stored, passes = export(page, "JSON", tmp_path), Passes(smol, monkeypatch)
    choose_files(page, {stored.name: stored.read_bytes()})
    expect(page.locator(".files .notice")).to_contain_text("Opened 3 results")
    assert column(page, "Bits")[0] == f"{bits:.3f}"
    expect(shown(page)).to_have_text("Owls hunt at night.")
    assert len(passes) == 0


def test_the_examples_and_a_pair_side_by_side(page, smol):
    page.get_by_role("tab", name="Files").click()
    for name, count in zip(FILES, (8, 10, 6), strict=True):
        press(page, name)
        expect(page.locator(".files .notice")).to_contain_text(f"Scored {count} rows")
        if name == "Reading times":
            ran = smol.score("While the man hunted the deer ran into the woods.").words[6]
            assert column(page, "Word surprisal")[3] == f"{ran.surprisal:.3f}"
    expect(shown(page)).to_have_text(["The keys are on the table.", "The keys is on the table."])
    expect(page.locator(".accuracies tbody th")).to_have_text(
        ["All pairs", "adjacent", "distracted"]
    )


def test_an_ambiguous_file_is_settled_by_the_fields_too(page):
    rows = [[f"Owls hunt {n}.", "Rain fell."] for n in range(30)]
    choose_files(page, {"a.csv": delimited(rows).encode()})
    expect(page.locator(".files .notice")).to_contain_text("could be data as well as a header")
    press(page, "Reading and scoring")
    page.locator("#files-header_row input").fill("0")
    page.keyboard.press("Tab")
    expect(page.locator(".files .notice")).to_contain_text("no one column is plainly the text")
    page.get_by_label("Text column", exact=True).select_option("column_1")
    expect(page.locator(".files .notice")).to_contain_text("30 rows found")
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text("Scored 30 rows")
    press(page, "Next")
    assert column(page, "Row") == ["26", "27", "28", "29", "30"]


def test_two_files_with_one_name_are_refused_and_not_mixed_up(page):
    tables = [b"item,word\n1,Owls\n1,hunt.\n", b"item,word\n1,Rain\n1,fell.\n"]
    page.get_by_role("tab", name="Files").click()
    page.get_by_label("Files to score").set_input_files(
        [{"name": "items.csv", "mimeType": "text/csv", "buffer": table} for table in tables]
    )
    expect(page.locator(".files .notice")).to_contain_text("2 files have the name items.csv")


def test_the_heatmap_switches_to_words(page, smol, tmp_path):
    text = "The  lighthousekeeper 🦔\n\nslept."
    score(page, text)
    wait_for_charts(page)
    stored = export(page, "JSON", tmp_path)
    assert token_surprise.read_results(stored)[0].text == text
    page.context.set_offline(True)
    page.get_by_role("radio", name="Words").check()
    assert page.locator(".single [data-token]").all_text_contents() == text.split()
    assert page.locator(".single .heatmap").inner_text() == text
    page.locator(".single [data-token]").nth(1).hover()
    word = smol.score(text).words[1]
    expect(page.locator(".single [aria-label=Inspector] dd").first).to_have_text(
        f"{word.surprisal:.3f} bits"
    )
    expect(page.locator(".single [aria-label=Inspector]")).to_contain_text(
        f"{word.surprisal_uncorrected:.3f}"
    )


def test_a_visitors_results_go_a_while_after_they_leave(visit, serve, model, monkeypatch):
    page = visit(address := serve(model))
    folder = serve.at(address).service.result_store.folder.name
    for _ in range(2):
        score_files(page, {"a.txt": b"Owls", "b.txt": b"Rain"})
        expect(shown(page)).to_have_text("Owls")
        wait_until(lambda: len(os.listdir(folder)) == 1)
    for module in ("inference.serving.result_store", "components.page"):
        monkeypatch.setattr(f"{module}.IDLE_SECONDS", 0)
    page.close()
    wait_until(lambda: not os.listdir(folder))


def test_results_of_a_visitor_who_vanished_are_cleared(model):
    kept, scores = ResultStore(), model.score("Owls")

    def leave_results(visitor):
        with kept.new_results(visitor, "files") as results:
            results.add(scores)
        return results

    old, recent = leave_results("ann"), leave_results("bob")
    old.last_used = recent.last_used = 0
    kept.find(recent.key)  # as an open page does now and then
    latest = leave_results("cat")
    assert set(os.listdir(kept.folder.name)) == {recent.key, latest.key}
    assert kept.find(recent.key).at(0) == scores


def test_a_full_disk_is_explained(visit, small_address, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    page = visit(small_address)
    with monkeypatch.context() as patch:
        patch.setattr(StoredResults, "_open", full)
        score(page, "Owls", "failed")
    expect(page.locator(".single .notice")).to_contain_text("server's disk is full")
    score(page, "Owls")
    wait_for_charts(page)
