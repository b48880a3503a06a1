"""One request's handle on a model. Scoring, generation and analyses take it, not a `Model`."""

from dataclasses import dataclass, field, replace

from inference.backends.protocol import (
    Backend,
    BackendInfo,
    Cancel,
    PrefixGroup,
    Request,
    Stream,
)
from inference.limits import NO_LIMITS, Limits
from inference.text.tokenizer import Tokenizer


@dataclass
class Job:
    """A model's tokenizer and back end, with one request's limits and cancellation."""

    tokenizer: Tokenizer
    backend: Backend
    cancel: Cancel = field(default_factory=Cancel)
    limits: Limits = NO_LIMITS  # for what is known only once the texts are read or tokenised
    tokens_reread: int = 0
    prefix_group: PrefixGroup = field(default_factory=PrefixGroup)

    @property
    def info(self) -> BackendInfo:
        return self.backend.info

    def submit(self, request: Request) -> Stream:
        """Check a request's ids, and hand it to the back end."""
        # Only a cloze request, which fills a gap, can run on a masked model.
        if not request.is_cloze:
            self.info.check_causal()
        biased_ids = request.steering.logit_bias if request.steering else ()
        self.info.check_ids([*request.ids, *biased_ids])
        return self.backend.submit(replace(request, prefix_group=self.prefix_group), self.cancel)

    def count_against_rereading_limit(self, tokens: int) -> None:
        """Add up the tokens that the model reads again, and raise an error past the limit."""
        total = self.tokens_reread + tokens
        self.limits.check("rereading", total, subject="The request has", setting="stride")
        self.tokens_reread = total
