"""What the page shows of a token or a result is the same wherever it is shown."""

import io
import json
import re
from xml.etree import ElementTree

import pandas
import pytest
from playwright.sync_api import expect

import token_surprise
from components.assets import shade_colours
from components.examples import FILES, SYSTEM_PROMPTS
from tests.browser.actions import (
    choose_files,
    choose_unit,
    click_token,
    column,
    export,
    look_inside,
    open_more,
    plotted,
    press,
    score,
    score_files,
    send,
    set_slider,
    type_into,
    wait_for_reply,
)
from tests.tables import json_lines, suite

SVG = "{http://www.w3.org/2000/svg}"


def test_every_question_past_the_first_window_gives_the_heatmaps_number(page):
    score(page, "Hi")
    press(page, "Advanced")
    type_into(page, "Window", "8")
    page.locator("#setting-special_tokens select").select_option("yes")
    score(page, "Thank you all very much.<|im_end|> I look forward to it 🦔")
    inspector = page.locator(".single [aria-label=Inspector]")
    for text in ("🦔", "forward"):
        click_token(page, text)
        chance = inspector.locator(".actual .chance").text_content()
        press(page, "Your words")
        press(page, "How likely?")
        expect(page.locator(".own-words .chance")).to_have_text([chance])
    heading = inspector.locator("h2").text_content()
    press(page, "By layer")
    expect(page.locator(".single .lens .actual .chance")).to_have_text(chance)
    press(page, "Why this token?")
    expect(page.locator(".why .notice")).to_contain_text(f"it has {heading.split(' · ')[-1]}")


def test_a_split_character_has_one_number_and_a_repeated_word_one_row(page):
    score(page, "An owl🦔 slept.")
    click_token(page, "slept")
    press(page, "Your words")
    page.locator(".own-words textarea").fill("slept\nwoke\nslept")
    press(page, "How likely?")
    expect(page.locator(".own-words .chance")).to_have_count(2)
    page.get_by_role("radio", name="Words").check()
    click_token(page, "owl🦔")
    figures = page.locator(".single .inspector dl div")
    own = figures.filter(has_text="🦔").locator("dd").text_content()
    expect(figures.filter(has_text="Each bit halves").locator("dd").first).to_have_text(own)


def test_a_steered_reply_goes_on_under_its_own_system_prompt(page):
    set_slider(page, "Length", 3)
    look_inside(page)
    send(page, "Name a river.")
    press(page, "Poet")
    page.locator(".reply [data-token]").nth(1).click()
    page.locator(".chat .pick").first.click()
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    wait_for_reply(page)
    open_more(page)
    press(page, "Show the prompt")
    expect(page.locator(".prompt")).to_contain_text(SYSTEM_PROMPTS["Helpful"])
    expect(page.locator(".prompt")).to_be_in_viewport()


def test_no_spans_kl_is_above_the_largest(visit, serve, model, tiny_folder):
    page = visit(serve(model, token_surprise.load(tiny_folder("qwen2"))))
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Text to compare").fill("🦔🦔")
    press(page, "Compare")
    largest = page.locator(".totals dl div", has_text="Largest KL").locator("dd").first
    expect(page.locator(".compare .spots .help").first).to_have_text(largest.text_content())
    top = max(plotted(page.locator(".compare .chart"))[0]["y"])
    assert top == pytest.approx(float(largest.text_content().split()[0]), abs=1e-3)


def test_two_long_prompts_are_quoted_where_they_differ(page, tmp_path):
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Text to compare").fill("Yes.")
    same = "Answer every question truthfully. " * 12
    for side, mood in zip("AB", ("cheerful", "gloomy"), strict=True):
        page.get_by_label(f"Context {side}").fill(f"{same}Be {mood}. {same}")
    press(page, "Compare")
    expect(page.locator(".compare .method")).to_contain_text(["Be cheerful.", "Be gloomy."])
    picture = export(page, "SVG", tmp_path).read_text()
    assert "cheerful." in picture
    assert "gloomy." in picture


