"""Detecting which host's schema a JSON value follows: OpenAI's, Gemini's or Ollama's."""

from typing import Any

from inference.hosted.gemini_schemas import Gemini
from inference.hosted.ollama_schemas import Ollama
from inference.hosted.openai_schemas import Completion, Event, Response

COMPLETION_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion")
CHOICE_KEYS = {"message", "delta", "logprobs", "finish_reason"}
EMPTY_CHUNK_KEYS = {"created", "prompt_filter_results", "usage"}
CANDIDATE_KEYS = {"logprobsResult", "logprobs_result", "finishReason", "finish_reason"}


def detect_schema(value: object) -> type[Completion | Response | Event | Gemini | Ollama] | None:
    """Return the schema that a value seems to follow, or None if it is no host's answer."""
    if not isinstance(value, dict):
        return None
    if _is_completion(value):
        return Completion
    if str(value.get("type")).startswith("response."):
        return Event
    if _is_ollama(value):
        return Ollama
    if value.get("object") == "response":
        return Response
    if _is_gemini(value):
        return Gemini
    return None


def _is_completion(value: dict[str, Any]) -> bool:
    if value.get("object") in COMPLETION_OBJECTS:
        return True
    if value.get("choices") == []:  # a chunk without a token, such as the first of Azure's streams
        return bool(value.keys() & EMPTY_CHUNK_KEYS)
    # A multiple-choice test's rows have `choices` too, but those are no objects with such keys.
    return bool(_first_object(value.get("choices")).keys() & CHOICE_KEYS)


def _is_ollama(value: dict[str, Any]) -> bool:
    has_reply = "message" in value or "response" in value
    return has_reply and value.keys() >= {"model", "created_at", "done"}


def _is_gemini(value: dict[str, Any]) -> bool:
    candidate = _first_object(value.get("candidates"))
    return bool(candidate.keys() & CANDIDATE_KEYS) or isinstance(candidate.get("content"), dict)


def _first_object(items: object) -> dict[str, Any]:
    """Return the first item of a list if it is an object, and otherwise an empty one."""
    if isinstance(items, list) and items and isinstance(items[0], dict):
        return items[0]
    return {}
