"""Tools and `response_format`: constraining a reply to a schema, and finding its tool calls.

The chat template renders a dummy call, `PROBE_CALL`, to reveal the model's format for calls. A
format's marker is the text that begins a call. A guide masks the tokens that would break a schema.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from inference.errors import InputError
from inference.job import Job
from inference.records import Message
from inference.text import reasoning
from inference.text import tool_calls as formats
from inference.text.chat_format import NO_TOOLS, ChatFormat
from inference.text.chat_template import (
    CALL_ID_PLACEHOLDER,
    PROBE_ARGUMENTS,
    PROBE_CALL,
    PROBE_NAME,
)
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import from_user
from inference.text.stop_strings import settled_length
from inference.text.tool_calls import Call, CallFormat
from token_surprise.server.openai.parameters import ChatBody
from token_surprise.server.openai.replies import Delta, join

if TYPE_CHECKING:
    from inference.text.grammar import Guide

# What stands before the dummy call's name, between that and its arguments, and after them.
DUMMY_CALL_PARTS = re.compile(
    rf"\s*(\S.*?){PROBE_NAME}(.+?){re.escape(json.dumps(PROBE_ARGUMENTS))}(.*)", re.S
)


class DeltaWithRawText(NamedTuple):
    delta: Delta
    raw_text: str  # the delta's text, and any special token that is part of a call


def call_format(job: Job, chat: ChatFormat) -> CallFormat:
    """Return the format in which the model writes tool calls, learned from its chat template."""
    if chat.leaves_out_tools(messages=[]):
        raise InputError(NO_TOOLS, "tools")
    if chat.manual_call_format:  # SmolLM3 and LFM2, whose templates write no calls themselves
        return chat.manual_call_format
    if chat.style is reasoning.HARMONY:  # gpt-oss, whose calls differ from its template's
        return formats.HARMONY
    dummy_call = _render_dummy_call(job, chat)
    return _known_non_json_format(dummy_call) or _infer_json_format(dummy_call)


def _known_non_json_format(dummy_call: str) -> CallFormat | None:
    """Return Qwen 3.5's, Gemma 4's or LFM2's format, if one of them can parse the rendered call."""
    dummy_schemas: formats.Schemas = {PROBE_NAME: {}}  # the dummy function, with an empty schema
    for known in (formats.IN_TAGS, formats.IN_BRACES, formats.IN_PYTHON):
        if known.marker in dummy_call:
            calls, _ = known.read(dummy_call, dummy_schemas)
            if calls:
                return known
    return None


def _infer_json_format(dummy_call: str) -> CallFormat:
    """Infer a format from a rendered call: text, the name, text, the JSON arguments, text."""
    match = DUMMY_CALL_PARTS.fullmatch(dummy_call)
    if not match:
        raise InputError(
            "This model writes tool calls in a form that this server cannot read; leave out tools.",
            "tools",
        )
    before_name, before_arguments, after_arguments = match.groups()
    return CallFormat(before_name, before_arguments, after_arguments)


def _render_dummy_call(job: Job, chat: ChatFormat) -> str:
    """Return the text that the chat template writes for an assistant's turn with one call."""
    # Render a placeholder conversation with and without a call. Without the call, the assistant
    # says "§", which no call begins with, so the two texts first differ where the call starts.
    opening = from_user("a")
    result: Message = {
        "role": "tool",
        "content": "a",
        "tool_call_id": CALL_ID_PLACEHOLDER,
        "name": PROBE_NAME,
    }
    ending = [{"role": "assistant", "content": "§"}, *from_user("b")]
    with_call = chat.text([*opening, PROBE_CALL, result, *ending], wants_reply=False)
    without_call = chat.text([*opening, *ending], wants_reply=False)
    # Keep the text from that first difference up to an end-of-turn token.
    turn = with_call[common_prefix_length(with_call, without_call) :]
    for closer in chat.turn_end_ids(job.info.end_ids):
        turn = turn.partition(job.tokenizer.vocabulary.labels[closer])[0]
    return turn


def guide_for(
    job: Job, body: ChatBody, chat: ChatFormat, format: CallFormat | None
) -> "Guide | None":
    """Return the guide that keeps one reply to the request's schemas, or None for a free reply."""
    if not body.must_call and body.reply_schema is None:
        return None
    from inference.text.grammar import Form, Guide  # only these requests need llguidance

    if not job.info.has_whole_distribution:
        raise InputError("Only a model that runs here can keep to a schema; ask for plain text.")
    forms = []
    if format:  # the request offers tools, so the reply may be a call to any of them
        for function in body.callable_functions:
            opening = format.before + function.name + format.between
            forms.append(Form(function.arguments_schema, opening, format.after))
    if body.reply_schema is not None and not body.must_call:
        forms.append(Form(body.reply_schema, chat.style.answer_opening))
    prompt = chat.text(body.messages, wants_reply=True)
    return Guide(job.tokenizer, job.info.vocabulary_size, job.info.end_ids, forms, prompt)


def with_calls(
    deltas: Iterable[DeltaWithRawText], body: ChatBody, format: CallFormat
) -> Iterator[Delta]:
    """Yield the deltas, with any tool calls parsed out of the text and put in the last delta.

    Deltas are held back for as long as their text is blank or may be part of a call.
    """
    held: list[Delta] = []
    held_text = ""
    for delta, raw_text in deltas:
        adds_to_answer = raw_text or delta.finish_reason
        if not held and not adds_to_answer:
            yield delta  # such as reasoning
            continue
        held.append(delta)
        held_text += raw_text
        ends_inside_marker = settled_length(held_text, [format.marker]) != len(held_text)
        may_be_call = ends_inside_marker or format.marker in held_text or not held_text.strip()
        if not may_be_call:
            yield from held
            held = []
            held_text = ""
    yield from _parse_held(held, held_text, body, format)


def _parse_held(
    held: list[Delta], held_text: str, body: ChatBody, format: CallFormat
) -> Iterator[Delta]:
    """Yield the deltas that are held when a reply ends, joined into one if they have calls.

    If their text only looked like a call, they are yielded as they are.
    """
    before, _, _ = held_text.partition(format.marker)
    schemas = {function.name: function.parameters for function in body.callable_functions}
    calls, after = format.read(held_text[len(before) :], schemas)
    if not calls:
        yield from held
        return
    joined = join(held)
    yield joined._replace(
        text=(before + after).rstrip(),
        calls=calls if body.parallel_tool_calls else calls[:1],
        finish_reason="tool_calls" if joined.finish_reason == "stop" else joined.finish_reason,
    )


def breaks_strict_schema(call: Call, body: ChatBody) -> bool:
    """Tell whether a call's arguments break the schema of a function that is `strict`."""
    function = next(f for f in body.callable_functions if f.name == call.name)
    was_constrained = body.must_call  # a forced call is decoded under its schema
    if was_constrained or not function.strict:
        return False
    from inference.text.grammar import matches_schema  # only these requests need llguidance

    return not matches_schema(function.arguments_schema, call.arguments)
