"""The JSON of Ollama's own routes, /api/chat and /api/generate."""

from pydantic import Field

from inference.hosted.response_parts import Message, Payload, Reply, Step, Wire


class Ollama(Wire):
    """An answer of Ollama's, or a line of its stream."""

    model: str = ""
    message: Message = Field(default_factory=Message)
    response: str = ""
    thinking: str = ""
    logprobs: list[Step] | None = None
    done: bool

    def to_payload(self) -> Payload:
        # /api/chat fills only `message`, and /api/generate only `response` and `thinking`.
        reply = Reply(
            logprobs=self.logprobs,
            text=self.message.content + self.response,
            calls=self.message.tool_call_text,
            has_ended=self.done,
            reasoning=self.message.reasoning + self.thinking,
        )
        return Payload(id="", model=self.model, replies={0: reply})
