"""Checking a model on the user's own machine, against plain transformers and its tokenizer.json."""

import gc
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import TypeVar

import numpy as np

from inference.backends.factory import reference_loader
from inference.generation import prompt_ids
from inference.load import load_model
from inference.model import Model
from inference.records import Record
from inference.results.tokens import Token
from inference.settings import LoadOptions
from inference.text.tokenizer import Tokenizer

TEXT = (
    "The ferry left the island at six, before the shops had opened. Most of the passengers slept, "
    "but a girl in a yellow coat stood at the rail and counted the gulls. Her grandfather had told "
    "her that there would be one for every mile to the mainland, and she meant to prove him wrong. "
    "By seven she had reached 43, and the harbour was still nowhere to be seen.\n\n"
    "A lighthouse works by bending light. Its lens is built from rings of glass, each cut at a "
    "slightly different angle, so that rays which would have gone up or down are sent out towards "
    "the horizon instead. A small lamp can then be seen from twenty miles away.\n\n"
    "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n"
    "    return total / len(values)\n\n"
    "To make the soup, fry two onions in butter until they are soft. Add the potatoes, cover them "
    "with water, and let it all simmer for half an hour."
)
# Where tokenizers differ: digits, runs of spaces, line breaks, capitals, accents and scripts.
TOKENIZER_TEXTS = (
    TEXT,
    "Steps:\n\n1. Boil water.\n\n2. Add tea.",
    "x =  42",
    "  In 2024,   1234567 people paid $3.50 (12½%) each. ",
    "\tif a:\r\n\t\treturn  b\n\n\n    # done.\n/next\n",
    "I'LL say it's 'The' iPhone, McDonald's or NaOH.",
    "café, cafe\u0301, ﬁn, Ａ\u00a0b",
    "Привет, мир! Γειά σου. مرحبا ١٢٣ שלום",
    "世界は広い。 안녕하세요 नमस्ते दुनिया สวัสดี 🦔",
)
PROMPT_TOKENS = 16
REPLY_TOKENS = 32
# For each precision: which of the errors is judged, and its tolerance in nats.
TOLERANCES = {"exact": ("largest_error", 0.001), "fast": ("mean_error", 0.25)}
# Pythia magnifies float32's rounding, so that transformers differs from itself by more than that.
# So an error up to a bound is allowed if it is within a multiple of that noise.
LARGEST_NOISY_ERROR = 0.02
NOISE_MULTIPLE = 3

Value = TypeVar("Value")


@dataclass(frozen=True)
class Outcome(Record):
    """The times of scoring or generating, and the errors of its log-probabilities in nats."""

    tokens: int
    mean_error: float
    largest_error: float
    seconds: float
    plain_seconds: float


@dataclass(frozen=True)
class Tokenizing(Record):
    """Our token ids, beside those that the tokenizers library gives from the model's file."""

    texts: int
    differing: list[str]


@dataclass(frozen=True, kw_only=True)
class Check(Record):
    """The report of the `check` command."""

    model: str
    device: str
    engine: str
    precision: str | None
    dtype: str | None
    quantize: str | None
    notice: str | None
    reference: str  # how plain transformers computed
    versions: dict[str, str]
    tokenizing: Tokenizing | None  # None if the ids come from no tokenizer.json
    scoring: Outcome
    generating: Outcome
    # How far transformers' one pass is from its own token by token, if we needed to know.
    noise: float | None
    judged_by: str
    tolerance: float
    passed: bool


