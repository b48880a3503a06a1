"""What comes next: against plain transformers, the real sampler, and a search by brute force."""

import itertools
import json
import math
import re
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import token_surprise
from inference.analyses.choices import choose_in_place
from inference.analyses.next import NextOptions, next_words
from inference.analysis import finish
from inference.errors import InputError
from inference.limits import Limits
from inference.scoring.scorable import OpenText
from inference.settings import ScoreOptions
from tests import tiny
from tests.helpers import GPT2, PROSE, SMOL, ids_of, logprobs_of, user
from tests.reference import plain_logprobs, plain_model, plain_tokenizer
from token_surprise.cli import main

OPENING = "The capital of Australia is"


def close(expected, tolerance=1e-3):
    return pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("text", [OPENING, "", PROSE, "def f(x):\n"])
@pytest.mark.parametrize(("fixture", "name"), [("gpt2", GPT2), ("smol", SMOL)])
def test_tokens_are_those_of_plain_transformers(fixture, name, text, request):
    model = request.getfixturevalue(fixture)
    ids = [model.tokenizer.start_id, *plain_tokenizer(name).encode(text, add_special_tokens=False)]
    row = plain_logprobs(plain_model(name), ids)[-1]
    found = model.next_tokens(text, count=12)
    assert logprobs_of(found.guesses) == close(np.sort(row)[::-1][:12])
    assert logprobs_of(found.guesses) == close(row[ids_of(found.guesses)])
    assert found.rest == close(np.exp(np.sort(row)[:-12]).sum())
    assert found.entropy == close(-(np.exp(row) @ row) / math.log(2), 2e-3)


