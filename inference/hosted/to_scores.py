"""A host's answer as `Scores`. What it does not hold is None, and is never estimated."""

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
from inference.hosted.response_schemas import Guess, Piece, Step
from inference.hosted.saved_responses import Answer, answers_in, saved_values
from inference.hosted.split_characters import LOST, restored
from inference.limits import NO_LIMITS, Limits
from inference.results.measures import summary_of
from inference.results.result import HOSTED, ScoreSettings
from inference.results.scores import Scores
from inference.results.tokens import Alternative, Token, Word
from inference.scoring.token_records import BITS_PER_NAT
from inference.scoring.words import find_words, unicode_cuts, word_rule

SETTINGS = ScoreSettings(
    None, HOSTED, None, None, None, None, None, None, token_surprise_version=VERSION
)
CUT_SHORT = "The stream ends before the reply does."
UNCOVERED = "The host gave no numbers for some of the reply's text, which is left out."
BARE_CALLS = "The host gave no numbers for the tool calls."
# What a host may put into a reply's text, though the model never wrote it.
HOSTS_OWN = re.compile(r"\s|</?(reasoning|think|thinking|thought)>")


def from_response(response: Any) -> Scores | list[Scores]:
    """Give the scores in a hosted model's answer, or a list if it has several choices or requests.

    The answer may be a dict, the client's own object, a stream of either, their JSON, or its file.
    """
    response = response.read() if isinstance(response, io.IOBase) else response
    if isinstance(response, os.PathLike):
        values = saved_values(File.at(response))
    elif isinstance(response, str | bytes):
        data = response if isinstance(response, bytes) else response.encode(errors="replace")
        values = saved_values(File.holding("The response", data))
    elif isinstance(whole := _plain(response), Iterable) and not isinstance(whole, dict):
        values = enumerate(map(_plain, whole), 1)
    else:
        values = enumerate([whole], 1)
    found = list(scores_in(values, None, NO_LIMITS))
    return found[0] if len(found) == 1 else found


def _plain(value: Any) -> Any:
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else value


def scores_in(values: Values, file: str | None, limits: Limits) -> Iterator[Scores]:
    """A lone answer that has no numbers is refused. Among others, it is a row with an error."""
    answers = answers_in(values, limits)
    first = list(islice(answers, 2))
    if len(first) > 1:
        for answer in chain(first, answers):
            yield from _choices(answer, file, answer.line)
        return
    found = list(_choices(first[0] if first else Answer(None), file, None))
    if all(each.error for each in found):
        raise InputError(f"{file or 'The response'} cannot be shown. {found[0].error}")
    yield from found


def _choices(answer: Answer, file: str | None, line: int | None) -> Iterator[Scores]:
    for number, piece in sorted(answer.choices.items()) or [(0, Piece([]))]:
        row: dict[str, Any] = {} if answer.custom_id is None else {"custom_id": answer.custom_id}
        row |= {"choice": number} if len(answer.choices) > 1 else {}
        known: dict[str, Any] = {"file": file, "row_number": line, "row": row or None}
        known |= {"model": _whole(answer.model) or "an unnamed model", "context": ""}
        if error := answer.error or _lack(piece):
            yield Scores.failed(**known, text=_whole(piece.text), settings=SETTINGS, error=error)
        else:
            yield _scores(piece, known)


def _lack(piece: Piece) -> str | None:
    if piece.steps is None or (piece.text and not piece.steps):
        return f"It has no log-probabilities; make the request with {piece.option}."
    return None if piece.steps or piece.calls else "It holds no reply."


def _whole(text: str) -> str:
    """JSON can hold half of a character, which no file can."""
    return text.encode(errors="surrogatepass").decode(errors="replace")