def run_check(options: LoadOptions) -> Check:
    """Score and generate with our engine and with plain transformers, and compare them.

    The two load one after the other, because both may not fit in memory.
    """
    load_plain = reference_loader(options)
    # Without the prefix cache, a timed run cannot reuse the work of its warm-up.
    model = load_model(replace(options, cache_mb=0))
    info = model.info
    info.check_causal()
    ids = prompt_ids(model.tokenizer, TEXT)[: info.context_length]
    prompt = ids[:PROMPT_TOKENS]
    scores, scoring_time = _warm_up_and_time(
        partial(model.score, ids, start_token=False, window=len(ids))
    )
    reply, reply_time = _warm_up_and_time(partial(_greedy_reply, model, prompt))
    tokenizing = compare_tokenizer(options, model.tokenizer)
    del model
    gc.collect()

    plain = load_plain()
    expected, plain_scoring_time = _warm_up_and_time(partial(plain.score, ids))
    scored_tokens = scores.tokens[1:]  # nothing predicts the first one
    scoring = _outcome(scored_tokens, expected, scoring_time, plain_scoring_time)
    expected_reply = plain.score_as_reply(prompt, [token.id for token in reply])
    _, plain_reply_time = _time(partial(plain.generate, prompt, len(reply)))
    generating = _outcome(reply, expected_reply, reply_time, plain_reply_time)

    # An "exact" engine in another dtype, such as 8 bits, rounds in a way that transformers cannot
    # copy, so it gets the looser tolerance.
    is_exact = info.precision == "exact" and info.dtype == "float32"
    judged_by, tolerance = TOLERANCES["exact" if is_exact else "fast"]
    error = max(getattr(scoring, judged_by), getattr(generating, judged_by))
    noise = None
    if is_exact and tolerance < error <= LARGEST_NOISY_ERROR:
        # A small excess may be float32's noise, as with Pythia. Measure that as the distance of
        # transformers' token-by-token scores from its own single pass.
        first_id, *later_ids = ids
        token_by_token = plain.score_as_reply([first_id], later_ids)
        noise = float(np.abs(np.subtract(expected, token_by_token)).max())
        tolerance = max(tolerance, NOISE_MULTIPLE * noise)
    tokenizer_agrees = tokenizing is None or not tokenizing.differing
    return Check(
        model=info.model,
        device=f"{info.device} ({plain.device_name})",
        engine=info.engine,
        precision=info.precision,
        dtype=info.dtype,
        quantize=info.quantize,
        notice=info.notice,
        reference=plain.arithmetic,
        versions=_versions(),
        tokenizing=tokenizing,
        scoring=scoring,
        generating=generating,
        noise=noise,
        judged_by=judged_by,
        tolerance=tolerance,
        passed=error <= tolerance and tokenizer_agrees,
    )


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "transformers", "tokenizers")}
    return {"python": platform.python_version(), **libraries, "system": platform.platform()}


def compare_tokenizer(options: LoadOptions, ours: Tokenizer) -> Tokenizing | None:
    """Compare our ids with those of the model's tokenizer.json. Return None if it has none."""
    # transformers takes seconds to import, and the command line's help needs this module.
    from inference.hub.source import find_source
    from inference.hub.tokenizer_files import tokenizer_source
    from inference.hub.tokenizer_json import find_tokenizer_json, read_tokenizer_json

    path = find_tokenizer_json(tokenizer_source(options, find_source(options)), ours.pretrained)
    if path is None:
        return None
    reference = read_tokenizer_json(path)

    def differs(text: str) -> bool:
        expected = reference.encode(text, add_special_tokens=False).ids
        return ours.encode(text) != expected or ours.encode_parsing_special(text) != expected

    return Tokenizing(len(TOKENIZER_TEXTS), list(filter(differs, TOKENIZER_TEXTS)))


def _greedy_reply(model: Model, prompt: list[int]) -> list[Token]:
    return list(model.generate(prompt, max_new_tokens=REPLY_TOKENS, temperature=0, ignore_eos=True))


def _warm_up_and_time(work: Callable[[], Value]) -> tuple[Value, float]:
    """Run `work` twice, and return the second run's result and seconds."""
    work()  # a first run compiles kernels and records graphs
    return _time(work)


def _time(work: Callable[[], Value]) -> tuple[Value, float]:
    """Return the work's result, and the seconds that it took."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def _outcome(
    tokens: Sequence[Token], expected: list[float], seconds: float, plain_seconds: float
) -> Outcome:
    """Compare the tokens' log-probabilities with those `expected` from plain transformers."""
    logprobs = np.array([token.logprob for token in tokens])
    errors = np.abs(logprobs - expected)
    return Outcome(len(errors), float(errors.mean()), float(errors.max()), seconds, plain_seconds)