def test_an_export_has_the_screens_colouring_and_unit(visit, page, tmp_path):
    score(page, "Owls hunt صباح الخير 👩🏽‍🚀 at night")
    shades = "all => all.map((span) => span.dataset.shade)"
    for colouring, unit in [("Probability", "Tokens"), ("Rank band", "Words")]:
        page.get_by_role("radio", name=colouring).check()
        choose_unit(page, unit)
        shown = page.locator(".single [data-token]").evaluate_all(shades)
        picture = ElementTree.parse(export(page, "SVG", tmp_path))
        texts = [each.text for each in picture.iter(f"{SVG}text")]
        assert {"صباح", "الخير", "👩🏽‍🚀"} <= {*texts}
        assert any(text.startswith(colouring.lower()) for text in texts)
        assert picture.findall(f"{SVG}rect")[1].get("fill") == shade_colours()[int(shown[0])]
    last_word = picture.findall(f"{SVG}rect")[-5]  # the legend has four boxes
    assert last_word.get("fill") == shade_colours()[int(shown[-1])]
    alone = visit(export(page, "HTML", tmp_path).as_uri(), offline=True)
    expect(alone.get_by_role("radio", name="Rank band")).to_be_checked()
    assert alone.locator("[data-token]").evaluate_all(shades) == shown


def test_a_fresh_result_of_any_file_is_not_old(visit, small_address):
    page, item = visit(small_address), {"a": ["Owls", "hunt"], "b": ["Owls", "hunts"]}
    files = {each["name"]: each["text"] for each in FILES.values()}
    files |= {"a.txt": "Owls", "b.json": json.dumps(suite(item)), "c.jsonl": '{"text": "Owls"}'}
    for name, text in files.items():
        score_files(page, {name: text.encode()})
        page.locator(".files").dispatch_event("change")  # it makes the page check at once
        page.evaluate("new Promise(setTimeout)")
        assert page.locator(".files .old-note").is_hidden(), name


def test_pairs_are_grouped_and_open_again_with_their_groups_as_a_suite_does(
    visit, small_address, tmp_path
):
    page = visit(small_address)

    def reopen(label):
        path = export(page, label, tmp_path)
        choose_files(page, {path.name: path.read_bytes()})
        expect(page.locator(".files .notice")).to_contain_text("Opened")

    pairs = FILES["Agreement pairs"]["text"].replace("kind,", "Group,")
    score_files(page, {"pairs.csv": pairs.encode()})
    expect(page.get_by_label("Group column")).to_have_value("Group")
    groups = page.locator(".accuracies tbody tr")
    expect(groups.locator("th")).to_have_text(["All pairs", "adjacent", "distracted"])
    before = groups.all_text_contents()
    reopen("JSON")
    expect(groups).to_have_text(before)

    item = {"a": ["Owls", "hunt"], "b": ["Owls", "hunts"]}
    score_files(page, {"suite.json": json.dumps(suite(item)).encode()})
    verdict = page.locator(".suites h2").text_content()
    lines = plotted(page.locator(".suites .chart"))
    for label in ("JSON", "Verdicts as JSON"):
        reopen(label)
        expect(page.locator(".suites h2")).to_have_text(verdict)
        assert plotted(page.locator(".suites .chart")) == lines


def test_your_table_comes_back_as_a_spreadsheet_reads_it(page, smol, tmp_path):
    files = {"a.csv": "id;text\n1;Le café est prêt.\n2;\n", "b.csv": "id;text\n3;Owls hunt.\n"}
    score_files(page, {name: text.encode() for name, text in files.items()})
    saved = export(page, "Your table", tmp_path).read_bytes()
    assert saved.startswith("\ufeffid;text;bits;bits_per_token;mean_entropy;surprisal;".encode())
    table = pandas.read_csv(io.BytesIO(saved), sep=";", decimal=",")
    assert table.file.tolist() == ["a.csv", "a.csv", "b.csv"]
    assert table.text[0] == "Le café est prêt."
    assert "empty" in table.error[1]
    assert f"{table.bits[0]:.3f}" == column(page, "Bits")[0]
    entropies = [token.entropy for token in smol.score("Owls hunt.").tokens]
    assert table.mean_entropy[2] == pytest.approx(sum(entropies) / len(entropies), abs=1e-3)