def _scores(piece: Piece, known: dict[str, Any]) -> Scores:
    tokens, notes = list(_tokens(piece)), [] if piece.has_ended else [CUT_SHORT]
    text = "".join(token.text for token in tokens)
    unread = iter(text)  # the tokens may hold more than the reply, such as its reasoning
    if not all(letter in unread for letter in HOSTS_OWN.sub("", piece.text)):
        notes.append(UNCOVERED)
    if piece.calls.strip() and piece.calls.split()[0] not in text:
        calls = _whole(piece.calls if text else piece.calls.lstrip())
        tokens.append(Token(None, calls, len(text), len(text := text + calls)))
        notes.append(BARE_CALLS)
    rule, starts = word_rule("auto", text), [token.start for token in tokens]
    cuts, joined = ([], []) if rule == "whitespace" else unicode_cuts(text, rule, starts)
    summary = summary_of(text, tokens)
    if LOST in text and LOST not in piece.reasoning + piece.text:
        summary = replace(summary, bits_per_byte=None)  # nobody knows how many bytes were lost
    steps = piece.steps or []
    if count := piece.reasoning_steps:
        notes.append(f"The model's reasoning comes first, and ends with token {count:,}.")
        cuts = sorted({*cuts, tokens[count - 1].end})
    is_echo = piece.always_lists_itself and steps[0].logprob is None  # nothing predicts its start
    if any(step.known is None for step in steps[is_echo:]):
        summary = replace(summary, bits=None, perplexity=None, bits_per_byte=None)
    return Scores(
        **known,
        text=text,
        settings=replace(SETTINGS, words=rule),
        notes=(*notes, *joined),
        summary=summary,
        tokens=tuple(tokens),
        words=tuple(_words(text, tokens, cuts)),
    )


def _words(text: str, tokens: Sequence[Token], cuts: Sequence[int]) -> Iterator[Word]:
    """The correction needs whole distributions. A word with an unknown token has no sum either."""
    counted = [each if each.is_scored else replace(each, surprisal=math.nan) for each in tokens]
    for word in find_words(text, counted, [0.0] * (len(tokens) + 1), cuts):
        yield replace(word, surprisal=None, surprisal_uncorrected=word.surprisal)


def _tokens(piece: Piece) -> Iterator[Token]:
    steps, end = piece.steps or [], 0
    # Where the token is not the least likely one listed, the list is as long as was asked.
    full = (step for step in steps if step.known is not None and not _is_least(step))
    asked = min((len(step.top_logprobs) for step in full), default=0)
    for step, text in zip(steps, _texts(piece), strict=True):
        start, end = end, end + len(text)
        listed, logprob = _likeliest(step, asked if piece.always_lists_itself else None), step.known
        above = [each.logprob or 0 for each in listed if (each.logprob or 0) > (logprob or 0)]
        is_listed = logprob is not None and any(each.logprob == logprob for each in listed)
        yield Token(
            step.id,
            text,
            start,
            end,
            logprob,
            surprisal=None if logprob is None else abs(logprob) * BITS_PER_NAT,
            rank=len(above) + 1 if is_listed else None,
            mass_above=min(sum(map(math.exp, above)), 1.0) if is_listed else None,
            alternatives=tuple(listed),
        )


def _texts(piece: Piece) -> list[str]:
    """Give each step's text. A character that takes several belongs to the last of them."""
    decoder, steps = codecs.getincrementaldecoder("utf-8")(errors="replace"), piece.steps or []
    texts = [decoder.decode(step.data, n == len(steps)) for n, step in enumerate(steps, 1)]
    return restored(texts, _whole(piece.reasoning + piece.text))


def _is_least(step: Step) -> bool:
    return step.known == min((g.known for g in step.top_logprobs if g.known is not None), default=1)


def _likeliest(step: Step, asked: int | None) -> list[Alternative]:
    """Some hosts add the token to the list, however unlikely it was. It is then taken out."""
    guesses = [each for each in step.top_logprobs if each.known is not None]
    if _is_least(step):
        is_extra = guesses[-1].known != step.known if asked is None else len(guesses) > asked
        unlisted = 1 - sum(math.exp(each.known or 0) for each in guesses)
        if is_extra and unlisted > math.exp(step.known or 0):
            guesses = [each for each in guesses if each.known != step.known]
    guesses.sort(key=lambda each: (-(each.known or 0), each.data != step.data))
    return [Alternative(each.id, _label(each), each.known) for each in guesses]


def _label(guess: Guess) -> str:
    return guess.data.decode(errors="backslashreplace") or _whole(guess.token)
