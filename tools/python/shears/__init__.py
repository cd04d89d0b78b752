"""Language models on the CPU, in memory that is fixed before they start.

>>> import shears
>>> chat = shears.Model(memory="512M").chat(system="Answer briefly.")
>>> print(chat.send("Why is the sky blue?").text)
"""

from ._chat import Chat
from ._errors import (
    ArgumentError,
    ContextFullError,
    Error,
    FileError,
    IncompleteReplyError,
    MemoryLimitError,
    UnsupportedError,
)
from ._library import VERSION
from ._model import Model, pull
from ._reply import Logprob, Reply, Source, ToolCall
from ._stream import SendOptions, Stream

__version__: str = VERSION

__all__ = [
    "ArgumentError",
    "Chat",
    "ContextFullError",
    "Error",
    "FileError",
    "IncompleteReplyError",
    "Logprob",
    "MemoryLimitError",
    "Model",
    "Reply",
    "SendOptions",
    "Source",
    "Stream",
    "ToolCall",
    "UnsupportedError",
    "pull",
]
