"""Which columns are read before a text: its context, or a chat's prompt."""

from collections.abc import Sequence

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Column, Profile, Trait, looks_like_a_label
from inference.files.options import TableOptions, given_names
from inference.files.spec import Chat

MIN_ROWS_TO_DOUBT_A_PROMPT = 8  # in fewer rows, even a real prompt may have only two values


def named_contexts(profile: Profile, options: TableOptions) -> list[str]:
    """List the columns named like a context, or none if the user's options settle the context."""
    if options.context_column is not None or options.template:
        return []
    unassigned = [name for name in profile.columns_without_role(options) if name != options.group]
    contexts = column_names.named(unassigned, column_names.CONTEXT)
    # A column of numbers or codes only labels the contexts, and does not hold their text.
    return [name for name in contexts if not profile[name].shape.is_number_or_code]


def find_context_column(
    profile: Profile, options: TableOptions, text_columns: Sequence[str]
) -> str | None:
    """Return the context column of the `text_columns` that are to be scored, if there is one.

    Raise `Undecided` if there are several, or if the cells do not look like contexts.
    """
    contexts = [name for name in named_contexts(profile, options) if name not in text_columns]
    if not contexts:
        return options.context_column or None
    file_name = profile.table.name
    with_context: list[Keywords] = [{"context_column": name} for name in contexts]
    no_context: Keywords = {"context_column": ""}
    advice = "give `context_column`"
    if len(contexts) > 1:
        raise Undecided(
            f"{file_name} has several columns of contexts", [*with_context, no_context], advice
        )
    context = profile[contexts[0]]
    text = profile[text_columns[0]]
    if profile.share_of_rows(_is_prefix_of, context.name, text.name) > 0.5:
        why = f"In {file_name}, most texts in {text.name!r} begin with their {context.name!r}"
        raise Undecided(why, [no_context, *with_context], advice)
    if _may_be_labels(context, text):
        why = f"In {file_name}, {context.name!r} holds either contexts or labels"
        raise Undecided(why, [no_context, *with_context], advice)
    return context.name


def _is_prefix_of(context: object, text: object) -> bool:
    return str(text).strip().startswith(str(context).strip())


def _may_be_labels(context: Column, text: Column) -> bool:
    """Tell whether a context column may really hold condition labels, such as "neutral".

    Its cells must look like labels, and either start in lower case or be single words beside prose.
    The first text must also start with a capital, which suggests that it needs no context.
    """
    if not context.filled_count or not all(map(looks_like_a_label, context.values)):
        return False
    is_word_beside_prose = context.shape == Shape.WORD and text.is_prose
    text_starts_a_sentence = str(text.first_cell)[:1].isupper()
    return text_starts_a_sentence and (is_word_beside_prose or context.starts_lowercase)


def chat_of(profile: Profile, options: TableOptions, replies: Sequence[str]) -> Chat:
    """Find the prompts, the system prompt and the tools that come before these replies."""
    if options.template:
        raise InputError("A conversation takes no `template`; give `prompt_column`.")
    others = [name for name in profile.table.columns if name not in replies]
    # The user's context is read as the last part of the prompt.
    prompts = [*options.prompt_column, *given_names(options.context_column)]
    if not prompts and not _holds_whole_conversations(profile[replies[0]]):
        prompts = prompt_columns(profile, others)
    unassigned = [name for name in others if name not in prompts]
    system = column_names.first_named(unassigned, column_names.SYSTEM)
    tools = column_names.first_named(unassigned, column_names.TOOLS)
    return Chat(tuple(prompts), system, tools)


def holds_chats(profile: Profile, name: str) -> bool:
    """Tell whether a column holds lists of chat messages, or whole chats in another form."""
    return profile[name].has_turns or _holds_whole_conversations(profile[name])


def _holds_whole_conversations(column: Column) -> bool:
    """Tell whether a column's conversations are whole, with the user's turns in them."""
    if column.count(Trait.WHOLE_CONVERSATION):
        return True
    # Pairs of a question and an answer count as a chat only in a column that is named like a chat.
    has_usual_name = column_names.fits(column.name, column_names.CONVERSATION)
    return has_usual_name and column.count(Trait.QUESTION_ANSWER_PAIRS) > 0


def prompt_columns(profile: Profile, columns: Sequence[str]) -> list[str]:
    """List the columns that make up a prompt, in the order in which they are read."""
    named_like_prompt = column_names.named(columns, column_names.PROMPT)
    # Where a column nests a chat, read that field: "input.messages" in place of "input".
    part_columns = [_chat_field_or_column(profile, name) for name in named_like_prompt]
    has_whole_prompt = bool(column_names.named(part_columns, column_names.WHOLE_PROMPT))
    if has_whole_prompt:  # a "prompt" column already holds the question, so do not read it twice
        return [name for name in part_columns if not column_names.fits(name, column_names.QUESTION)]
    for name in column_names.named(columns, column_names.CONVERSATION):
        if profile[name].has_turns:  # the chat so far is the whole prompt
            return [name]
    return part_columns


def _chat_field_or_column(profile: Profile, name: str) -> str:
    """Return a column's field that holds turns, such as "input.messages", or else the column."""
    for field in profile.columns():
        if field.startswith(f"{name}.") and profile[field].has_turns:
            return field
    return name


def are_replies(profile: Profile, options: TableOptions, columns: Sequence[str]) -> bool:
    """Tell whether the columns that are to be scored hold the assistant's replies."""
    if options.prompt_column or all(holds_chats(profile, name) for name in columns):
        return True
    if options.context_column is not None or options.template:
        return False  # the user has described plain texts
    # Columns such as "chosen" are replies if there is a prompt, or if they hold "Human: …".
    if not all(column_names.fits(name, column_names.PREFERENCE) for name in columns):
        return False
    others = [name for name in profile.table.columns if name not in columns]
    return bool(prompt_columns(profile, others) or profile[columns[0]].count(Trait.TRANSCRIPT))


def prompts_look_like_labels(profile: Profile, prompts: Sequence[str]) -> bool:
    """Tell whether prompt columns have at most two values over many rows, as labels do.

    An example is a column that is always "cause" or "effect".
    """
    columns = [profile[name] for name in prompts]
    hardly_vary = all(len(column.values) <= 2 and not column.has_turns for column in columns)
    has_enough_rows = any(column.filled_count >= MIN_ROWS_TO_DOUBT_A_PROMPT for column in columns)
    return hardly_vary and has_enough_rows
