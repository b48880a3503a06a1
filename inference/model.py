"""The loaded model that every interface shares."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from inference.analyses.choices import (
    Choice,
    PromptOptions,
    RowChoices,
    checked_choices,
    choose,
    choose_in_rows,
)
from inference.analyses.explanation import Cause, Explanation, explain
from inference.analyses.leads import Leads, leads
from inference.analyses.lens import Lens, lens
from inference.analyses.next import NextOptions, NextTokens, NextWords, next_tokens, next_words
from inference.analyses.pairs import score_pairs
from inference.analyses.suggestions import Search, Suggestions, suggest
from inference.analyses.suites import SuiteResult, judge
from inference.analysis import UNKNOWN_TOTAL, OnProgress, finish, parts_of, start_now, together
from inference.backends.protocol import Backend, Cancel
from inference.errors import InputError
from inference.files.formats.dataframes import Frame, is_frame
from inference.files.input_file import File
from inference.files.inputs import Inputs, open_inputs
from inference.files.options import (
    ChoiceOptions,
    FileOptions,
    PairOptions,
    TableOptions,
    TextOptions,
)
from inference.generation import Generation, prompt_ids, reply_to
from inference.job import Job
from inference.limits import NO_LIMITS, Limits
from inference.records import Context, Message, Records, TextOrIds
from inference.results.scores import Pair, Scores
from inference.scoring.per_entry import score_entries
from inference.scoring.scorable import Scorable
from inference.scoring.scorer import score
from inference.settings import Sampling, ScoreOptions, SuiteScoreOptions
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Iterable[Any]  # a DataFrame or a Dataset may stand for a path


class Model:
    """A language model that scores and writes text. Several threads may use it at once."""

    def __init__(self, tokenizer: Tokenizer, backend: Backend) -> None:
        self.tokenizer = tokenizer
        self.backend = backend
        self.info = backend.info
        self.name = backend.info.model

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.info.summary})"

    def job(self, cancel: Cancel | None = None, limits: Limits = NO_LIMITS) -> Job:
        """Make a `Job` for one request.

        This is internal. The page, the server and the command line use it to run analyses directly.
        """
        return Job(self.tokenizer, self.backend, cancel or Cancel(), limits)

    def score(
        self,
        text: Scorable,
        context: Context = "",
        *,
        progress: OnProgress | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Scores:
        """Score a text, or its token ids, after a context that is read but not scored.

        In a list of messages, the assistant's turns are scored. `ScoreOptions` lists the `options`.
        `progress` is called with the tokens done and the tokens in all.
        """
        return finish(score(self.job(cancel), text, context, ScoreOptions.of(options)), progress)

    def score_many(
        self, texts: Iterable[Scorable], context: Context = "", **options: Any
    ) -> Iterator[Scores]:
        """Score texts in batches, and yield their scores in order."""
        if isinstance(texts, str):
            raise InputError("score_many takes several texts; for one text use score.")
        if isinstance(texts, Mapping) or is_frame(texts):
            raise InputError("This is a whole table; give one of its columns, or use score_file.")
        job = self.job()
        scoring = ScoreOptions.of(options)
        return map(finish, together(score(job, text, context, scoring) for text in texts))

    def score_file(self, paths: Paths, context: Context = "", **options: Any) -> Iterator[Scores]:
        """Score one file or several, and yield the scores of each text or row in order.

        `options` are those of `score`, and those of `TextOptions`, such as `column` and `lines`.
        """
        inputs, scoring = _open_table(paths, context, TextOptions, options)
        return parts_of(score_entries(self.job(), inputs.entries(), inputs.count, scoring))

    def score_pairs(self, paths: Paths, context: Context = "", **options: Any) -> Iterator[Pair]:
        """Score a table of minimal pairs, whose columns are `good` and `bad`."""
        inputs, scoring = _open_table(paths, context, PairOptions, options)
        return parts_of(score_pairs(self.job(), inputs.entries(), inputs.count, scoring))

    def score_suite(self, path: str | os.PathLike[str], **options: Any) -> SuiteResult:
        """Judge a SyntaxGym test suite. `options` are those of `score`."""
        scoring, file_options = SuiteScoreOptions.split(options)
        job = self.job()
        suite = _open_files(path, FileOptions.of(file_options)).suites[0]
        return finish(judge(job, suite, scoring))

    def next_tokens(
        self, text: TextOrIds, count: int = 10, *, context: Context = "", **options: Any
    ) -> NextTokens:
        """List the likeliest tokens after a text, which may be empty.

        `options` are those of `score`. With any of `generate`'s, such as `temperature`, each guess
        also gets the probability with which `generate` would choose it.
        """
        scoring, others = ScoreOptions.split(options)
        sampling = Sampling.of(others) if others else None
        next_options = NextOptions(count=count)
        return finish(next_tokens(self.job(), text, context, scoring, next_options, sampling))

    def next_words(
        self,
        text: TextOrIds,
        count: int = 10,
        *,
        context: Context = "",
        search_limit: int | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> NextWords:
        """List the likeliest whole words after a text, however many tokens they take.

        `search_limit` is the most word prefixes to try. `options` are those of `score`.
        """
        next_options = NextOptions(count=count, search_limit=search_limit)
        return finish(
            next_words(self.job(cancel), text, context, ScoreOptions.of(options), next_options)
        )

    def explain(
        self,
        text: TextOrIds,
        token_index: int,
        context: Context = "",
        *,
        within: Cause | None = None,
        progress: OnProgress | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Explanation:
        """Find how many bits more surprising a token is without each earlier sentence in turn.

        `within=span` tests the words of a span from an earlier explanation instead. The other
        `options` are those of `score`.
        """
        job = self.job(cancel)
        scoring = ScoreOptions.of(options)
        return finish(explain(job, text, context, scoring, token_index, within), progress)

    def leads(
        self, text: Scorable, token_index: int = -1, context: Context = "", **options: Any
    ) -> Leads:
        """Show where each alternative to a token leads, by continuing it greedily.

        `options` are those of `score`.
        """
        return finish(leads(self.job(), text, context, ScoreOptions.of(options), token_index))

    def lens(
        self,
        text: Scorable,
        context: Context = "",
        *,
        progress: OnProgress | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Lens:
        """Score a text at each layer, as if that were the last: the logit lens.

        `options` are those of `score`.
        """
        return finish(lens(self.job(cancel), text, context, ScoreOptions.of(options)), progress)

    def score_choices(
        self, prompt: Context, choices: Iterable[str], **options: Any
    ) -> list[Choice]:
        """Find how likely each choice is after a text or messages."""
        result = finish(choose(self.job(), prompt, choices, ScoreOptions.of(options)))
        return Records(result.choices)

    def score_choices_in_file(
        self, paths: Paths, choices: Iterable[str] = (), context: Context = "", **options: Any
    ) -> Iterator[RowChoices]:
        """Find how likely each choice is after each text or row of some files.

        Without `choices`, each row supplies its own.
        `options` are those of `score_file`, `ChoiceOptions` and `PromptOptions`.
        """
        prompt_options, other_options = PromptOptions.split(options)
        fixed_choices = _checked_or_omitted(choices)
        # The file reader needs the fixed choices too, or it would look for columns of choices.
        other_options = {"choice": fixed_choices, **other_options}
        inputs, score_options = _open_table(paths, context, ChoiceOptions, other_options)
        entries = inputs.whole_texts().entries()  # a table of words gives one prompt for each text
        analysis = choose_in_rows(
            self.job(), entries, UNKNOWN_TOTAL, score_options, prompt_options, fixed_choices
        )
        return parts_of(analysis)  # each row's result, as soon as it is ready

    def suggest(
        self,
        text: str,
        context: Context = "",
        *,
        progress: OnProgress | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Suggestions:
        """Find small edits that make a text likelier to this model."""
        return finish(suggest(self.job(cancel), text, context, ScoreOptions.of(options)), progress)

    def start_suggesting(
        self, text: str, context: Context = "", *, cancel: Cancel | None = None, **options: Any
    ) -> Search:
        """Start `suggest` and return at once, for a caller that shows `edits` as they come."""
        return Search(start_now(suggest(self.job(cancel), text, context, ScoreOptions.of(options))))

    def generate(
        self,
        prompt: TextOrIds,
        *,
        echo: bool = False,
        cancel: Cancel | None = None,
        **sampling: Any,
    ) -> Generation:
        """Continue a prompt, and yield a record for each token. `Sampling` lists the settings.

        With `echo`, the prompt's tokens get records first, from the same pass.
        """
        ids = prompt_ids(self.tokenizer, prompt)
        return Generation(self.job(cancel), ids, Sampling.of(sampling), echo=echo)

    def chat(
        self,
        messages: Sequence[Message],
        *,
        begin: str | Sequence[int | str] = (),
        drop_turns: bool = False,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        cancel: Cancel | None = None,
        **sampling: Any,
    ) -> Generation:
        """Reply to a conversation, and yield a record for each token.

        If the last message is the assistant's, the reply goes on from it. `begin` is text or token
        ids that the reply starts with, and they get records too.

        A conversation that outgrows the context is an error. With `drop_turns`, its oldest turns
        leave the prompt instead, and the result's `dropped_messages` counts them.

        `chat_template_kwargs` sets variables of the chat template, such as `enable_thinking`.
        """
        job = self.job(cancel)
        return reply_to(
            job, messages, Sampling.of(sampling), begin, drop_turns, chat_template_kwargs
        )


def _checked_or_omitted(choices: Iterable[str]) -> list[str]:
    """Return the checked choices, or [] if the argument was left at its default of `()`."""
    is_omitted = isinstance(choices, tuple) and not choices  # `== ()` would fail on an array
    return [] if is_omitted else checked_choices(choices)


def _open_table(
    paths: Paths, context: Context, kind: type[TableOptions], options: dict[str, Any]
) -> tuple[Inputs, ScoreOptions]:
    """Open files with the file options among `options`. Return them and the scoring options."""
    scoring, others = ScoreOptions.split(options)
    file_options = kind.of({**others, "joiner": scoring.joiner})  # both need the joiner
    return _open_files(paths, file_options, context), scoring


def _open_files(paths: Paths, options: FileOptions, context: Context = "") -> Inputs:
    """Open one file or DataFrame, or several, and log how each is read."""
    if isinstance(paths, Mapping):
        raise InputError("This is a dict; give a DataFrame, or one split of a DatasetDict.")
    if isinstance(paths, str) or not isinstance(paths, Iterable) or is_frame(paths):
        sources = [_input_source(paths)]
    else:
        sources = [_input_source(path) for path in paths]
    inputs = open_inputs(sources, options, context)
    for line in inputs.readings:
        logger.info(line)
    return inputs


def _input_source(source: object) -> File | Frame:
    if isinstance(source, str | os.PathLike):
        return File.at(source)
    if is_frame(source):
        return Frame.of(source)
    raise InputError(f"Give a file's name, a DataFrame or a Dataset, not {source!r:.40}.")