@pytest.mark.parametrize(
    ("text", "context", "options"),
    [
        ("Rain fell", "", {}),
        ("Rain fell", "", {"start_token": False}),
        ("fell all", "Rain", {}),
        ("fell all", "Rain ", {"joiner": "\n"}),
        ("The Nile is", user("Name a river."), {}),
        ("Rain fell all night. " * 9 + "The", "", {"window": 16, "stride": 5}),
        ("Rain fell all night. " * 200 + "The", "Owls hunt.", {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_guess_has_the_number_that_scoring_gives_it(model, text, context, options):
    for guess in model.next_tokens(text, 3, context=context, **options).guesses:
        last = model.score(OpenText(text, [guess.id]), context, **options).tokens[-1]
        assert (last.id, last.logprob) == (guess.id, close(guess.logprob))


@pytest.mark.parametrize("context", ["The capital of", "The capital of "])
def test_a_guess_that_is_typed_after_the_text_has_that_number_too(gpt2, context):
    for text, typed in [
        ("Australia is", "Australia is{}"),
        ("", "{}"),
        ("Australia.\n\n", "Australia.\n\n{}"),
    ]:
        guess = gpt2.next_tokens(text, context=context).guesses[0]
        scores = gpt2.score(typed.format(guess.text).lstrip(), context)
        assert scores.tokens[-1].logprob == close(guess.logprob)


def test_a_single_space_at_the_end_belongs_to_the_next_token(gpt2):
    assert gpt2.next_tokens(f"{OPENING} ").guesses == gpt2.next_tokens(OPENING).guesses
    assert gpt2.next_tokens(f"{OPENING}  ").text == f"{OPENING} "
    quoted, spaced = (gpt2.next_words(each, 1).guesses[0] for each in ('He said, "', 'He said, " '))
    assert quoted.logprob > spaced.logprob + 2  # after a quotation mark, a space is unlikely


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.5, "top_k": 0, "top_p": 0.8},
        {"temperature": 0.2, "top_k": 0, "top_p": 1.0},
        {"temperature": 1.0, "top_k": 4, "top_p": 1.0, "min_p": 0.5},
        {"temperature": 2.0, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.8},
    ],
)
def test_after_sampling_is_what_a_reply_and_transformers_get(gpt2, settings):
    text = "the cat and the dog and"
    ids = [gpt2.tokenizer.start_id, *plain_tokenizer(GPT2).encode(text)]
    found = gpt2.next_tokens(text, **settings)
    own = [guess.after_sampling for guess in found.guesses]
    first = next(gpt2.generate(ids, show_sampling=True, alternatives=10, **settings))
    assert own == close(first.after_sampling[1:])
    theirs = plain_model(GPT2).generate(
        torch.tensor([ids]),
        **{"do_sample": True, "max_new_tokens": 1, "pad_token_id": 0, **settings},
        output_scores=True,
        return_dict_in_generate=True,
    )
    chances = theirs.scores[0][0].double().softmax(0)[ids_of(found.guesses)]
    assert own == close(chances.tolist())
    assert found.rest_after_sampling == close(1 - chances.sum().item())
    assert gpt2.next_tokens(text).guesses[0].after_sampling is None


def small_tokenizer(kind):
    """It knows so few tokens that every sequence of four can be tried."""
    tokenizer = Tokenizer(models.BPE())
    if kind == "byte-level":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(vocab_size=15, special_tokens=["<unk>", "<s>", "</s>"])
    tokenizer.train_from_iterator(["ab ab ab a b ba a-b b'a é. ab a"] * 3, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>"
    )


def brute_force(module, tokenizer, text, space):
    """Give each word of up to six characters and four tokens its probability."""
    before = [1, *tokenizer.encode(text)]
    spelled = [tokenizer.decode([*tokenizer.encode("a"), n])[1:] for n in range(len(tokenizer))]
    goes_on = np.array([bool(re.match(r"['-]?[abé\ufffd]|['-]$", each)) for each in spelled])
    found = {}
    for length in range(1, 7):
        for word in map("".join, itertools.product("abé-'", repeat=length)):
            if not re.fullmatch(r"[abé]+(['-][abé]+)*", word):
                continue
            ids = [1, *tokenizer.encode(text + space + word)]
            if len(ids) <= len(before) + 4:
                rows = plain_logprobs(module, ids)
                own = sum(rows[n - 1, ids[n]] for n in range(len(before), len(ids)))
                found[word] = own + math.log(np.exp(rows[-1][~goes_on]).sum())
    return found


@pytest.mark.parametrize("kind", ["byte-level", "SentencePiece"])
def test_words_are_those_of_a_search_by_brute_force(kind, tmp_path):
    tokenizer = small_tokenizer(kind)
    tokenizer.save_pretrained(tmp_path)
    module = tiny.build("llama", vocab_size=len(tokenizer)).eval()
    module.save_pretrained(tmp_path)
    model = token_surprise.load(tmp_path, device="cpu")
    lengths = set()
    for text, space in [("ab a", " "), ("b.", " "), ("", "")]:
        expected = brute_force(module, tokenizer, text, space)
        best = sorted(expected, key=expected.get, reverse=True)[:8]
        found = model.next_words(text, count=8, search_limit=3000)
        assert [guess.text for guess in found.guesses] == best
        assert logprobs_of(found.guesses) == close([expected[word] for word in best])
        assert found.certain == 8 and not found.notes
        assert sum(map(math.exp, expected.values())) <= 1
        lengths |= {len(tokenizer.encode(word)) for word in best}
    assert max(lengths) > 2


def test_a_word_may_take_several_tokens_and_is_apart_from_a_longer_one(gpt2):
    words = {each.text: each.logprob for each in gpt2.next_words("The actor Arnold").guesses}
    assert len(gpt2.tokenizer.encode(" Schwarzenegger's")) > 1 and "Schwarzenegger's" in words
    text = "He is a"
    (well,) = (each for each in gpt2.next_words(text, 60).guesses if each.text == "well-known")
    (choice,) = gpt2.score_choices(text, ["well-known"])
    assert choice.logprob - 0.1 < well.logprob < choice.logprob
    (alone,) = (each for each in gpt2.next_words(text, 60).guesses if each.text == "well")
    assert alone.logprob < gpt2.score_choices(text, ["well"])[0].logprob - 0.5


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Доброе утро, мой", "[а-я]+"),
        ("我的朋友，你", "[\u4e00-\u9fff]+"),
        ("It was in 19", r"\w+"),
    ],
)
def test_words_of_other_scripts_are_whole_characters(smol, text, word):
    found = smol.next_words(text, 3)
    assert found.certain >= 1 and re.fullmatch(word, found.guesses[0].text)


def test_a_search_that_reaches_its_limit_says_how_far_it_is_certain(gpt2):
    whole, cut = (gpt2.next_words(OPENING, search_limit=limit) for limit in (None, 5))
    assert 0 < cut.certain < 10 == whole.certain
    assert f"only the first {cut.certain} of these" in cut.notes[0]
    assert logprobs_of(cut.guesses[: cut.certain]) == close(
        logprobs_of(whole.guesses)[: cut.certain]
    )
    job = gpt2.job(limits=Limits(limit_search=5))
    served = finish(next_words(job, OPENING, "", ScoreOptions(), NextOptions(search_limit=10**6)))
    assert served.certain == cut.certain


def test_words_follow_a_text_that_fills_the_context(model):
    found = model.next_words("Rain fell all night. " * 200 + "The", 2, search_limit=40)
    assert found.guesses and 0 < found.rest < 1


def test_your_own_words_at_the_end_have_the_guesses_numbers(gpt2):
    guess = gpt2.next_tokens(OPENING).guesses[0]
    for text in (OPENING, f"{OPENING} "):
        asking = choose_in_place(gpt2.job(), OpenText(text), "", ScoreOptions(), None, ["home"])
        assert (guess.text, finish(asking).choices[0].logprob) == (" home", close(guess.logprob))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("", 3), {"start_token": False}, "nothing to go on from"),
        (("a", 0), {}, "count must be a whole number of at least 1"),
        ((user("Hi"),), {}, "messages go in `context`"),
        (([10**6],), {}, "has no token"),
        (("a",), {"temprature": 1}, "no setting 'temprature'"),
    ],
)
def test_bad_input_is_named(model, arguments, options, message):
    for method in (model.next_tokens, model.next_words):
        with pytest.raises(InputError, match=message):
            method(*arguments, **options)


