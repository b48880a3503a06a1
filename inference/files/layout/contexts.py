"""Which columns are read before a text: its context, or a chat's prompt."""

from collections.abc import Sequence

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile, Trait, looks_like_a_label
from inference.files.options import TableOptions
from inference.files.spec import Chat


def named_contexts(profile: Profile, options: TableOptions) -> list[str]:
    """List the columns that would be a context by their names."""
    if options.context_column is not None or options.template:
        return []
    free = [n for n in profile.table.columns if n not in (*options.named_columns, options.group)]
    return [
        name
        for name in column_names.named(free, column_names.CONTEXT)
        if not profile[name].shape.is_key
    ]


def context_column(profile: Profile, options: TableOptions, texts: Sequence[str]) -> str | None:
    """Find the column of contexts, and ask if its cells contradict its name."""
    found = [name for name in named_contexts(profile, options) if name not in texts]
    if not found:
        return options.context_column or None
    table, forks = profile.table.name, [{"context_column": name} for name in found]
    forks_without = [{"context_column": ""}]
    advice = "give `context_column`"
    if len(found) > 1:
        raise Undecided(f"{table} has several columns of contexts", forks + forks_without, advice)
    context, text = profile[found[0]], profile[texts[0]]
    if profile.share(_begins, context.name, text.name) > 0.5:
        why = f"In {table}, most texts in {text.name!r} begin with their {context.name!r}"
        raise Undecided(why, forks_without + forks, advice)
    is_one_word = context.shape == Shape.WORD and text.is_prose
    are_labels = all(map(looks_like_a_label, context.values)) and (
        is_one_word or context.starts_small
    )
    if context.filled and are_labels and str(text.first)[:1].isupper():
        why = f"In {table}, {context.name!r} holds either contexts or labels"
        raise Undecided(why, forks_without + forks, advice)
    return context.name


def _begins(context: object, text: object) -> bool:
    return str(text).strip().startswith(str(context).strip())


def chat_of(profile: Profile, options: TableOptions, replies: Sequence[str]) -> Chat:
    """Find the columns that come before these replies. Whole conversations have none."""
    free = [name for name in profile.table.columns if name not in replies]
    prompts: Sequence[str] = options.prompt_column
    if options.template:
        raise InputError("A conversation takes no `template`; give `prompt_column`.")
    if options.context_column:
        prompts = [*prompts, options.context_column]
    elif not prompts and not _is_whole(profile, replies[0]):
        prompts = named_prompts(profile, free)
    free = [name for name in free if name not in prompts]
    system, tools = (
        column_names.first_named(free, each) for each in (column_names.SYSTEM, column_names.TOOLS)
    )
    return Chat(tuple(prompts), system, tools)


def holds_chats(profile: Profile, name: str) -> bool:
    return profile[name].has_turns or _is_whole(profile, name)


def _is_whole(profile: Profile, name: str) -> bool:
    """Tell whether a column's conversations hold their own prompts."""
    has_exchanges = column_names.fits(name, column_names.CONVERSATION) and profile[name].count(
        Trait.EXCHANGES
    )
    return bool(has_exchanges or profile[name].count(Trait.WHOLE_CHAT))


def named_prompts(profile: Profile, columns: Sequence[str]) -> list[str]:
    """List the columns that make up a prompt, in the order in which they are read."""
    found = [
        _turns_inside(profile, name) for name in column_names.named(columns, column_names.PROMPT)
    ]
    if column_names.named(found, ("prompt",)):  # a question beside it is usually a part of it
        return [name for name in found if not column_names.fits(name, column_names.QUESTION)]
    earlier = [
        n for n in column_names.named(columns, column_names.CONVERSATION) if profile[n].has_turns
    ]
    return earlier[:1] or found


def _turns_inside(profile: Profile, name: str) -> str:
    """Give the field of a column's objects that holds turns, such as "input.messages", if any."""
    fields = [each for each in profile.columns() if each.startswith(f"{name}.")]
    return next((each for each in fields if profile[each].has_turns), name)


def are_replies(profile: Profile, options: TableOptions, columns: Sequence[str]) -> bool:
    """Tell whether columns that are to be scored are the assistant's, whoever chose them."""
    if options.prompt_column or all(holds_chats(profile, name) for name in columns):
        return True
    is_open = options.context_column is None and not options.template
    if not (is_open and all(column_names.fits(name, column_names.PREFERENCE) for name in columns)):
        return False
    others = [name for name in profile.table.columns if name not in columns]
    return bool(named_prompts(profile, others) or profile[columns[0]].count(Trait.TRANSCRIPT))


def has_two_values(profile: Profile, prompts: Sequence[str]) -> bool:
    """Tell whether a prompt is hardly ever another, as "cause" or "effect" is."""
    columns = [profile[name] for name in prompts]
    is_constant = all(len(each.values) <= 2 and not each.has_turns for each in columns)
    return is_constant and any(each.filled >= 8 for each in columns)
