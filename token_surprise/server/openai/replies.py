"""Pieces as OpenAI's replies: whole, or as a stream's chunks."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from token_surprise.server.openai.choices import Piece
from token_surprise.server.openai.parameters import Asked

Reply = dict[str, Any]


def whole(model: str, asked: Asked, pieces: Iterable[Piece]) -> Iterator[Reply]:
    by_choice: defaultdict[int, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_choice[piece.choice].append(piece)
    joined = [_join(by_choice[choice]) for choice in sorted(by_choice)]

    def content(text: str) -> Reply:
        message = {"role": "assistant", "content": text, "refusal": None}
        return {"message": message} if asked.is_chat else {"text": text}

    choices = [_choice(piece, content(piece.text)) for piece in joined]
    counts = sum(p.prompt_tokens for p in joined), sum(p.completion_tokens for p in joined)
    yield {**_head(model, asked), "choices": choices, "usage": _usage(*counts)}


def streamed(model: str, asked: Asked, pieces: Iterable[Piece]) -> Iterator[Reply]:
    head = _head(model, asked) | ({"usage": None} if asked.include_usage else {})
    begun: set[int] = set()
    read = written = 0
    for piece in pieces:
        role = {} if piece.choice in begun else {"role": "assistant"}
        content: Reply = {"delta": {**role, "content": piece.text}}
        yield {
            **head,
            "choices": [_choice(piece, content if asked.is_chat else {"text": piece.text})],
        }
        begun.add(piece.choice)
        read, written = read + piece.prompt_tokens, written + piece.completion_tokens
    if asked.include_usage:
        yield {**head, "choices": [], "usage": _usage(read, written)}


def _head(model: str, asked: Asked) -> Reply:
    chat_kind = "chat.completion.chunk" if asked.stream else "chat.completion"
    prefix, kind = ("chatcmpl", chat_kind) if asked.is_chat else ("cmpl", "text_completion")
    name = f"{prefix}-{secrets.token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _choice(piece: Piece, content: Reply) -> Reply:
    return {
        "index": piece.choice,
        **content,
        "logprobs": piece.logprobs,
        "finish_reason": piece.finish_reason,
    }


def _usage(read: int, written: int) -> Reply:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _join(pieces: list[Piece]) -> Piece:
    numbers = [piece.logprobs for piece in pieces if piece.logprobs is not None]
    lists = {key: [each for part in numbers for each in part[key]] for key in (numbers or [{}])[0]}
    return pieces[-1]._replace(
        text="".join(piece.text for piece in pieces),
        logprobs=lists or None,
        prompt_tokens=pieces[0].prompt_tokens,
        completion_tokens=sum(piece.completion_tokens for piece in pieces),
    )