def test_a_conversation_is_shown_as_turns(page):
    said = {"system": "Be <b>brief</b>.", "user": "Name a river.", "assistant": "The Nile."}
    chat = [{"role": role, "content": text} for role, text in said.items()]
    chat += [{"role": "user", "content": "Another?"}, {"role": "assistant", "content": "The Po."}]
    score_files(page, {"a.jsonl": json_lines({"messages": chat}).encode()})
    heatmap = page.locator(".one-side .heatmap").first
    for unit, end in [("Tokens", "<|im_end|>"), ("Words", "")]:
        choose_unit(page, unit)
        assert re.sub("\n+", "|", heatmap.inner_text()) == (
            f"System|Be <b>brief</b>.|User|Name a river.|Assistant, scored|The Nile.{end}"
            f"|User|Another?|Assistant, scored|The Po.{end}"
        )
    expect(heatmap.locator("[data-token]")).to_have_text(["The", "Nile.", "The", "Po."])
    page.get_by_text("As the model read it").click()
    expect(page.locator(".template pre")).to_contain_text("<|im_start|>system")


def test_a_kl_chart_names_both_sides_and_its_measure(model, tiny_folder):
    other = token_surprise.load(tiny_folder(), quantize="8bit", device="cpu")
    title = token_surprise.divergence(model, other, "Owls hunt.").plot("kl").layout.title
    assert "KL" in title.text
    assert "8bit" in title.subtitle.text
    assert "minus" not in title.subtitle.text


def saved_table(page, label, folder):
    return pandas.read_csv(export(page, label, folder))


def test_two_tokenizers_change_is_the_same_on_screen_and_in_the_file(visit, two_models, tmp_path):
    page = visit(two_models)
    page.get_by_role("tab", name="Compare").click()
    page.get_by_label("Text to compare").fill("Доброе утро, мой друг.")
    press(page, "Compare")
    shown = page.locator(".totals dl div", has_text="B minus A").locator("dd").first.text_content()
    change = saved_table(page, "CSV by text", tmp_path).change[0]
    assert shown == f"{change:+.1f} bits".replace("-", "−")
    assert saved_table(page, "CSV by token", tmp_path).change.sum() == pytest.approx(change)

    page.locator(".compare [data-token]").first.click()
    expect(page.locator(".compare .inspector .piece").first).to_contain_text("piece 1 of")


def test_an_export_holds_the_measure_that_colours_the_screen(page, tmp_path):
    score(page, "Owls hunt mice.")
    page.get_by_role("radio", name="Words").check()
    page.get_by_role("radio", name="Entropy").check()
    click_token(page, "Owls")
    entropy = saved_table(page, "CSV by word", tmp_path).worst_token_entropy[0]
    expect(page.locator(".single .reading .inspector")).to_contain_text(
        f"Entropy{entropy:.3f} bits"
    )

    page.get_by_role("tab", name="Compare").click()
    press(page, "Two system prompts")
    expect(page.get_by_role("radio", name="Change in surprisal")).to_be_checked()
    expect(page.locator(".totals")).to_be_visible()
    assert {"change", "kl"} <= set(saved_table(page, "CSV by token", tmp_path))


def test_by_layer_says_which_piece_of_a_character_it_shows(page):
    score(page, "An owl 🦔")
    click_token(page, "🦔")
    press(page, "By layer")
    expect(page.locator(".single .lens .piece")).to_contain_text(
        re.compile(r"piece \d of \d of.*🦔")
    )


def test_a_table_shows_no_false_digit(visit, small_address, model):
    page, text = visit(small_address), "Owls hunt by the river. " * 40
    score_files(page, {"a.csv": f"text\n{text.strip()}\n".encode()})
    (shown,) = column(page, "Bits")
    bits = model.score(text.strip()).summary.bits
    assert bits > 1000
    assert float(shown.replace(",", "")) == pytest.approx(bits, abs=0.0011)