def test_a_masked_model_says_what_it_cannot_do(bert):
    for method in (bert.next_tokens, bert.next_words):
        with pytest.raises(InputError, match="cannot predict what comes next"):
            method(OPENING)
    with pytest.raises(InputError, match="cannot predict what comes next"):
        bert.score(OPENING, completions="text")


def cell_of(found):
    return "; ".join(f"{each.text} {math.exp(each.logprob):.3g}" for each in found.guesses)


@pytest.mark.parametrize(
    ("table", "flags", "befores"),
    [
        ("sentence\nShe poured the *tea* slowly.\n*Owls* hunt.\n", [], ["She poured the", ""]),
        ("context,target\nShe poured the,tea\n", [], ["She poured the"]),
        ("item,region\n1,She poured\n1,the tea.\n", [], ["", "She poured"]),
        ('text\n"Owls hunt.\n\nRain"\n', ["--unit", "word"], ["", "Owls", "Owls hunt.\n\n"]),
    ],
)
def test_completions_are_the_next_words_in_a_rows_place(
    gpt2, loaded_once, tmp_path, table, flags, befores
):
    (source := tmp_path / "in.csv").write_text(table)
    asked = ["--model", GPT2, "--measures", "surprisal,completions", *flags]
    main(["score", str(source), *asked, "--output", str(tmp_path / "out.csv")])
    cells = pandas.read_csv(tmp_path / "out.csv")["completions"].tolist()
    assert cells == [cell_of(gpt2.next_words(before, 5)) for before in befores]


def test_completions_open_again_and_are_never_left_blank_in_silence(gpt2, tmp_path):
    scores = gpt2.score("tea", "She poured the", completions="text")
    token_surprise.export(scores, tmp_path / "a.json")
    assert token_surprise.read_results(tmp_path / "a.json")[0].completions == scores.completions
    with pytest.raises(InputError, match="completions='text'"):
        token_surprise.to_own_table(gpt2.score("tea"), "completions")


def test_the_command_lists_tokens_or_words_for_a_text_or_each_row(
    gpt2, loaded_once, tmp_path, capsys
):
    def printed(*flags):
        main(["next", "--model", GPT2, *map(str, flags)])
        return capsys.readouterr().out

    lines = printed("--text", OPENING, "--count", 3, "--top-k", 2).splitlines()
    assert re.fullmatch(r"·home +█+.? +6\.4% → +\d\d\.\d%", lines[0])
    assert lines[2].endswith("cut off") and lines[3].startswith("all others")
    empty = json.loads(printed("--text", "", "--format", "json"))
    assert empty == gpt2.next_tokens("").to_dict()

    (source := tmp_path / "in.csv").write_text(f"id,text\n7,{OPENING}\n8,\n")
    printed(source, "--unit", "word", "--count", 2, "--output", tmp_path / "out.csv")
    rows = pandas.read_csv(tmp_path / "out.csv")
    assert rows["id"].tolist() == [7, 7, 8] and "empty" in rows["error"][2]
    assert rows["guess"][:2].tolist() == [each.text for each in gpt2.next_words(OPENING, 2).guesses]

    picture = ElementTree.fromstring(printed("--text", "<b>&", "--format", "svg"))
    assert "<b>&" in "".join(picture.itertext()).replace("\n", "")
    with pytest.raises(SystemExit):
        printed("--text", "a", "--unit", "word", "--temperature", 1)
    assert "Sampling chooses tokens" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["presence_penalty", "frequency_penalty"])
def test_the_penalties_are_ordinary_sampling_settings(gpt2, loaded_once, capsys, name):
    prompt, module = plain_tokenizer(GPT2).encode("I like cats. I like"), plain_model(GPT2)
    reply = []
    for _ in range(12):
        counts = np.bincount(np.array(reply, int), minlength=module.config.vocab_size)
        penalty = 2 * (counts if name == "frequency_penalty" else counts > 0)
        reply.append(int((plain_logprobs(module, prompt + reply)[-1] - penalty).argmax()))
    greedy = {"temperature": 0, "max_new_tokens": 12}
    assert ids_of(gpt2.generate(prompt, **greedy, **{name: 2})) == reply
    assert ids_of(gpt2.generate(prompt, **greedy)) != reply
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in {**greedy, name: 2}.items()]
    main(["generate", "--model", GPT2, "--input", "I like cats. I like", *flags])
    assert capsys.readouterr().out == plain_tokenizer(GPT2).decode(reply) + "\n"
