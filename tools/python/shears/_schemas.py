"""Python's types and functions as JSON Schemas. Pydantic is imported only when one is given."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentError

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def _describe(subject: Any, what: str) -> tuple["TypeAdapter[Any]", str]:  # noqa: ANN401
    import pydantic.json_schema

    class WithoutTitles(pydantic.json_schema.GenerateJsonSchema):
        """They only repeat the names of fields, and the model reads the schema."""

        def field_title_should_be_set(self, schema: object) -> bool:
            return False

    try:
        adapter: TypeAdapter[Any] = pydantic.TypeAdapter(subject)
        return adapter, json.dumps(adapter.json_schema(schema_generator=WithoutTitles))
    except (pydantic.PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise ArgumentError(f"{what} has no JSON Schema: {cause}") from error


def schema_of(schema: object) -> tuple[str, Callable[[str], Any]]:
    """Gives the JSON Schema, and a function that parses a reply."""
    if isinstance(schema, str):
        return schema, json.loads
    if isinstance(schema, Mapping):
        return json.dumps(dict(schema)), json.loads
    adapter, text = _describe(schema, repr(schema))
    return text, adapter.validate_json


class Tool:
    """A function, described by its name, its docstring and the types of its parameters."""

    def __init__(self, function: Callable[..., object]) -> None:
        named = function.func if isinstance(function, functools.partial) else function
        if not inspect.isroutine(named) or named.__name__ == "<lambda>":
            raise ArgumentError(f"a tool must be a function or a method with a name, not {named!r}")
        self.name: str = named.__name__
        self.description = inspect.getdoc(named) or ""
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(named))
        self._adapter, described = _describe(function, f"the tool {self.name}")
        schema = json.loads(described)
        if schema.get("type") != "object":
            raise ArgumentError(f"every parameter of the tool {self.name} must take a keyword")
        # The model must not see, or override, the keywords that a partial has bound.
        for bound in getattr(function, "keywords", ()):
            schema["properties"].pop(bound, None)
            schema["additionalProperties"] = False
        self.parameters = json.dumps(schema)

    def call(self, arguments: str) -> Any:  # noqa: ANN401
        """Converts the JSON to the parameters' types, and calls the function."""
        return self._adapter.validate_json(arguments)


def result_text(result: object) -> str:
    import pydantic_core

    if not isinstance(result, str | bytes):
        result = pydantic_core.to_json(result, fallback=str)
    text = result.decode(errors="replace") if isinstance(result, bytes) else result
    return text.replace("\0", "\ufffd")  # The tool has run, so no result is refused.
