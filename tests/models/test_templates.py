"""The ways in which real chat templates differ. Each small one here has its family's layout."""

import json
from datetime import date

import httpx
import pytest
from transformers import AutoTokenizer

import token_surprise
from tests import tiny
from tests.families import template
from tests.helpers import Passes, user
from tests.models.http.test_families import ARGUMENTS, LOOK, says
from tests.reference import assert_matches_plain, plain_model

TURN = "<s>{{ m.role }}\n{{ m.content }}CALLS</s>"
CALL = {"id": "a1b2c3d4f", "function": {"name": "look", "arguments": {"at": "sea"}}}
CALLING = [
    *user("Hi"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "Calm.", "tool_call_id": CALL["id"]},
    {"role": "assistant", "content": "Yes."},
]


@pytest.fixture
def load(tmp_path):
    def load(chat_template, special=(), end_tokens=(), **options):
        tiny.save(tmp_path, "llama", chat_template, vocab_size=400, max_position_embeddings=1024)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        tokenizer.add_tokens(list(special), special_tokens=True)
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.save_pretrained(tmp_path)
        ends = [2, *tokenizer.convert_tokens_to_ids(list(end_tokens))]
        (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
        return token_surprise.load(tmp_path, device="cpu", cache_mb=0, **options)

    return load


def said(content, **more):
    return {"role": "assistant", "content": content, **more}


def scored_turns(scores):
    return [scores.text[turn.start : turn.end] for turn in scores.turns if turn.is_scored]


DATED = template(
    TURN,
    "<s>assistant\n",
    before="{% macro today() %}{{ strftime_now('%A %-d %b %Y') }}{% endmacro %}"
    "{% if strftime_now is defined %}{{ today() }}{% endif %}",
)


def test_a_template_is_told_one_date_which_the_result_records(load, tmp_path):
    model = load(DATED)
    scores = model.score([*user("Hi"), said("Yes.")])
    assert scores.text.startswith("Thursday 1 Jan 2026<s>")
    reply = model.chat(user("Hi"), max_new_tokens=1)
    assert (
        model.tokenizer.vocabulary.spell_out(reply.prompt_ids).strip().startswith("Thursday 1 Jan")
    )
    recorded = [scores, model.score("Yes.", user("Hi")), model.score("Yes.")]
    assert [each.settings.template_date for each in recorded] == ["2026-01-01", "2026-01-01", None]
    for ending in ("json", "csv", "svg"):
        token_surprise.export(scores, path := tmp_path / f"out.{ending}")
        assert "2026-01-01" in path.read_text()


def test_another_date_can_be_chosen(load):
    conversation = [*user("Hi"), said("Yes.")]
    assert load(DATED, template_date="2024-07-26").score(conversation).text[:13] == "Friday 26 Jul"
    scores = load(DATED, template_date="today").score(conversation)
    assert scores.settings.template_date == date.today().isoformat()
    with pytest.raises(token_surprise.InputError, match="template_date"):
        load(DATED, template_date="26/07/2024")


@pytest.mark.parametrize(
    ("closed", "opened", "closing"),
    [
        ("<think></think>", "<think>", "</think>"),  # DeepSeek-V3.1
        ("</think>", "<think>", "</think>"),  # DeepSeek-V4
        ("<think>\n</think>", "<think>\n", "</think>"),
        ("<think>\n\n</think>\n\n", "<think>\n", "\n</think>\n\n"),
    ],
)
def test_reasoning_is_scored_in_the_block_that_a_template_would_close(
    closed, opened, closing, load
):
    empty = "{{ " + repr(closed) + " }}"
    turn = "<s>{{ m.role }}\n{% if m.role == 'assistant' %}" + empty + "{% endif %}"
    turn += "{{ m.content.split('</think>')[-1] }}</s>"
    model = load(template(turn, f"<s>assistant\n{empty}"))
    scores = model.score([*user("Hi"), said("Yes.", reasoning_content="Hm.")])
    assert scores.text == f"<s>user\nHi</s><s>assistant\n{opened}Hm.{closing}Yes.</s>"
    assert scored_turns(scores) == [f"Hm.{closing}Yes.</s>"]
    before = model.tokenizer.encode_parsing_special("<s>user\nHi</s><s>assistant\n")
    tokens = model.score("<think>Hm.</think>Yes.", user("Hi")).tokens
    assert_matches_plain(tokens, plain_model(model.name), before)


def test_a_turn_that_ends_with_the_next_roles_token_is_scored_with_it(load):
    """This is GLM's layout."""
    turn = "{% if m.role == 'tool' %}<|observation|>{% else %}<|{{ m.role }}|>{% endif %}"
    written = "{{ f.name }}{{ f.arguments | tojson }}"
    ends = ["<|user|>", "<|observation|>"]
    chat_template = template(turn + "\n{{ m.content }}CALLS", "<|assistant|>", written)
    model = load(chat_template, ["<|assistant|>", *ends], ends)
    scores = model.score([*CALLING, *user("And?"), said("No.")])
    assert scored_turns(scores) == [
        'look{"at": "sea"}<|observation|>',
        "Yes.<|user|>",
        "No.<|user|>",
    ]
    assert scores.text.count("<|user|>") == 3
    ids = [token.id for token in scores.tokens]
    assert_matches_plain(scores.tokens[-1:], plain_model(model.name), ids[:-1])


@pytest.mark.parametrize(
    "written", ["{{ f.name + ' ' + f.arguments }}", "{{ f.name }} {{ f.arguments }}"]
)
def test_a_template_that_wants_arguments_as_text_gets_json(written, load):
    model = load(template(TURN, "<s>assistant\n", written))
    assert scored_turns(model.score(CALLING))[0] == 'look {"at": "sea"}</s>'


WITH_ID = "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}"
NUMBERED = "[TOOL_CALLS]{{ f.name }}:{{ loop.index0 }}[ARGS]{{ f.arguments | tojson }}"
ID_FIRST = "[TOOL_CALLS]{{ call.id }}[CALL_ID]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"


@pytest.mark.parametrize(
    ("written", "heads"),
    [
        (WITH_ID, ["look[CALL_ID]Zx81Qw0pA", "look"]),  # Mistral Small 3.2
        (NUMBERED, ["look:3", "look:4"]),  # Kimi K2
        (ID_FIRST, ["Zx81Qw0pA[CALL_ID]look"]),
    ],
)
def test_a_call_is_read_whatever_id_the_model_gives_it(written, heads, load, serve, monkeypatch):
    model = load(template(TURN, "<s>assistant\n", written), ["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"])
    calls = "".join(f"[TOOL_CALLS]{head}[ARGS]{json.dumps(ARGUMENTS)}" for head in heads)
    says(model, calls, monkeypatch)
    asked = {"messages": user("Hi"), "tools": [LOOK], "temperature": 0}
    (choice,) = httpx.post(f"{serve(model)}v1/chat/completions", json=asked).json()["choices"]
    found = [json.loads(each["function"]["arguments"]) for each in choice["message"]["tool_calls"]]
    assert (found, choice["message"]["content"] or None) == ([ARGUMENTS] * len(heads), None)


REFUSING = "{% if m.role == 'system' and WHEN %}{{ raise_exception('No.') }}{% endif %}" + TURN
DROPPING = "{% if not (m.role == 'system' and WHEN) %}" + TURN + "{% endif %}"


@pytest.mark.parametrize(
    ("turn", "when", "expected"),
    [
        (REFUSING, "false", "system A|system B|user Hi|assistant Yes.|system C|user And?|"),
        (REFUSING, "not loop.first", "system A B|user Hi|assistant Yes.|user C And?|"),
        (DROPPING, "not loop.first", "system A B|user Hi|assistant Yes.|user C And?|"),
        (REFUSING, "true", "user A B Hi|assistant Yes.|user C And?|"),
        (DROPPING, "true", "user A B Hi|assistant Yes.|user C And?|"),
    ],
    ids=["takes all", "refuses later", "drops later", "refuses all", "drops all"],
)
def test_no_system_message_is_refused_or_lost(turn, when, expected, load, serve, monkeypatch):
    model = load(template(turn.replace("WHEN", when), ""))
    passes, (b, c) = Passes(model, monkeypatch), ({"role": "developer", "content": x} for x in "BC")
    items = [b, *user("Hi"), said("Yes."), c, *user("And?")]
    asked = {"instructions": "A", "input": items, "max_output_tokens": 1}
    assert httpx.post(f"{serve(model)}v1/responses", json=asked).is_success
    chunk = passes.pieces[0][0]
    prompt = model.tokenizer.vocabulary.spell_out(chunk.ids[: chunk.stop])
    assert " ".join(prompt.replace("<s>", "").replace("</s>", "|").split()) == expected
