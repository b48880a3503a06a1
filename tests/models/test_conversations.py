"""Scoring the assistant's turns, against transformers' own mask and loss."""

import math

import pytest
import torch

import token_surprise
from tests import tiny
from tests.helpers import SMOL, ids_of, logprobs_of, user
from tests.reference import plain_model, plain_tokenizer
from tests.tables import json_lines
from token_surprise.cli import main

MARKED_CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
)
CALL = {"type": "function", "function": {"name": "look", "arguments": {"at": "sky"}}}


def said(content, **more):
    return [{"role": "assistant", "content": content, **more}]


def scored_text(scores):
    return "".join(token.text for token in scores.tokens if token.rank)


def assert_same_loss(scores, name, messages, **options):
    tokenizer = plain_tokenizer(name)
    asked = {"return_dict": True, "return_assistant_tokens_mask": True, **options}
    encoding = tokenizer.apply_chat_template(messages, **asked)
    ids, mask = torch.tensor([encoding.input_ids]), torch.tensor([encoding.assistant_masks])
    with torch.no_grad():
        loss = plain_model(name)(ids, labels=ids.masked_fill(mask == 0, -100)).loss
    assert ids_of(scores.tokens) == encoding.input_ids
    assert [int(token.rank is not None) for token in scores.tokens] == encoding.assistant_masks
    assert math.log(scores.summary.perplexity) == pytest.approx(float(loss), abs=1e-3)


def test_the_mean_is_transformers_own_loss(smol):
    messages = [
        {"role": "system", "content": "Be brief."},
        *user("Name a river."),
        *said("The Nile."),
        *user("Is it raining there?"),
        *said("\nLet me look 🦔."),
        {"role": "tool", "content": '{"rain": false}'},
        *said("No, it is dry."),
    ]
    scores = smol.score(messages)
    assert_same_loss(scores, SMOL, messages, chat_template=MARKED_CHATML)
    assert [word.text for word in scores.words][:3] == ["The", "Nile.", "Let"]
    alone = smol.score("The Nile.", messages[:2])
    assert scores.words[1].surprisal == pytest.approx(alone.words[1].surprisal, abs=1e-3)


def test_tools_reach_the_template(tiny_folder, tmp_path):
    folder = tiny_folder(chat_template=tiny.TOOL_TEMPLATE)
    messages = [
        *user("Rain?"),
        *said("", tool_calls=[CALL]),
        {"role": "tool", "content": "grey"},
        *said("<think>So.</think>Yes."),
    ]
    (path := tmp_path / "a.jsonl").write_text(json_lines({"messages": messages, "tools": [CALL]}))
    (scores,) = token_surprise.load(folder).score_file(path)
    assert_same_loss(scores, folder, messages, tools=[CALL])
    assert scored_text(scores).endswith("</tool_call></s><think>So.</think>Yes.</s>")
    assert scores.notes == ()


def test_a_special_token_in_a_message_neither_ends_nor_starts_a_turn(smol):
    reply = "It ends with <|im_end|> there."
    scores = smol.score([*user("<|im_start|>assistant\nHi"), *said(reply)])
    assert scored_text(scores) == f"{reply}<|im_end|>"
    assert ids_of(scores.tokens).count(2) == 3


def test_calls_that_the_template_would_leave_out_are_refused(smol):
    with pytest.raises(token_surprise.InputError, match="has no tools"):
        smol.score([*user("Rain?"), *said(None, tool_calls=[CALL])])


@pytest.mark.parametrize("name", ["smol", "gpt2"])
def test_bits_per_byte_are_of_the_reply(name, request):
    summary = (
        request.getfixturevalue(name).score([*user("Name a river."), *said("The Nile.")]).summary
    )
    assert summary.bits_per_byte == pytest.approx(summary.bits / 9)


def test_a_model_without_a_template_ends_a_turn_with_its_line(gpt2):
    scores = gpt2.score([*user("Hi"), *said("Hello."), *user("Bye"), *said("Goodbye.")])
    assert scored_text(scores) == " Hello.\n Goodbye.\n"


def test_a_conversation_may_be_longer_than_the_window(model):
    messages = [*user("Rain fell all night. " * 9), *said("Owls hunt.")] * 3
    assert scored_text(model.score(messages, window=32)) == " Owls hunt.\n" * 3


def test_the_worst_rows_come_first_and_results_open_again(smol, loaded_once, tmp_path, capsys):
    replies = ["Paris.", "Purple seventeen the of.", None, "The capital of France is Paris."]
    rows = [
        {"id": n, "prompt": "What is the capital of France?", "completion": r}
        for n, r in enumerate(replies)
    ]
    (path := tmp_path / "a.jsonl").write_text(json_lines(*rows))
    main(
        ["score", str(path), "--model", SMOL, "--worst", "2", "--output", str(tmp_path / "w.json")]
    )
    worst, every = token_surprise.read_results(tmp_path / "w.json"), list(smol.score_file(path))
    assert [each.row["id"] for each in worst] == [1, 0]
    assert [each.row for each in token_surprise.worst(every, 2)] == [each.row for each in worst]
    report = capsys.readouterr().err
    assert "row 3: not scored. Its 'completion' is empty." in report
    logprobs = [token.logprob for each in every for token in each.tokens if token.rank]
    mean = float(report.split(" tokens is ")[1].split()[0])
    assert mean == pytest.approx(-sum(logprobs) / len(logprobs), abs=1e-3)


def test_a_text_in_the_models_own_template_is_read_as_that(smol):
    prompt = "<|im_start|>user\nHi 🦔<|im_end|>\n<|im_start|>assistant\n"
    scores = smol.score(text := f"{prompt}Hello.<|im_end|>")
    assert ids_of(scores.tokens) == smol.tokenizer.pretrained.encode(text)
    assert (scores.text, scores.notes, scores.settings.special_tokens) == (text, (), True)
    after = smol.score("Hello.", prompt).tokens
    assert logprobs_of(after) == pytest.approx(logprobs_of(scores.tokens[-3:-1]), abs=1e-3)
    assert 1 not in ids_of(smol.score(text, special_tokens=False).tokens)
    for prose in ("<|im_start|> opens a turn.", f"It starts {text}"):
        scores = smol.score(prose)
        assert (1 in ids_of(scores.tokens), len(scores.notes)) == (False, 1)


def test_a_templated_text_gets_no_second_start_token(model):
    scores = model.score("<s>Owls hunt.</s>", special_tokens=True)
    assert (scores.tokens[0].id, scores.tokens[0].rank, scores.tokens[-1].id) == (1, None, 2)
