"""Whole experiments, each as one command."""

import csv
import json
import re
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
import torch
from scipy import stats
from transformers import AutoModelForCausalLM, AutoTokenizer

import token_surprise
from tests.helpers import user
from tests.tables import suite
from token_surprise.cli import main, models

CLOZE = """item,condition,sentence
1,likely,She drank a cup of *tea* today.
1,odd,She drank a cup of *sand* today.
2,likely,The dog chased the *cat* away.
2,odd,The dog chased the *sky* away.
3,likely,He locked the *door* again.
3,odd,He locked the *rain* again.
"""
QUIZ = """question,A,B,C,answer
Owls hunt at,night,noon,school,A
Rain falls from the,cellar,sky,spoon,B
Two and two are,nine,red,four,C
Fish live in,water,trees,fire,A
"""
NUMBER = r"-?\d[\d.e-]*"  # the last digits depend on the batch
ANSWERS = [
    {"question": "Where do owls live?", "answer": "In old trees."},
    {"question": "What falls from clouds?", "answer": "Rain falls from clouds."},
    {"question": "Who bakes bread?", "answer": "A baker does."},
]


@pytest.fixture(autouse=True)
def folder(tiny_folder, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder())
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.chdir(tmp_path)
    Path("cloze.csv").write_text(CLOZE)
    Path("quiz.csv").write_text(QUIZ)
    Path("answers.jsonl").write_text("\n".join(map(json.dumps, ANSWERS)))


