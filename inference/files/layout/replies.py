"""Finding the column of conversations or of replies in a fine-tuning data set."""

from inference.files.conversations import last_turn_text
from inference.files.layout import column_names
from inference.files.layout.candidates import MAX_QUOTED, could_be_reply, which_text_error
from inference.files.layout.contexts import (
    chat_of,
    holds_chats,
    prompt_columns,
    prompts_look_like_labels,
)
from inference.files.layout.profile import Profile
from inference.files.options import ChoiceOptions, TextOptions
from inference.files.spec import FileSpec, quoted_names

MAX_CLOSING_LENGTH = 40  # characters that may follow a reply, such as an end-of-turn marker


def find_reply_column(
    profile: Profile, options: TextOptions, text_columns: list[str]
) -> str | None:
    """Find the column of whole conversations, or of the replies to the rows' prompts.

    `text_columns` are those that are named like a text.
    """
    if options.item_column or options.target_column or options.template or options.context_column:
        return None  # the user has described a table of plain texts
    if column_names.named(text_columns, column_names.STIMULUS):
        # A "sentence" or "word" column marks an experiment, whose questions are for participants.
        return None
    replies = _named_replies(profile, options)
    if not replies:
        return None
    if len(replies) > 1:
        why = f"the reply could be in {' or '.join(map(repr, replies))}"
        raise which_text_error(profile, options, why)
    reply = replies[0]
    for text_column in column_names.named(text_columns, column_names.TEXT):
        # A column that only repeats the chat as one text is not a second candidate.
        repeats_the_chat = profile.share_of_rows(_ends_with_reply, text_column, reply) > 0.5
        if not repeats_the_chat:
            why = f"either {text_column!r} or the reply in {reply!r} is meant"
            raise which_text_error(profile, options, why)
    return reply


def _named_replies(profile: Profile, options: TextOptions) -> list[str]:
    """List the columns of conversations, or else those named like a reply beside a prompt."""
    unassigned = profile.columns_without_role(options)
    conversations = [
        name
        for name in column_names.named(unassigned, column_names.CONVERSATION)
        if holds_chats(profile, name)
    ]
    if conversations:
        return conversations
    prompt_names = column_names.QUESTION + column_names.PROMPT_OR_INPUT
    has_prompt = options.prompt_column or column_names.named(unassigned, prompt_names)
    option_lists = column_names.named(unassigned, column_names.OPTION_LIST)
    is_multiple_choice = option_lists or column_names.option_columns(unassigned)
    if not has_prompt or is_multiple_choice:  # a test's "answer" is a key, and no reply
        return []
    return column_names.named(unassigned, column_names.REPLY)


def _ends_with_reply(text: object, reply: object) -> bool:
    """Tell whether a text ends with a reply, give or take a closing marker."""
    reply_text = last_turn_text(reply)
    ending_length = len(reply_text) + MAX_CLOSING_LENGTH
    return reply_text in str(text)[-ending_length:]


def replies_spec(profile: Profile, options: TextOptions, reply: str) -> FileSpec:
    """Return the spec that scores a column as a chat's replies. Raise `Undecided` if in doubt."""
    spec = FileSpec(texts=(reply,), chat=chat_of(profile, options, [reply]))
    if column_names.fits(reply, column_names.CONVERSATION):
        return spec  # a name such as "messages" leaves no doubt
    # If the user gave `choice`, those texts are scored and this column may hold anything.
    has_given_choices = isinstance(options, ChoiceOptions) and options.choice
    if not has_given_choices and not could_be_reply(profile, reply):
        # The cells are answer keys such as "B", or they are lists.
        why = f"{reply!r} holds no replies, but only keys or lists"
        raise which_text_error(profile, options, why)
    if options.prompt_column:
        return spec  # the checks below are only for a prompt that was guessed
    before_reply = [name for name in spec.read_columns if name != reply]
    prompts = prompt_columns(profile, before_reply)
    if prompts and prompts_look_like_labels(profile, prompts):
        why = f"the prompt in {quoted_names(prompts)} has at most two values"
        raise which_text_error(profile, options, why)
    # A column such as "text" holds the whole chat written out, so it may stay unread.
    chat_copies = column_names.named(profile.table.columns, column_names.TEXT)
    if unread := profile.prose_columns(without=[*spec.used_columns, *chat_copies]):
        why = f"the prose in {quoted_names(unread[:MAX_QUOTED])} would stay unread"
        raise which_text_error(profile, options, why)
    return spec
