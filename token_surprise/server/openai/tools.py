"""Tools and `response_format`: what a reply may look like, and the calls in it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from inference.errors import InputError
from inference.job import Job
from inference.text import reasoning
from inference.text import tool_calls as formats
from inference.text.chat_format import NO_TOOLS, ChatFormat
from inference.text.chat_template import PROBE_ARGUMENTS, PROBE_CALL, PROBE_ID, PROBE_NAME
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import from_user
from inference.text.stop_strings import settled_length
from inference.text.tool_calls import Call, CallFormat
from token_surprise.server.openai.parameters import ChatBody
from token_surprise.server.openai.replies import Delta, join

PROBE_TURN = re.compile(
    rf"\s*(\S.*?){PROBE_NAME}(.+?){re.escape(json.dumps(PROBE_ARGUMENTS))}(.*)", re.S
)


def call_format(job: Job, chat: ChatFormat) -> CallFormat:
    """Learn how the model writes a call, by having its template write one."""
    if chat.leaves_out_tools([]):
        raise InputError(NO_TOOLS, "tools")
    if chat.calls_left_to_us:
        return chat.calls_left_to_us
    if chat.style is reasoning.HARMONY:  # it writes its calls otherwise than its template does
        return formats.HARMONY
    calling: list[Any] = [
        PROBE_CALL,
        {"role": "tool", "content": "a", "tool_call_id": PROBE_ID, "name": PROBE_NAME},
    ]
    answering = [{"role": "assistant", "content": "§"}, *from_user("b")]
    with_call, without = (
        chat.text([*from_user("a"), *turns, *answering], wants_reply=False)
        for turns in (calling, [])
    )
    turn = with_call[common_prefix_length(with_call, without) :]
    for closer in chat.closers(job.info.end_ids):
        turn = turn.partition(job.tokenizer.vocabulary.labels[closer])[0]
    for own in (formats.IN_TAGS, formats.IN_BRACES, formats.IN_PYTHON):
        if own.marker in turn and own.read(turn, {PROBE_NAME: {}})[0]:
            return own
    if not (match := PROBE_TURN.fullmatch(turn)):
        raise InputError(
            "This model writes tool calls in a form that this server cannot read; leave out tools.",
            "tools",
        )
    return CallFormat(*match.groups())


def guide_for(job: Job, body: ChatBody, chat: ChatFormat, calls: CallFormat | None) -> Any:
    """Give what keeps one reply to the request's schemas, or None if the reply is free."""
    if not (body.must_call or body.reply_schema is not None):
        return None
    from inference.text.grammar import Form, Guide  # only these requests need llguidance

    if not job.info.has_whole_distribution:
        raise InputError("Only a model that runs here can keep to a schema; ask for plain text.")
    forms = [
        Form(each.arguments_schema, calls.before + each.name + calls.between, calls.after)
        for each in body.functions_offered
        if calls
    ]
    if not body.must_call:
        forms.append(Form(body.reply_schema, chat.style.answer_opening))
    prompt = chat.text(body.messages, wants_reply=True)
    return Guide(job.tokenizer, job.info.vocabulary_size, job.info.end_ids, forms, prompt)


def with_calls(
    deltas: Iterable[tuple[Delta, str]], body: ChatBody, format: CallFormat
) -> Iterator[Delta]:
    """Hold back what may be a call. Each delta comes with its text, and a call's special tokens."""
    held: list[Delta] = []
    spelled = ""
    for delta, own in deltas:
        if not (held or own or delta.finish_reason):
            yield delta  # it is reasoning
            continue
        held, spelled = [*held, delta], spelled + own
        is_settled = settled_length(spelled, [format.marker]) == len(spelled)
        if is_settled and format.marker not in spelled and spelled.strip():
            yield from held
            held, spelled = [], ""
    before, _, _ = spelled.partition(format.marker)
    schemas = {each.name: each.parameters for each in body.functions_offered}
    calls, after = format.read(spelled[len(before) :], schemas)
    if not calls:
        yield from held
        return
    whole = join(held)
    yield whole._replace(
        text=(before + after).rstrip(),
        calls=calls if body.parallel_tool_calls else calls[:1],
        finish_reason="tool_calls" if whole.finish_reason == "stop" else whole.finish_reason,
    )


def breaks_strict_schema(call: Call, body: ChatBody) -> bool:
    function = next(each for each in body.functions_offered if each.name == call.name)
    if body.must_call or not function.strict:
        return False
    from inference.text.grammar import fits  # only these requests need llguidance

    return not fits(function.arguments_schema, call.arguments)
