"""Finding the conversations or the replies in a data set for tuning."""

from inference.files.conversations import last_words
from inference.files.layout import column_names
from inference.files.layout.candidates import is_reply, which_text
from inference.files.layout.contexts import (
    chat_of,
    has_two_values,
    holds_chats,
    named_prompts,
)
from inference.files.layout.profile import Profile
from inference.files.options import TextOptions
from inference.files.spec import FileSpec, listed


def usual_reply(profile: Profile, options: TextOptions, texts: list[str]) -> str | None:
    """Find the column of whole conversations, or of the replies to the rows' prompts."""
    is_described = options.item_column or options.target_column or options.template
    if is_described or options.context_column or column_names.named(texts, column_names.STIMULUS):
        return None
    free = profile.unnamed(options)
    found = [
        name
        for name in column_names.named(free, column_names.CONVERSATION)
        if holds_chats(profile, name)
    ]
    asking = (*column_names.QUESTION, "prompt|input")
    is_a_test = column_names.option_columns(free) or column_names.named(
        free, column_names.OPTION_LIST
    )
    if not found and (options.prompt_column or column_names.named(free, asking)) and not is_a_test:
        found = column_names.named(free, column_names.REPLY)
    if not found:
        return None
    if len(found) > 1:
        raise which_text(profile, options, f"the reply could be in {' or '.join(map(repr, found))}")
    for text in column_names.named(texts, column_names.TEXT):
        if profile.share(_ends_with_reply, text, found[0]) <= 0.5:
            raise which_text(
                profile, options, f"either {text!r} or the reply in {found[0]!r} is meant"
            )
    return found[0]


def _ends_with_reply(text: object, reply: object) -> bool:
    """Many data sets also hold each conversation as one text."""
    said = last_words(reply)
    return said in str(text)[-len(said) - 40 :]


def replies_spec(profile: Profile, options: TextOptions, reply: str) -> FileSpec:
    spec = FileSpec(texts=(reply,), chat=chat_of(profile, options, [reply]))
    if column_names.fits(reply, column_names.CONVERSATION):
        return spec
    is_a_test = bool(getattr(options, "choice", ()))  # its choices take the reply's place
    if not (is_a_test or is_reply(profile, reply)):
        raise which_text(profile, options, f"{reply!r} holds no replies, but only keys or lists")
    prompts = named_prompts(profile, spec.read[1:])
    if prompts and not options.prompt_column and has_two_values(profile, prompts):
        raise which_text(
            profile, options, f"the prompt in {listed(prompts)} has at most two values"
        )
    copies = column_names.named(profile.table.columns, column_names.TEXT)
    if not options.prompt_column and (unread := profile.prose(without=[*spec.used, *copies])):
        raise which_text(profile, options, f"the prose in {listed(unread[:4])} would stay unread")
    return spec