@pytest.fixture
def both(tiny_folder):
    return ["--model", f"{tiny_folder()},label=a", "--model", f"{tiny_folder('gpt2')},label=b"]


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        main([*arguments, "--format", "json"])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def table(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def plain_reading(folder, before, text):
    """Each token's log-probability, and whether it was the first choice."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    start = [tokenizer.bos_token_id]
    ids = start + tokenizer.encode(before + text, add_special_tokens=False)
    first = len(start + tokenizer.encode(before, add_special_tokens=False))
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0]
    rows, targets = logits[first - 1 : -1].log_softmax(-1), torch.tensor(ids[first:])
    return rows.gather(1, targets[:, None])[:, 0].numpy(), (rows.argmax(-1) == targets).tolist()


def test_targets_under_several_models_give_the_table_and_a_plot(both, tiny_folder):
    flags = ["--format", "table", "--measures", "bits,surprisal", "--plot", "means.svg"]
    main(["score", "cloze.csv", *both, *flags, "--output", "out.csv"])
    rows = table("out.csv")
    assert [row["sentence"] for row in rows] == [row["sentence"] for row in table("cloze.csv")]
    assert {"surprisal_a", "surprisal_b"} < set(rows[0])
    for label, folder in (("a", tiny_folder()), ("b", tiny_folder("gpt2"))):
        logprobs, _ = plain_reading(folder, "She drank a cup of", " sand")
        bits = -logprobs.sum() / np.log(2)
        assert float(rows[1][f"bits_{label}"]) == pytest.approx(bits, abs=1e-3)
    plot = ElementTree.parse("means.svg")
    assert {"likely", "odd", "a", "b"} <= {each.text for each in plot.iter()}


def test_a_target_column_gives_what_asterisks_give(printed):
    rows = [{**row, "word": row["sentence"].split("*")[1]} for row in table("cloze.csv")]
    lines = (json.dumps({**row, "sentence": row["sentence"].replace("*", "")}) for row in rows)
    Path("named.jsonl").write_text("\n".join(lines))
    named = printed("score", "named.jsonl", "--target-column", "word")
    expected = [each["summary"]["bits"] for each in printed("score", "cloze.csv")]
    assert [each["summary"]["bits"] for each in named] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [("The cats sat.", "not a whole word"), ("A cat saw a cat.", "occurs 2 times")],
)
def test_a_missing_or_doubled_target_is_its_rows_error(model, sentence, cause):
    Path("t.csv").write_text(f"sentence,word\nThe cat sat.,cat\n{sentence},cat\n")
    good, bad = model.score_file("t.csv", target_column="word")
    assert (good.error, good.text.strip(), cause in bad.error) == (None, "cat", True)


def test_an_interval_takes_the_item_as_its_unit(printed):
    scored = printed("score", "cloze.csv")
    bits = [each["summary"]["bits"] for each in scored if each["row"]["condition"] == "odd"]
    expected = stats.ttest_1samp(bits, 0).confidence_interval()
    head, *lines = CLOZE.splitlines()
    read = [f"{person},{line}" for person in range(5) for line in lines]
    Path("read.csv").write_text("\n".join([f"participant,{head}", *read]))
    for name, rows in (("cloze.csv", 3), ("read.csv", 15)):
        _, odd = printed("score", name, "--summary", "--by", "bits")
        assert (odd["group"], odd["items"], odd["rows"]) == ("odd", 3, rows)
        figures = [odd["mean"], odd["low"], odd["high"]]
        assert figures == pytest.approx([np.mean(bits), *expected], abs=1e-3)


def test_a_test_is_marked_with_an_interval_confusions_and_coverage(printed, tiny_folder):
    taken, coverage = [], []
    for row in table("quiz.csv"):
        own = [plain_reading(tiny_folder(), row["question"], " " + row[n])[0].sum() for n in "ABC"]
        taken.append((row["answer"], "ABC"[np.argmax(own)]))
        coverage.append(np.exp(own).sum())
    correct = sum(right == chosen for right, chosen in taken)
    interval = stats.binomtest(correct, 4).proportion_ci(method="wilson")
    (summary,) = printed("choices", "quiz.csv", "--summary")
    figures = [summary[name] for name in ("accuracy", "low", "high")]
    assert figures == pytest.approx([correct / 4, *interval], abs=1e-6)
    assert summary["coverage"] == pytest.approx(np.mean(coverage), rel=1e-3)
    assert all(summary["confusions"][a][b] == taken.count((a, b)) for a, b in taken)


@pytest.mark.parametrize(
    ("head", "answers"),
    [
        ("question,A,B,answer", ["b", "A"]),
        ("question,A,B,answer", ["noon", "sky"]),
        ("Question,Option 1,Option 2,Correct", ["option 2", "Option 1"]),
        ("question,choice1,choice2,label", ["1", "0"]),
        ("question,choice1,choice2,label", ["2", "1"]),
    ],
)
def test_an_answer_is_a_letter_a_text_a_columns_name_or_a_number(printed, head, answers):
    rows = "{}\nOwls hunt best at,night,noon,{}\nRain falls from the,sky,sea,{}\n"
    Path("t.csv").write_text(rows.format(head, *answers))
    assert [row["answer"] for row in printed("choices", "t.csv")] == ["noon", "sky"]


def test_options_keep_their_letters_in_any_order_and_short_rows_need_no_header_flag(printed):
    Path("t.csv").write_text("question,B,A,answer\nAt,noon,night,A\nThe,sky,sea,B\n")
    first, _ = printed("choices", "t.csv")
    assert [(each["letter"], each["text"]) for each in first["choices"]] == [
        ("A", "night"),
        ("B", "noon"),
    ]


def test_an_answer_that_is_no_option_spoils_only_its_row(model):
    Path("t.csv").write_text(QUIZ.replace("four,C", "four,E"))
    errors = [row.error for row in model.score_choices_in_file("t.csv")]
    assert [bool(each) for each in errors] == [False, False, True, False]
    assert "'E' is not among its options" in errors[2]


def test_a_template_builds_the_prompt_and_runs_no_code(printed):
    rows = printed("choices", "quiz.csv", "--template", "Q: {question} {{1}} A:")
    assert rows[0]["prompt"] == "Q: Owls hunt at {1} A:"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["choices", "quiz.csv", "--template", "{question.__class__}"], "question.__class__"),
        (
            ["choices", "quiz.csv", "--choice=yes", "--answer-column=A"],
            "not among its options",
        ),
        (["score", "cloze.csv", "--target-column", "condition"], "not a whole word"),
        (["score", "cloze.csv", "--group", "colour"], "colour"),
        (["score", "cloze.csv", "--worst", "2", "--by", "colour"], "colour"),
        (["score", "--text", "Owls", "--ifd"], "--context-column"),
    ],
)
def test_a_fault_of_all_rows_is_refused_before_a_model_loads(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(models, "load_to_score", lambda *_: pytest.fail("loaded"))
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert (ended.value.code, cause in capsys.readouterr().err) == (2, True)


def test_ifd_is_the_ratio_of_the_answers_two_perplexities(printed, tiny_folder, capsys):
    columns = ["--context-column", "question", "--column", "answer"]
    expected = {}
    for row in ANSWERS:
        after, _ = plain_reading(tiny_folder(), row["question"], " " + row["answer"])
        alone, _ = plain_reading(tiny_folder(), "", row["answer"])
        expected[row["question"]] = np.exp(-after.mean()) / np.exp(-alone.mean())
    ranking = ["score", "answers.jsonl", *columns, "--worst", "2", "--by", "ifd"]
    highest = sorted(expected, key=expected.get, reverse=True)[:2]
    found = {each["context"]: each["ifd"] for each in printed(*ranking)}
    assert list(found) == highest
    assert found == pytest.approx({name: expected[name] for name in highest}, rel=1e-3)
    main(ranking)
    assert highest[0] in capsys.readouterr().out


def test_the_longest_run_finds_what_greedy_decoding_would_write(model, tiny_folder):
    ids = [token.id for token in model.generate("Owls", temperature=0, max_new_tokens=9)]
    scores = model.score(ids, context="Owls")
    assert next(iter(scores.rows("text")))["longest_run"] == len(ids)
    texts = [row["answer"] for row in ANSWERS]
    Path("corpus.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in texts))
    firsts = (plain_reading(tiny_folder(), "", text)[1] for text in texts)
    hits = ("".join("x" if is_first else " " for is_first in each) for each in firsts)
    runs = sorted((max(map(len, each.split(" "))) for each in hits), reverse=True)
    ranking = ["--worst", "3", "--by", "longest_run", "--unit", "text"]
    main(["score", "corpus.jsonl", *ranking, "--output", "runs.csv"])
    assert [int(row["longest_run"]) for row in table("runs.csv")] == runs


@pytest.mark.parametrize("more", [[], ["--kl"]])
def test_two_runs_keep_the_rows_that_changed_most(tiny_folder, more):
    models = ["--model", tiny_folder(), "--model", tiny_folder("mistral")]
    command = ["compare", "answers.jsonl", "--column", "answer", *models, *more]
    main([*command, "--unit", "text", "--output", "all.csv"])
    main([*command, "--unit", "text", "--worst", "1", "--output", "worst.csv"])
    main([*command, "--worst", "2", "--output", "worst.html"])
    measure = "mean_kl" if more else "change"
    most = max(table("all.csv"), key=lambda row: abs(float(row[measure])))
    assert [row["text"] for row in table("worst.csv")] == [most["text"]]
    assert most["text"] in Path("worst.html").read_text()


def test_two_system_prompts_are_compared_row_by_row(model, printed):
    chats = [[*user(a["question"]), {"role": "assistant", "content": a["answer"]}] for a in ANSWERS]
    Path("chats.jsonl").write_text("\n".join(json.dumps({"messages": each}) for each in chats))
    rows = printed("compare", "chats.jsonl", "--system-prompt=Be kind.", "--system-prompt=")
    for row, chat in zip(rows, chats, strict=True):
        sides = [{"role": "system", "content": "Be kind."}, *chat], chat
        expected = token_surprise.compare(*map(model.score, sides))
        figures = [row["bits_a"], row["bits_b"]]
        assert figures == pytest.approx([expected.bits_a, expected.bits_b], abs=1e-3)


def test_pairs_and_suites_take_several_models(both, printed):
    Path("pairs.csv").write_text("good,bad\nOwls hunt.,Owls hunts.\nTwo owls.,Two owl.\n")
    summary = printed("pairs", "pairs.csv", *both, "--summary")
    assert [(each["label"], each["pairs"]) for each in summary] == [("a", 2), ("b", 2)]
    main(["pairs", "pairs.csv", *both, "--measures", "margin", "--output", "out.csv"])
    assert list(table("out.csv")[0]) == ["good", "bad", "margin_a", "margin_b"]
    item = {"a": ["Owls", "hunt"], "b": ["Owls", "hunts"]}
    Path("suite.json").write_text(json.dumps(suite(item)))
    assert [each["settings"]["label"] for each in printed("suite", "suite.json", *both)] == [*"ab"]


@pytest.mark.parametrize("command", ["score", "choices"])
def test_one_model_is_in_memory_at_a_time(both, printed, monkeypatch, command):
    held, load = [], models.load_to_score

    def load_alone(*given):
        assert not any(each() for each in held)
        model = load(*given)
        held.append(weakref.ref(model.backend.scheduler.engine))
        return model

    monkeypatch.setattr(models, "load_to_score", load_alone)
    assert len(printed(command, "quiz.csv", "--column", "question", *both)) == 8
    assert len(held) == 2


def test_a_later_models_failure_keeps_the_earlier_results(tiny_folder, monkeypatch, capsys):
    Path("damaged").mkdir()
    for file in Path(tiny_folder()).iterdir():
        is_weights = file.suffix == ".safetensors"
        Path("damaged", file.name).write_bytes(file.read_bytes()[: 100 if is_weights else None])
    models = ["--model", tiny_folder(), "--model", "./damaged"]
    with pytest.raises(SystemExit) as ended:
        main(["score", "cloze.csv", *models, "--format", "table", "--output", "out.csv"])
    assert (ended.value.code, "results are kept" in capsys.readouterr().err) == (2, True)
    assert len(table("out.csv")) == 6


@pytest.mark.parametrize("format", ["table", "json"])
def test_an_interrupted_run_goes_on_with_the_next_model(both, monkeypatch, format):
    command = ["score", "cloze.csv", *both, "--format", format]
    main([*command, "--output", "whole"])
    labels, load = [], models.load_to_score

    def load_or_stop(options, *given):
        labels.append(options.label)
        if len(labels) == 2:
            raise KeyboardInterrupt
        return load(options, *given)

    monkeypatch.setattr(models, "load_to_score", load_or_stop)
    with pytest.raises(SystemExit):
        main([*command, "--output", "resumed"])
    main([*command, "--output", "resumed", "--resume"])
    assert labels == ["a", "b", "b"]
    resumed, whole = (re.sub(NUMBER, "", Path(name).read_text()) for name in ("resumed", "whole"))
    assert resumed == whole


def test_python_gives_the_commands_summaries(model, printed):
    means = token_surprise.conditions(model.score_file("cloze.csv")).means
    expected = [row["mean"] for row in printed("score", "cloze.csv", "--summary")]
    assert [each.mean for each in means] == pytest.approx(expected, abs=1e-3)
    (marked,) = token_surprise.accuracy(model.score_choices_in_file("quiz.csv"))
    assert marked.confusions == printed("choices", "quiz.csv", "--summary")[0]["confusions"]


@pytest.mark.parametrize("convert", [np.array, pandas.Series])
def test_the_choices_for_a_file_may_be_an_array_or_a_column(model, convert):
    Path("t.csv").write_text("text\nOwls hunt\n")
    choices = [" mice", " rain"]
    expected = list(model.score_choices_in_file("t.csv", choices))
    (found,) = model.score_choices_in_file("t.csv", convert(choices))
    assert [each.text for each in found.choices] == choices
    assert [each.logprob for each in found.choices] == pytest.approx(
        [each.logprob for each in expected[0].choices], abs=1e-4
    )


def test_a_column_of_targets_is_a_question(model):
    Path("t.csv").write_text("sentence,target\nOwls hunt mice.,hunt\nRain fell.,fell\n")
    with pytest.raises(token_surprise.InputError, match="target_column='target'"):
        model.score_file("t.csv")
    Path("t.csv").write_text("sentence,target\nOwls hunt mice.,positive\nRain fell.,negative\n")
    assert next(model.score_file("t.csv")).text == "Owls hunt mice."


def test_fillers_do_not_turn_the_asterisks_into_text(model):
    Path("t.csv").write_text("text\nOwls *hunt*.\nRain *fell*.\n" + "It is a filler.\n" * 6)
    found = [each.error or each.text for each in model.score_file("t.csv")]
    assert (found[:2], "no target in asterisks" in found[2]) == ([" hunt", " fell"], True)


def test_a_target_that_nothing_predicts_is_its_rows_error(model):
    Path("t.csv").write_text("text\n*Owls* hunt.\nRain *fell*.\n")
    first, second = model.score_file("t.csv", start_token=False)
    assert ("Nothing comes before" in first.error, second.error) == (True, None)


@pytest.mark.parametrize(
    ("column", "flags", "measure"),
    [
        ("target", [], "surprisal"),
        ("text", ["--measures", "bits"], "bits"),
        ("text", ["--measures", "bits,Bits"], "bits"),
        ("text", ["--measures", "completions,completions,bits"], "bits"),
    ],
)
def test_the_means_are_of_the_tables_own_measure(column, flags, measure, capsys):
    rows = "1,a,Owls hunt,mice\n2,a,Rain falls on,houses\n"
    Path("t.csv").write_text(f"item,condition,context,{column}\n{rows}")
    main(["score", "t.csv", "--format", "table", "--output", "out.csv", *flags])
    mean = np.mean([float(row[measure]) for row in table("out.csv")])
    assert re.search(rf"mean {measure} .*\n.* {mean:.3f} ", capsys.readouterr().err)


def test_a_terminals_rows_have_the_measure_of_its_means(model, capsys):
    main(["score", "cloze.csv"])
    shown = re.findall(r"surprisal +(\d+\.\d+)", capsys.readouterr().out)
    expected = [each.words[0].surprisal for each in model.score_file("cloze.csv")]
    assert [*map(float, shown)] == pytest.approx(expected, abs=1e-3)


def test_compare_announces_only_what_it_does(both, capsys):
    main(["compare", "cloze.csv", *both])
    said = capsys.readouterr().err
    assert ("grouped by" in said, "counts as a whole" in said) == (False, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "cloze.csv"],
        ["pairs", "pairs.csv"],
        ["choices", "quiz.csv"],
        ["suite", "suite.json"],
        ["compare", "answers.jsonl"],
        ["compare", "--text", "Owls hunt.", "--kl"],
    ],
    ids=" ".join,
)
def test_show_writes_what_the_command_wrote(arguments, both, capsys):
    Path("pairs.csv").write_text("good,bad\nOwls hunt,Owls hunts\nIt is,It are\n")
    Path("suite.json").write_text(json.dumps(suite({"a": ["Owls", "hunt"], "b": ["Owls", "is"]})))
    main([*arguments, *both, "--output", "out.json"])
    main([*arguments, *both])
    written = capsys.readouterr().out
    main(["show", "out.json"])
    assert re.sub(NUMBER, "0", capsys.readouterr().out) == re.sub(NUMBER, "0", written)
    token_surprise.export(token_surprise.read_results("out.json"), "again.json")
    assert Path("again.json").read_text() == Path("out.json").read_text()


@pytest.mark.parametrize("command", ["lens", "leads", "suggest"])
def test_show_says_which_results_it_opens(command, capsys):
    main([command, "--text", "Owls hunt.", "--output", "out.json"])
    with pytest.raises(SystemExit):
        main(["show", "out.json"])
    assert "scores, pairs, choices, comparisons or suites" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--measures", "bits"], ["--summary"]])
def test_an_output_is_what_its_ending_says(flags, capsys):
    main(["score", "cloze.csv", "--output", "out.tsv", *flags])
    rows = list(csv.DictReader(Path("out.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows[0].get("condition", rows[0].get("group")) == "likely"
    with pytest.raises(SystemExit):
        main(["score", "cloze.csv", "--output", "out.xlsx", *flags])
    assert "cannot be written as .xlsx" in capsys.readouterr().err


def test_a_dataframe_is_not_taken_for_its_columns_names(model):
    with pytest.raises(token_surprise.InputError, match="a whole table"):
        model.score_many(pandas.read_csv("cloze.csv"))


def test_an_unknown_flag_points_to_its_commands_help(capsys):
    with pytest.raises(SystemExit):
        main(["generate", "--text", "Hi"])
    assert "--text Hi; see token-surprise generate --help" in capsys.readouterr().err


def test_a_conditions_letter_case_does_not_split_it(model):
    rows = ["low,Owls hunt.", "Low ,Rain fell.", "a,It is so.", "A,It is not."]
    Path("t.csv").write_text("\n".join(["condition,text", *rows]))
    means = token_surprise.conditions(model.score_file("t.csv")).means
    assert [(each.group, each.items) for each in means] == [("low", 2), ("a", 1), ("A", 1)]


def test_a_picture_of_targets_names_their_sentences_and_models(both):
    main(["score", "cloze.csv", *both, "--output", "out.svg"])
    lines = set(ElementTree.parse("out.svg").getroot().itertext())
    assert {f"{label} · odd · in “He locked the rain again.”" for label in "ab"} <= lines


@pytest.mark.parametrize(
    ("command", "name", "content", "cause"),
    [
        (
            "choices",
            "t.csv",
            "text,A,B,C,answer\nAt,no,on,so,1\nIn,x,y,z,2\n",
            "--answer-format from1",
        ),
        ("score", "t.docx", "PK\x03\x04", "save it as plain text"),
        ("score", "t.json", '{"format": 1, "turns": [], "shown": 0}', "Chat tab"),
        ("show", "t.json", '{"error": {"message": "No credit"}}', "No credit"),
    ],
)
def test_an_ordinary_mistake_is_named(command, name, content, cause, capsys):
    Path(name).write_text(content)
    with pytest.raises(SystemExit):
        main([command, name])
    assert cause in capsys.readouterr().err


def test_plain_scores_have_no_accuracy(model):
    with pytest.raises(token_surprise.InputError, match="Only pairs and choices"):
        token_surprise.accuracy([model.score("Owls hunt.")])


@pytest.mark.parametrize(
    ("regions", "expected"),
    [(["2", "10", "1"], ["1", "2", "10"]), (["1", "2", "spillover"], ["1", "2", "spillover"])],
)
def test_means_are_in_the_order_of_their_regions(model, regions, expected):
    rows = {"item": 1, "condition": "a", "region": regions, "text": ["Owls", "hunt", "mice."]}
    scores = model.score_file(pandas.DataFrame(rows), item_column="item", position_column="")
    assert [mean.region for mean in token_surprise.conditions(scores).means] == expected
