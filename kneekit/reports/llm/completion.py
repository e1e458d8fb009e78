"""A server's response: what the model wrote, unless it stopped early or was not shown the whole prompt."""

import math
import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from kneekit.reports.llm.errors import NoAnswerError
from kneekit.reports.llm.questions import pictures_in, texts_in

FILTERED = "the server's content filter stopped the answer (content_filter)"

FEWEST_REAL_TOKENS = 200  # no context is so small, so a lower count is a server's stand-in for one
CONTEXT_STEP_TOKENS = 256  # contexts, and their halves, are multiples of this
KEPT_TOKENS = 8  # a cut prompt keeps its first few tokens, so its count is only near such a multiple
FEWEST_PICTURE_TOKENS = 64  # what the smallest models make of a picture
SURELY_CUT_SHARE = 0.72  # of the fewest tokens that the prompt could have

# A lower bound on a text's tokens: a word is at least one, and a long or non-English word several.
_PIECE = re.compile(r"[A-Za-z]{1,9}|\w{1,4}|[^\w\s]+(?!\w)")
_ENDED_EARLY = {
    "content_filter": FILTERED,
    "abort": "the server aborted the answer (abort); run again to ask again",
    "error": "the server failed in mid-answer (error); run again to ask again",
}


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: float | None = None


class _Completion(BaseModel):
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_completion(response: bytes, request: dict[str, Any]) -> tuple[str, str]:
    """What the model wrote, and the server's name for the model. Raises NoAnswerError unless the answer is whole."""
    try:
        completion = _Completion.model_validate_json(response)
    except ValidationError:
        raise NoAnswerError("the server's response is not a chat completion") from None
    _check_prompt_was_whole(request, completion.usage or _Usage())
    choice = completion.choices[0]
    if choice.finish_reason == "length":
        limit = "max_completion_tokens" if "max_completion_tokens" in request else "max_tokens"
        raise NoAnswerError(f"the answer was cut short; raise the limit with --request {limit}=N")
    if choice.finish_reason in _ENDED_EARLY:
        raise NoAnswerError(_ENDED_EARLY[choice.finish_reason])
    if choice.message is None or not choice.message.content:
        raise NoAnswerError("the model refused, or wrote nothing")
    return choice.message.content, completion.model or ""


def _check_prompt_was_whole(request: dict[str, Any], usage: _Usage) -> None:
    """Ollama drops the start of a prompt that is too long, which is the instructions, and only its count shows it."""
    counted = usage.prompt_tokens or 0
    fewest = sum(len(_PIECE.findall(text)) for text in texts_in(request))
    fewest += FEWEST_PICTURE_TOKENS * len(pictures_in(request))
    fills_a_context = abs(math.remainder(counted, CONTEXT_STEP_TOKENS)) <= KEPT_TOKENS
    if FEWEST_REAL_TOKENS <= counted < fewest * (1 if fills_a_context else SURELY_CUT_SHARE):
        raise NoAnswerError(
            f"the server cut the prompt: it read {counted:,.0f} tokens of {fewest:,} or more. "
            "Raise its context length, which for Ollama is OLLAMA_CONTEXT_LENGTH or the model's num_ctx"
        )
