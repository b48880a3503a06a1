"""The Files tab says how it reads a table, and does what the command line can."""

import json

import pytest
from playwright.sync_api import expect

from components.scales import SCALES
from tests.browser.actions import (
    choose_colouring,
    choose_files,
    choose_unit,
    column,
    export,
    press,
    score_files,
    type_into,
)
from tests.helpers import ROOT, Passes
from tests.tables import workbook

WORDS = b"item,cond,pos,word\n1,a,1,Owls\n1,a,2,hunt\n1,a,3,.\n1,b,2,fell\n1,b,1,Rain\n1,b,3,.\n"
SENTENCES = b"id,text\n1,Owls hunt.\n2,Rain fell.\n"


@pytest.fixture
def page(visit, smol_address):
    page = visit(smol_address)
    page.get_by_role("tab", name="Files").click()
    press(page, "Reading and scoring")
    return page


def choose(page, label, name):
    page.get_by_label(label, exact=True).select_option(name)


def answer(page, words):
    page.locator(".answers button", has_text=words).first.click()


def score_again(page, count):
    press(page, "Score")
    expect(page.locator(".files .notice")).to_contain_text(f"Scored {count} row")
    expect(page.locator(".files .old-note")).to_be_hidden()


def test_words_are_joined_by_several_columns_as_the_preview_shows(page, smol):
    report, preview = page.locator(".reading-report"), page.locator(".preview li")
    with page.expect_file_chooser() as chooser:
        press(page, "Choose files")
    chooser.value.set_files({"name": "a.csv", "mimeType": "text/csv", "buffer": WORDS})
    expect(report).to_contain_text("6 rows: cells are split at commas; the header is row 1")
    expect(preview).to_have_text(["Owls hunt.", "Rain fell."])
    for label, name in {
        "Item column": "item",
        "Item column 2": "cond",
        "Position column": "pos",
    }.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(name)
    choose(page, "Position column", "")
    expect(preview).to_have_text(["Owls hunt.", "fell Rain."])
    choose(page, "Item column 2", "")
    expect(page.get_by_label("Item column 2")).to_have_value("")
    choose(page, "Item column", "")
    expect(preview).to_have_text(["Owls", "hunt", "."])
    choose(page, "Item column", "cond")
    choose(page, "Position column", "pos")
    choose(page, "Attach punctuation", "no")
    expect(preview).to_have_text(["Owls hunt .", "Rain fell ."])
    choose(page, "Attach punctuation", "")
    type_into(page, "Delimiter", ";")
    expect(page.locator(".files .notice")).to_contain_text("could be data as well as a header")
    type_into(page, "Delimiter", ",")
    expect(preview).to_have_text(["Owls hunt.", "Rain fell."])
    score_again(page, 6)
    full_stop = smol.score("Rain fell.").tokens[-1].surprisal
    assert float(column(page, "Bits")[5]) == pytest.approx(full_stop, abs=1e-3)
    assert column(page, "Read in")[5] == "Rain fell."
    type_into(page, "Joiner", "''")
    expect(preview).to_have_text(["Owlshunt.", "Rainfell."])
    expect(page.locator(".files .old-note")).to_be_visible()


def test_a_question_about_a_file_is_answered_with_a_click(page):
    notice, preview = page.locator(".files .notice"), page.locator(".preview li")
    choose_files(page, {"a.csv": b"item,zone,word\n1,1,Owls\n1,2,hunt\n1,4,mice\n"})
    expect(notice).to_contain_text("has a gap before 'zone' 4")
    answer(page, "Gaps: absent")
    expect(preview).to_have_text(["Owls hunt mice"])
    expect(page.locator(".answers")).to_be_hidden()
    choose(page, "Gaps", "trimmed")
    score_again(page, 2)
    assert "missing" in column(page, "Remarks")[2]

    for words, texts in [("Item column: s", ["a b", "c d"]), ("Each row alone: yes", [*"abc"])]:
        choose_files(page, {f"{len(texts)}.csv": b"s,word\nx,a\nx,b\ny,c\ny,d\n"})
        answer(page, words)
        expect(preview).to_have_text(texts)


