"""Converting a hosted API's response, or "answer", to `Scores`.

A number that the host did not send is None, and is never estimated. A `Step` is one token of the
reply, and a `Guess` is one entry of that token's `top_logprobs`.
"""

import codecs
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from inference import VERSION
from inference.errors import InputError
from inference.files.formats.json_values import Values
from inference.files.input_file import File
from inference.hosted.response_parts import Guess, Reply, Step
from inference.hosted.saved_responses import Answer, answers_in, saved_values
from inference.hosted.split_characters import LOST, restore_characters
from inference.limits import NO_LIMITS, Limits
from inference.results.measures import summary_of
from inference.results.result import HOSTED, ScoreSettings
from inference.results.scores import Scores
from inference.results.tokens import Alternative, Summary, Token, Word
from inference.scoring.token_records import BITS_PER_NAT
from inference.scoring.words import find_words, unicode_cuts, word_rule

SETTINGS = ScoreSettings(
    revision=None,
    backend=HOSTED,
    precision=None,
    dtype=None,
    quantize=None,
    start_token=None,
    window=None,
    stride=None,
    token_surprise_version=VERSION,
)
CUT_SHORT = "The stream ends before the reply does."
UNCOVERED = "The host gave no numbers for some of the reply's text, which is left out."
BARE_CALLS = "The host gave no numbers for the tool calls."
# What a host may put into a reply's text, though the model never wrote it.
ADDED_BY_HOST = re.compile(r"\s|</?(reasoning|think|thinking|thought)>")


def from_response(response: Any) -> Scores | list[Scores]:
    """Return the scores in a hosted model's answer, as a list for several choices or requests.

    The answer may be a dict, the client's own object, a stream of either, their JSON, or its file.
    """
    results = list(scores_in(_values_of(response), file=None, limits=NO_LIMITS))
    return results[0] if len(results) == 1 else results


def _values_of(response: object) -> Values:
    """Return the JSON values, each with its number, in anything that `from_response` takes."""
    if isinstance(response, io.IOBase):
        response = response.read()
    if isinstance(response, os.PathLike):
        return saved_values(File.at(response))
    if isinstance(response, str):
        response = response.encode(errors="replace")
    if isinstance(response, bytes):
        return saved_values(File.holding("The response", response))
    value = _to_plain_data(response)
    is_stream = isinstance(value, Iterable) and not isinstance(value, dict)
    if is_stream:
        return enumerate(map(_to_plain_data, value), 1)
    return enumerate([value], 1)


def _to_plain_data(value: Any) -> Any:
    """Turn a client library's pydantic object into a dict, and leave anything else as it is."""
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else value


def scores_in(values: Values, file: str | None, limits: Limits) -> Iterator[Scores]:
    """Yield the scores of each choice of each answer.

    If there is only one answer and it cannot be scored, raise its error. If there are several, such
    an answer becomes a result with an error.
    """
    answers = answers_in(values, limits)
    first_two = list(islice(answers, 2))
    has_several = len(first_two) > 1
    if has_several:
        for answer in chain(first_two, answers):
            yield from _score_choices(answer, file, answer.line)
        return
    # If there is no answer at all, an empty one stands in, and gets the error "It holds no reply."
    only_answer = first_two[0] if first_two else Answer(line=None)
    results = list(_score_choices(only_answer, file, line=None))
    if all(result.error for result in results):
        raise InputError(f"{file or 'The response'} cannot be shown. {results[0].error}")
    yield from results


def _score_choices(answer: Answer, file: str | None, line: int | None) -> Iterator[Scores]:
    """Yield a result for each choice. An answer with none gives one, which has an error."""
    choices = answer.choices or {0: Reply(logprobs=[])}
    for index, reply in sorted(choices.items()):
        row: dict[str, Any] = {}
        if answer.custom_id is not None:
            row["custom_id"] = answer.custom_id
        if len(choices) > 1:
            row["choice"] = index
        origin: dict[str, Any] = {
            "file": file,
            "row_number": line,
            "row": row or None,
            "model": _without_surrogates(answer.model) or "an unnamed model",
            "context": "",
        }
        error = answer.error or _why_unscorable(reply)
        if error:
            text = _without_surrogates(reply.text)
            yield Scores.failed(**origin, text=text, settings=SETTINGS, error=error)
        else:
            yield _scores(reply, origin)


def _why_unscorable(reply: Reply) -> str | None:
    """Return why a reply cannot be shown, such as that it has no log-probabilities, or None."""
    were_not_requested = reply.logprobs is None
    are_missing_for_text = bool(reply.text) and not reply.logprobs
    if were_not_requested or are_missing_for_text:
        return f"It has no log-probabilities; make the request with {reply.logprobs_advice}."
    if not reply.logprobs and not reply.calls:
        return "It holds no reply."
    return None


