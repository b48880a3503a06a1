"""Token records as OpenAI's two kinds of `logprobs`."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inference.results.tokens import Alternative, Token
from inference.scoring.token_records import Kind
from inference.text.vocabulary import Vocabulary

VERY_UNLIKELY = -9999.0  # OpenAI's stand-in for minus infinity


def whole_characters(tokens: Iterable[Kind], vocabulary: Vocabulary) -> Iterator[list[Kind]]:
    """Keep together the tokens that share a character."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    run: list[Kind] = []
    for token in tokens:
        run.append(token)
        decoder.decode(vocabulary.bytes[token.id])
        if not decoder.getstate()[0]:
            yield run
            run = []
    if run:
        yield run


def for_chat(run: Sequence[Token], vocabulary: Vocabulary) -> dict[str, list[Any]]:
    def entry(token: Token | Alternative, data: bytes) -> dict[str, Any]:
        return {"token": token.text, "logprob": _finite(token.logprob), "bytes": list(data)}

    def top(token: Token) -> list[dict[str, Any]]:
        return [entry(each, vocabulary.bytes[each.id]) for each in token.alternatives]

    spelled = zip(run, _bytes_in_the_reply(run, vocabulary), strict=True)
    return {
        "content": [entry(token, data) | {"top_logprobs": top(token)} for token, data in spelled]
    }


def for_completion(run: list[Token], vocabulary: Vocabulary, offset: int) -> dict[str, list[Any]]:
    return {
        "tokens": [token.text for token in run],
        "token_logprobs": [_finite(token.logprob) for token in run],
        "top_logprobs": [_top(token, vocabulary) for token in run],
        "text_offset": [offset + token.start for token in run],
    }


def _bytes_in_the_reply(run: Sequence[Token], vocabulary: Vocabulary) -> Iterator[bytes]:
    """A token's own bytes, less a stop string and the space that SentencePiece adds."""
    own = [vocabulary.bytes[token.id] or token.text.encode() for token in run]  # or a marker's
    spelled, text = b"".join(own), "".join(token.text for token in run).encode()
    if not spelled.startswith(text) and spelled.startswith(b" " + text):
        own[0], spelled = own[0][1:], spelled[1:]
    room = len(text if spelled.startswith(text) else spelled)  # else they are not UTF-8
    for data in own:
        yield data[:room]
        room = max(room - len(data), 0)


def _top(token: Token, vocabulary: Vocabulary) -> dict[str, float | None] | None:
    """List the likeliest tokens. As in OpenAI's replies, the token itself is always among them."""
    if token.logprob is None:
        return None
    logprobs = {each.id: each.logprob for each in token.alternatives} | {token.id: token.logprob}
    top: dict[str, float | None] = {}
    for index, logprob in logprobs.items():
        key, data = vocabulary.labels[index], vocabulary.bytes[index]
        if data and key.encode() != data:
            key = "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)
        # Two tokens may spell the same, and a spare row of the embeddings spells nothing.
        top[key if key and key not in top else f"token_id:{index}"] = _finite(logprob)
    return top


def _finite(logprob: float | None) -> float | None:
    return None if logprob is None else max(logprob, VERY_UNLIKELY)