def test_each_button_of_a_question_scores_the_text_that_it_shows(page, tmp_path):
    preview, kettle = page.locator(".preview li").first, "The kettle began to whistle."
    for name, shown, read in [
        ("two-contexts.tsv", "Column: unexpected", f"{kettle} She got up to make some sand"),
        ("screen-lines.tsv", "before dawn.]", "The ferry left the harbour before dawn."),
        ("two-versions.csv", "] · [", "While the cook stirred, the soup boiled over."),
    ]:
        choose_files(page, {name: (ROOT / "tests/files" / name).read_bytes()})
        expect(page.locator(".files .notice")).to_contain_text(f"In {name}")
        page.get_by_role("radio", name="Texts").check()  # the last also has a quiz's columns
        answer(page, shown)
        expect(preview).to_have_text(read)
    score_again(page, 8)
    assert "bits_tricky" in export(page, "Your table", tmp_path).read_text()
    choose(page, "Text column 2", "Question")
    expect(page.locator(".preview li").nth(1)).to_have_text("Did the soup boil over?")

    choose_files(page, {"a.jsonl": (ROOT / "tests/files/two-replies.jsonl").read_bytes()})
    answer(page, "[The Nile.]")
    expect(preview).to_have_text("user: Name a river in Egypt.\nassistant: The Nile.")
    choose(page, "Prompt column", "response")
    expect(preview).to_have_text("user: The Nile flows there.\nassistant: The Nile.")
    choose(page, "Prompt column 2", "prompt")
    expect(preview).to_contain_text("flows there.\nName a river in Egypt.")

    for shown, read in [("line: yes", "Owls hunt."), ("line: no", "Owls hunt. " * 8)]:
        choose_files(page, {f"{len(shown)}.txt": b"Owls hunt.\n" * 8})
        answer(page, shown)
        expect(preview).to_have_text(read)

    choose_files(page, {"b.jsonl": (ROOT / "tests/files/numeral-options.jsonl").read_bytes()})
    answer(page, "1 | 2 ✓")
    expect(page.locator(".reading-report")).to_contain_text("counts from 0")
    choose(page, "Answer format", "text")
    expect(page.locator(".reading-report")).to_contain_text("as its text")


def test_a_cell_is_tidied_and_part_of_one_is_never_scored(page, smol):
    score_files(page, {"a.csv": b"id,text\n1,Well, owls hunt at night.\n2,Owls hunt. \n"})
    assert column(page, "Bits") == ["–", f"{smol.score('Owls hunt.').summary.bits:.3f}"]
    page.locator("#files-verbatim input").check()
    expect(page.locator(".reading-report")).not_to_contain_text("as it looks")
    score_again(page, 1)
    assert column(page, "Bits")[1] == f"{smol.score('Owls hunt. ').summary.bits:.3f}"
    choose_files(page, {"b.csv": b"id,text\n1,Well, owls hunt at night.\n"})
    expect(page.locator(".files .notice")).to_contain_text("1 row found")
    score_again(page, 0)
    expect(page.locator(".files .place")).to_contain_text("put quotation marks")


def test_each_reading_and_scoring_control(page, smol, tmp_path):
    preview = page.locator(".preview li")
    choose_files(page, {"a.txt": "Привет\nмир\n".encode("cp1251")})
    expect(page.locator(".reading-report")).to_contain_text("the encoding is")
    type_into(page, "Encoding", "cp1251")
    page.get_by_label("A text on each line").check()
    expect(preview).to_have_text(["Привет", "мир"])

    choose_files(page, {"a.tsv": b'id\tword\n1\t"Go\n2\thome"\n'})
    expect(page.locator(".answers button").first).to_contain_text("Quotes: no")
    choose(page, "Quotes", "no")
    expect(preview).to_have_text(['"Go', 'home"'])

    choose_files(page, {"b.csv": b"item,region\n1,The_owl\n1,hunts.\n"})
    expect(page.locator(".answers button").first).to_contain_text("Space mark: _")
    type_into(page, "Space mark", "_")
    expect(preview).to_have_text(["The owl hunts."])

    rows = [["kind", "first", "second", "before"], ["x", "owls hunt", "owls hunts", "At night"]]
    choose_files(page, {"a.xlsx": workbook(One=rows, Two=rows)})
    expect(page.locator(".files .notice")).to_contain_text("has the sheets")
    type_into(page, "Sheet", "two")
    page.get_by_role("radio", name="Minimal pairs").check()
    for label, name in {"Good": "second", "Bad": "first", "Group": "kind"}.items():
        choose(page, f"{label} column", name)
    type_into(page, "Shared context", "By day")
    type_into(page, "Joiner", " ")
    for label, value in {"Window": "40", "Stride": "7"}.items():
        type_into(page, label, value)
    page.locator("#files-start_token select").select_option("no")
    page.locator("#files-alternatives [type=number]").fill("1")
    page.locator("#files-alternatives [type=range]").press("ArrowRight")
    score_again(page, 1)
    good = json.loads(export(page, "JSON", tmp_path).read_text())["good"]
    assert (good["context"], good["text"], len(good["tokens"][0]["alternatives"])) == (
        "By day",
        "owls hunts",
        2,
    )
    assert [good["settings"][name] for name in ("window", "stride", "start_token")] == [40, 7, None]
    expect(page.locator(".accuracies tbody th")).to_have_text(["All pairs", "x"])
    for side in page.locator(".one-side .heatmap").all():
        side.press("End")
        expect(page.locator(".files .inspector h2")).to_contain_text(
            side.locator("[data-token]").last.text_content().strip()
        )

    type_into(page, "Shared context", "")
    page.get_by_role("radio", name="Texts").check()
    choose(page, "Text column", "first")
    choose(page, "Context column", "before")
    score_again(page, 1)
    expect(page.locator(".one-side .totals").first).to_contain_text("after the context “At night”")
    page.locator(".files .spots button").first.click()
    legend = page.locator(".files .reading div.legend")
    for scale in reversed(SCALES):
        choose_colouring(page, scale.name)
        expect(legend).to_contain_text(scale.help)
    for unit, said in [("Words", "whole words"), ("Tokens", "Surprisal")]:
        choose_unit(page, unit)
        expect(legend).to_contain_text(said)
    for label in ("CSV by token", "CSV by word"):
        assert "At night" in export(page, label, tmp_path).read_text()