def _without_surrogates(text: str) -> str:
    """Replace lone surrogates with U+FFFD. JSON can hold them, but UTF-8 cannot."""
    return text.encode(errors="surrogatepass").decode(errors="replace")


def _scores(reply: Reply, origin: dict[str, Any]) -> Scores:
    """Build a reply's result. `origin` holds the fields that say where it came from."""
    tokens = list(_tokens(reply))
    text = "".join(token.text for token in tokens)
    notes = []
    if not reply.has_ended:
        notes.append(CUT_SHORT)
    # The tokens must cover the reply's text, but may hold more, such as its reasoning.
    is_covered = _is_subsequence(ADDED_BY_HOST.sub("", reply.text), text)
    if not is_covered:
        notes.append(UNCOVERED)
    # Show tool calls that came without log-probabilities, as one unscored token at the end.
    if _has_calls_outside(reply, text):
        calls = _without_surrogates(reply.calls if text else reply.calls.lstrip())
        tokens.append(Token(None, calls, len(text), len(text) + len(calls)))
        text += calls
        notes.append(BARE_CALLS)

    rule = word_rule("auto", text)
    cuts: Sequence[int] = []
    word_notes: Sequence[str] = []
    if rule != "whitespace":  # some of it is in a script without spaces, such as Chinese
        cuts, word_notes = unicode_cuts(text, rule, [token.start for token in tokens])
    # A word must not span the end of the reasoning and the start of the reply, so cut there.
    if count := reply.reasoning_token_count:
        notes.append(f"The model's reasoning comes first, and ends with token {count:,}.")
        cuts = sorted({*cuts, tokens[count - 1].end})
    return Scores(
        **origin,
        text=text,
        settings=replace(SETTINGS, words=rule),
        notes=(*notes, *word_notes),
        summary=_summary(reply, text, tokens),
        tokens=tuple(tokens),
        words=tuple(_words(text, tokens, cuts)),
    )


def _summary(reply: Reply, text: str, tokens: Sequence[Token]) -> Summary:
    """Sum up the tokens, with None for each total that the host's numbers cannot give."""
    summary = summary_of(text, tokens)
    if _lacks_a_logprob(reply):  # a total over the other tokens would mislead
        return replace(summary, bits=None, perplexity=None, bits_per_byte=None)
    # A U+FFFD that the host's own text lacks is a split character that could not be restored.
    if LOST in text and LOST not in reply.reasoning + reply.text:
        return replace(summary, bits_per_byte=None)  # nobody knows how many bytes were lost
    return summary


def _is_subsequence(part: str, text: str) -> bool:
    """Tell whether the text has all of the part's characters, in their order."""
    remaining = iter(text)  # each search goes on from where the last one ended
    return all(character in remaining for character in part)


def _has_calls_outside(reply: Reply, token_text: str) -> bool:
    """Tell whether a reply has tool calls that its tokens do not cover.

    The test is whether the first function's name is absent from the tokens' text. The reasoning
    and the message are left out of that text, since they may mention the function: "I will search".
    """
    words = reply.calls.split()
    if not words:
        return False
    function_name = words[0]
    for prose in (reply.reasoning, reply.text):
        token_text = token_text.replace(prose.strip(), "", 1)
    return function_name not in token_text


def _lacks_a_logprob(reply: Reply) -> bool:
    """Tell whether any token lacks its log-probability, other than an echoed prompt's first."""
    steps = reply.logprobs or []
    # Only a plain completion can echo its prompt.
    is_echo = reply.is_plain_completion and steps[0].logprob is None
    if is_echo:
        steps = steps[1:]  # nothing predicts the first token of an echoed prompt
    return any(step.valid_logprob is None for step in steps)


def _words(text: str, tokens: Sequence[Token], cuts: Sequence[int]) -> Iterator[Word]:
    """Yield the words, with `surprisal_uncorrected` set and `surprisal` left as None.

    Words end at whitespace, and at the character offsets in `cuts`. The word-boundary correction
    needs whole distributions, which no host sends. A word with an unscored token has no surprisal.
    """
    # A NaN makes the sum of a word with an unscored token unknown.
    with_nans = [
        token if token.is_scored else replace(token, surprisal=math.nan) for token in tokens
    ]
    boundary_count = len(tokens) + 1  # one before each token, and one after the last
    no_corrections = [0.0] * boundary_count
    for word in find_words(text, with_nans, no_corrections, cuts):
        yield replace(word, surprisal=None, surprisal_uncorrected=word.surprisal)


