"""The exceptions of the package."""


class Error(Exception):
    """The base of all of them. Its message names the cause."""


class ArgumentError(Error, ValueError):
    """An option, a message, a schema or a tool cannot be used."""


class FileError(Error, OSError):
    """A model, a document or a saved chat cannot be downloaded, read, written or understood."""


class UnsupportedError(Error):
    """This build or this CPU lacks a feature that the model or an option needs."""


class MemoryLimitError(Error, MemoryError):
    """The model does not fit in the memory limit, or in this machine's free memory."""


class ContextFullError(Error):
    """The chat has no more room. That happens only without eviction, or with learned positions."""


class IncompleteReplyError(Error):
    """A reply under a schema has no value, because it ended before its JSON did."""