def test_a_new_file_takes_over_neither_results_nor_settings(page):
    choose_files(page, {"a.csv": b"My title\n" + SENTENCES})
    type_into(page, "Header row", "2")
    score_again(page, 2)
    choose_files(page, {"b.csv": SENTENCES + b"3,Boats sail.\n"})
    expect(page.locator(".files .notice")).to_contain_text("3 rows found")
    for place in (".files .results", "[aria-label='Export the results']"):
        expect(page.locator(place)).to_be_hidden()


def test_a_bad_file_is_named_and_the_others_go_on(page):
    score_files(page, {"a.csv": SENTENCES, "bad.xlsx": b"no workbook"})
    expect(page.locator(".files .notice")).to_contain_text("Scored 2 rows. 1 file left out")
    expect(page.locator(".reading-report .failed")).to_contain_text("bad.xlsx is not an xlsx")
    press(page, "Remove bad.xlsx")
    expect(page.locator(".files .notice")).to_have_text("2 rows found. Ready to score.")


def hold_after_the_first_page(passes):
    if sum(map(len, passes.pieces)) > 50:  # a piece is a row, or a part of one
        passes.hold_at(len(passes) + 1)


def test_a_stopped_run_exports_what_is_on_screen_and_says_so(
    visit, small_address, model, monkeypatch, tmp_path
):
    monkeypatch.setattr("components.files.listing.SECONDS_PER_VIEW", 0)
    page, passes = visit(small_address), Passes(model, monkeypatch)
    choose_files(page, {"a.csv": b"text\n" + b"".join(b"Owls hunt %d.\n" % n for n in range(300))})
    expect(page.locator(".files .notice")).to_contain_text("Ready to score")
    passes.change = lambda _, logits: hold_after_the_first_page(passes) or logits
    press(page, "Score")
    expect(page.locator(".pager")).to_be_visible()
    passes.wait_until_held()
    press(page, "Stop")
    passes.release_once_stopped()
    expect(page.locator(".files .notice")).to_contain_text("Stopped after")
    count = int(page.locator(".files .notice").text_content().split()[2])
    stored = export(page, "JSON", tmp_path)
    states = [json.loads(line)["run_state"] for line in stored.read_text().splitlines()]
    assert states == ["stopped"] * count
    for label in ("CSV by text", "SVG", "HTML"):
        assert "stopped" in export(page, label, tmp_path).read_text()
    press(page, "Next")
    press(page, "Previous")
    assert column(page, "Row")[0] == "2"
    choose_files(page, {stored.name: stored.read_bytes()})
    expect(page.locator(".files .notice")).to_contain_text(f"Opened {count} results")
    expect(page.locator(".incomplete")).to_contain_text("was stopped")


def test_numbers_sort_by_value_however_they_are_typed(page):
    for name, ordered in {
        "commas": ["-2,75", "-0,5", "1,25", "1,5", "NA", ""],
        "points": ["−3", "900", "1,250", "10,000.5"],
    }.items():
        rows = "".join(f"Owls hunt;{cell}\n" for cell in [*ordered[1::2], *ordered[::2]])
        score_files(page, {f"{name}.csv": f"text;{name}\n{rows}".encode()})
        press(page, name)
        assert column(page, name) == ordered


def test_the_verdict_on_pairs_is_in_view_on_a_phone(visit, smol_address):
    page = visit(smol_address, viewport={"width": 390, "height": 800})
    page.get_by_role("tab", name="Files").click()
    press(page, "Agreement pairs")
    expect(page.locator(".accuracies tbody td").first).to_be_in_viewport(ratio=1)
    verdict = page.get_by_role("button", name="Prefers").bounding_box()
    assert verdict["x"] + verdict["width"] < 390