def _tokens(reply: Reply) -> Iterator[Token]:
    """Yield the reply's tokens. A token has a rank only if the host lists it among the top k."""
    steps = reply.logprobs or []
    # A plain completion always lists the chosen token, if need be after the top k, where it would
    # get a false rank. `_alternatives` needs k to recognise that extra entry.
    top_k = _requested_top_k(steps) if reply.is_plain_completion else None
    start = 0
    for step, text in zip(steps, _token_texts(reply), strict=True):
        logprob = step.valid_logprob
        alternatives = _alternatives(step, top_k)
        # Every alternative has a logprob, so `or 0` only narrows the type.
        listed_logprobs = [alternative.logprob or 0 for alternative in alternatives]
        rank = None
        mass_above = None
        if logprob is not None and logprob in listed_logprobs:
            likelier = [other for other in listed_logprobs if other > logprob]
            rank = len(likelier) + 1
            mass_above = min(sum(map(math.exp, likelier)), 1.0)
        yield Token(
            step.id,
            text,
            start,
            start + len(text),
            logprob,
            surprisal=None if logprob is None else abs(logprob) * BITS_PER_NAT,
            rank=rank,
            mass_above=mass_above,
            alternatives=tuple(alternatives),
        )
        start += len(text)


def _requested_top_k(steps: Sequence[Step]) -> int:
    """Infer how many alternatives the request asked for, or return 0 if nothing shows it.

    If the chosen token is outside the top k, a host may list it as an extra, least likely entry.
    So a step whose chosen token is the least likely is skipped, as it may list k + 1 tokens.
    """
    lengths = [
        len(step.top_logprobs)
        for step in steps
        if step.valid_logprob is not None and not _chosen_is_least_likely(step)
    ]
    # If the lengths still differ, too low a k is safer: it may drop a rank, but gives no false one.
    return min(lengths, default=0)


def _token_texts(reply: Reply) -> list[str]:
    """Return each token's text. A character split over several tokens goes to the last of them."""
    steps = reply.logprobs or []
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    texts = [
        decoder.decode(step.token_bytes, final=count == len(steps))
        for count, step in enumerate(steps, 1)
    ]
    return restore_characters(texts, _without_surrogates(reply.reasoning + reply.text))


def _chosen_is_least_likely(step: Step) -> bool:
    """Tell whether the chosen token has the lowest log-probability in its `top_logprobs`."""
    logprobs = [guess.valid_logprob for guess in step.top_logprobs]
    lowest = min((logprob for logprob in logprobs if logprob is not None), default=None)
    return lowest is not None and step.valid_logprob == lowest


def _alternatives(step: Step, top_k: int | None) -> list[Alternative]:
    """Return a step's top tokens, likeliest first. The chosen token wins a tie.

    Some hosts add the chosen token to their top k, however unlikely it was. That extra entry is
    left out where it would show a false rank. `top_k` is the requested k, or None if unknown.
    """
    guesses = [guess for guess in step.top_logprobs if guess.valid_logprob is not None]
    count_at_chosen_logprob = sum(guess.valid_logprob == step.valid_logprob for guess in guesses)
    # If the chosen token ties with one of the top k, its rank is right and it stays.
    is_tied = count_at_chosen_logprob > 1
    if _chosen_is_least_likely(step) and not is_tied and _may_be_outranked(step, guesses, top_k):
        guesses = [guess for guess in guesses if guess.valid_logprob != step.valid_logprob]

    def logprob_then_chosen(guess: Guess) -> tuple[float, bool]:
        assert guess.valid_logprob is not None  # guesses without one were left out above
        is_chosen = guess.token_bytes == step.token_bytes
        return guess.valid_logprob, is_chosen

    guesses.sort(key=logprob_then_chosen, reverse=True)
    return [Alternative(guess.id, _label(guess), guess.valid_logprob) for guess in guesses]


def _may_be_outranked(step: Step, guesses: Sequence[Guess], top_k: int | None) -> bool:
    """Tell whether an unlisted token may be likelier than the chosen token.

    This assumes that every guess has a log-probability, and that the chosen token's is the lowest.
    """
    # Some hosts list the chosen token even if it is outside the top k. Only then can an unlisted
    # token be likelier.
    if top_k is None:
        # The top k are sorted, so if the chosen token were one of them, it would be listed last.
        is_extra_entry = guesses[-1].valid_logprob != step.valid_logprob
    else:
        is_extra_entry = len(guesses) > top_k
    unlisted_mass = 1 - sum(math.exp(guess.valid_logprob or 0) for guess in guesses)
    chosen_probability = math.exp(step.valid_logprob or 0)
    return is_extra_entry and unlisted_mass > chosen_probability


def _label(guess: Guess) -> str:
    """Return an alternative's text, with the bytes of an incomplete character as escapes."""
    return guess.token_bytes.decode(errors="backslashreplace") or _without_surrogates(guess.token)
