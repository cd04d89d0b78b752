"""What a message gets back."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from ._errors import IncompleteReplyError

T = TypeVar("T")


@dataclass(frozen=True)
class Logprob:
    """A token, with the natural logarithm of the probability that the model gave it."""

    token: str
    """Its text. Part of a character is shown as U+FFFD."""
    logprob: float
    top: tuple["Logprob", ...] = ()
    """The `top_logprobs` likeliest tokens in its place, from the likeliest down."""


@dataclass(frozen=True)
class Source:
    """Where a passage starts that `skim` found."""

    path: Path
    line: int


@dataclass(frozen=True)
class ToolCall:
    """A call that the model made on its way to a reply."""

    name: str
    arguments: dict[str, Any]
    result: str
    """What the model was shown of the function's return value."""


@dataclass
class Reply(Generic[T]):
    """With tools, it adds up all that the model wrote before and after their calls."""

    text: str = ""
    stop_reason: str = ""
    """One of "eos", "stop", "length", "no_match", "cache_full" and "end_of_positions"."""
    reasoning: str = field(default="", repr=False)
    """What a reasoning model thought first."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list, repr=False)
    sources: list[Source] = field(default_factory=list)
    """The best is the first."""
    prompt_tokens: int = 0
    recalled_tokens: int = 0
    """The tokens that had been evicted, and were read again for this message."""
    generated_tokens: int = 0
    prompt_seconds: float = field(default=0, repr=False)
    decode_seconds: float = field(default=0, repr=False)
    _parse: Callable[[str], T] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def value(self) -> T:
        """The reply as an instance of the message's `schema`, or as plain JSON for a dict."""
        if self._parse is None:
            raise AttributeError("this reply has no value, because its message had no schema")
        if self.stop_reason != "eos":
            advice = "; raise max_tokens" if self.stop_reason == "length" else ""
            raise IncompleteReplyError(
                f"the reply ended after {self.generated_tokens} tokens with the stop reason "
                f"{json.dumps(self.stop_reason)}, before its JSON was complete{advice}"
            )
        return self._parse(self.text)
