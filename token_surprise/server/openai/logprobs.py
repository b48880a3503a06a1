"""Token records as OpenAI's two kinds of `logprobs`."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inference.results.tokens import Alternative, Token
from inference.scoring.token_records import Kind
from inference.text.vocabulary import Vocabulary

VERY_UNLIKELY = -9999.0  # OpenAI's stand-in for minus infinity


def whole_characters(tokens: Iterable[Kind], vocabulary: Vocabulary) -> Iterator[list[Kind]]:
    """Yield the tokens in the smallest groups that do not end inside a character."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    group: list[Kind] = []
    for token in tokens:
        group.append(token)
        decoder.decode(vocabulary.bytes[token.id])
        pending_bytes, _ = decoder.getstate()
        if not pending_bytes:
            yield group
            group = []
    if group:
        yield group


def for_chat(tokens: Sequence[Token], vocabulary: Vocabulary) -> dict[str, list[Any]]:
    """Return `logprobs` as a chat completion has them: an entry for each token."""

    def entry(token: Token | Alternative, data: bytes) -> dict[str, Any]:
        return {"token": token.text, "logprob": _finite(token.logprob), "bytes": list(data)}

    def top(token: Token) -> list[dict[str, Any]]:
        return [entry(other, vocabulary.bytes[other.id]) for other in token.alternatives]

    with_bytes = zip(tokens, _bytes_in_reply(tokens, vocabulary), strict=True)
    return {
        "content": [entry(token, data) | {"top_logprobs": top(token)} for token, data in with_bytes]
    }


def for_completion(
    tokens: Sequence[Token], vocabulary: Vocabulary, offset: int
) -> dict[str, list[Any]]:
    """Return `logprobs` as a completion has them. `offset` is the text's length before these."""
    return {
        "tokens": [token.text for token in tokens],
        "token_logprobs": [_finite(token.logprob) for token in tokens],
        "top_logprobs": [_top_logprobs(token, vocabulary) for token in tokens],
        "text_offset": [offset + token.start for token in tokens],
    }


def _bytes_in_reply(tokens: Sequence[Token], vocabulary: Vocabulary) -> Iterator[bytes]:
    """Yield the bytes that each token adds to the reply's text.

    They leave out a stop string that was cut off, and SentencePiece's leading space.
    """
    # A special token has no bytes, but may have a text.
    token_bytes = [vocabulary.bytes[token.id] or token.text.encode() for token in tokens]
    joined = b"".join(token_bytes)
    text_bytes = "".join(token.text for token in tokens).encode()
    # SentencePiece's first token has a space that the reply's text leaves out.
    if not joined.startswith(text_bytes) and joined.startswith(b" " + text_bytes):
        token_bytes[0] = token_bytes[0][1:]
        joined = joined[1:]
    bytes_left = len(text_bytes)  # any bytes after the text belong to a stop string
    if not joined.startswith(text_bytes):
        bytes_left = len(joined)  # invalid UTF-8 cannot be matched to the text, so keep every byte
    for data in token_bytes:
        yield data[:bytes_left]
        bytes_left = max(bytes_left - len(data), 0)


def _top_logprobs(token: Token, vocabulary: Vocabulary) -> dict[str, float | None] | None:
    """Return the logprobs of the likeliest tokens and, as OpenAI does, of `token`, by text."""
    if token.logprob is None:
        return None
    logprobs = {other.id: other.logprob for other in token.alternatives} | {token.id: token.logprob}
    top: dict[str, float | None] = {}
    for token_id, logprob in logprobs.items():
        key = vocabulary.labels[token_id]
        data = vocabulary.bytes[token_id]
        # A token that is only part of a character is named by its bytes.
        if data and key.encode() != data:
            key = "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)
        # Two tokens may spell the same, and a spare row of the embeddings spells nothing.
        if not key or key in top:
            key = f"token_id:{token_id}"
        top[key] = _finite(logprob)
    return top


def _finite(logprob: float | None) -> float | None:
    """Clamp a logprob at `VERY_UNLIKELY`, because JSON has no minus infinity."""
    return None if logprob is None else max(logprob, VERY_UNLIKELY)
