"""The JSON of Gemini's answers."""

from pydantic import Field, model_validator

from inference.hosted.response_parts import Call, Guess, Payload, Reply, Step, Wire

GEMINI_LOGPROBS_ADVICE = "responseLogprobs set to true"


class TopCandidates(Wire):
    candidates: list[Guess] = Field(default_factory=list)


class LogprobsResult(Wire):
    chosen_candidates: list[Step] = Field(default_factory=list)
    top_candidates: list[TopCandidates] = Field(default_factory=list)

    @model_validator(mode="after")
    def join_lists(self) -> "LogprobsResult":
        """Copy each position's top candidates into its chosen token's `top_logprobs`."""
        if len(self.top_candidates) not in (0, len(self.chosen_candidates)):
            raise ValueError("its lists differ in length")
        for step, top in zip(self.chosen_candidates, self.top_candidates, strict=False):
            step.top_logprobs = top.candidates
        return self


class ContentPart(Wire):
    text: str = ""
    thought: bool = False
    function_call: Call | None = None


class Content(Wire):
    parts: list[ContentPart] = Field(default_factory=list)


class Candidate(Wire):
    """One choice of an answer."""

    index: int | None = None
    content: Content = Field(default_factory=Content)
    logprobs_result: LogprobsResult | None = None
    finish_reason: str = ""

    def to_reply(self) -> Reply:
        parts = self.content.parts
        return Reply(
            logprobs=self.logprobs_result.chosen_candidates if self.logprobs_result else None,
            text="".join(part.text for part in parts if not part.thought),
            calls="".join(part.function_call.call_text for part in parts if part.function_call),
            has_ended=bool(self.finish_reason),
            logprobs_advice=GEMINI_LOGPROBS_ADVICE,
        )


class Gemini(Wire):
    """An answer of Gemini's, or a chunk of its stream."""

    response_id: str = ""
    model_version: str = ""
    candidates: list[Candidate]

    def to_payload(self) -> Payload:
        replies = {}
        for position, candidate in enumerate(self.candidates):
            index = position if candidate.index is None else candidate.index
            replies[index] = candidate.to_reply()
        return Payload(self.response_id, self.model_version, replies)
