import csv
import json
import re

import pytest
from hypothesis import given, settings

import token_surprise
from tests.helpers import text_of, user
from tests.models.test_tokenizer import texts
from tests.tables import json_lines
from token_surprise import InputError, compare
from token_surprise.cli import main
from token_surprise.exports.spans import changed_spans


@settings(max_examples=40)
@given(text=texts)
def test_spans_of_different_tokenizers_add_up_to_each_total(gpt2, model, text):
    a, b = gpt2.score(text), model.score(text)
    spans = compare(a, b).spans
    assert text_of(spans) == text
    assert all(span.text == text[span.start : span.end] != "" for span in spans)
    assert sum(span.bits_a for span in spans) == pytest.approx(a.summary.bits)
    assert sum(span.bits_b for span in spans) == pytest.approx(b.summary.bits)


def test_a_span_is_as_small_as_the_shared_boundaries_allow(gpt2, pythia):
    a, b = gpt2.score("a    🦔 b"), pythia.score("a    🦔 b")
    spans = compare(a, b).spans
    assert [span.text for span in spans] == ["a", "    ", "🦔", " b"]
    assert spans[2].bits_a == pytest.approx(sum(t.surprisal for t in a.tokens if t.start == 5))


def test_a_document_moves_the_fact_that_it_states(gpt2):
    text = " The password is walrus."
    comparison = compare(gpt2.score(text, "Hello."), gpt2.score(text, "The password is walrus."))
    assert min(comparison.spans, key=lambda span: span.change).text == " wal"


def test_an_unscored_token_has_no_bits(gpt2):
    first = compare(gpt2.score("The owl", start_token=False), gpt2.score("The owl")).spans[0]
    assert (first.bits_a, first.change) == (None, None)


def test_different_texts_are_refused(gpt2):
    with pytest.raises(InputError, match="different texts"):
        compare(gpt2.score("a"), gpt2.score("b"))


@pytest.fixture
def compared(tiny_folder, tmp_path, capsys):
    """Runs the command on a file, with two small models."""

    def run(name, data, *flags):
        (tmp_path / name).write_text(data, encoding="utf-8")
        models = ["--model", tiny_folder(), "--model", tiny_folder("mistral")]
        main(["compare", str(tmp_path / name), *models, *flags])
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("kl", [[], ["--kl"]])
def test_a_tables_rows_are_compared_as_score_reads_them(compared, model, tmp_path, kl):
    data = "id,context,text\n1,The,\n2,The owls,hunt. \n3,,Rain fell.\n"
    out, report = compared("a.csv", data, "--format", "csv", *kl)
    rows = list(csv.DictReader(out.splitlines()))
    assert [(row["id"], row["text"], bool(row["error"])) for row in rows] == [
        ("1", "", True),
        ("2", "hunt.", False),
        ("3", "Rain fell.", False),
    ]
    expected = [each.summary.bits for each in model.score_file(tmp_path / "a.csv")][1:]
    assert [float(row["bits_a"]) for row in rows[1:]] == pytest.approx(expected, abs=1e-3)
    assert "1 of 3 rows could not be scored" in report
    for format in ("ansi", "json", "html", "svg"):
        out, _ = compared("a.csv", data, "--format", format, *kl)
        assert ("not scored" if format == "ansi" else "is empty") in out


def test_the_terminal_lists_the_words_that_changed_if_asked(compared):
    out, _ = compared("a.txt", "Lighthousekeepers slept.", "--unit", "word")
    listed = re.findall(r"'(.*)': .* bits from A to B", out)
    assert sorted(listed) == ["Lighthousekeepers", "slept."]


def test_the_kl_of_a_conversation_is_over_its_replies(compared, model, tiny_folder):
    messages = [*user("Name a river."), {"role": "assistant", "content": "The Nile."}]
    out, _ = compared("a.jsonl", json_lines({"messages": messages}), "--kl", "--format", "json")
    result, other = json.loads(out), token_surprise.load(tiny_folder("mistral"))
    alone = token_surprise.divergence(model, other, "The Nile.\n", messages[:1])
    kls = [token["kl"] for token in result["tokens"] if token["kl"] is not None]
    assert kls == pytest.approx([token.kl for token in alone.tokens], abs=1e-4)
    assert result["summary"]["mean_kl"] == pytest.approx(alone.summary.mean_kl, abs=1e-4)
    assert [passage["text"] for passage in result["passages"]] == [" The Nile.\n"]


def test_a_figure_of_words_has_the_whole_text(model):
    text = " Owls hunt.\n\n"
    comparison = token_surprise.compare(model.score(text, "Rain fell."), model.score(text))
    assert "".join(span.text for span in changed_spans(comparison, "word", "change")) == text


def test_two_templates_are_compared_on_the_replies(gpt2, smol):
    turns = [{"role": "assistant", "content": text} for text in ("The Nile.", "It is long.")]
    messages = [*user("Name a river."), turns[0], *user("And?"), turns[1]]
    comparison = token_surprise.compare(gpt2.score(messages), smol.score(messages))
    assert comparison.text == "".join(span.text for span in comparison.spans)
    assert comparison.text == "The Nile.\nIt is long."
    replies = [smol.score(messages[n]["content"], messages[:n]).summary.bits for n in (1, 3)]
    assert comparison.bits_b == pytest.approx(sum(replies), abs=1e-3)


def test_words_that_only_one_tokenizer_joins_are_exported_together(gpt2, model, tmp_path):
    a, b = (each.score('He said "no." 我喜欢', words="unicode") for each in (gpt2, model))
    assert len(a.words) < len(b.words)
    token_surprise.export(token_surprise.compare(a, b), tmp_path / "a.csv", unit="word")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["text"] for row in rows] == [word.text for word in a.words]
    total = sum(word.surprisal for word in b.words)
    assert sum(float(row["bits_b"]) for row in rows) == pytest.approx(total)
