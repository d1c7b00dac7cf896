"""A function's annotations as the parameters of a tool. Pydantic loads at the first call."""

import inspect
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from sayso.gate import values
from sayso.gate.parameters import Arguments, Parameters
from sayso.gate.signatures import is_context, open_signature, resolved, types_in, underlying
from sayso.gate.tools import Function
from sayso.records.errors import SetupError

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class FromFunction(Parameters):
    exact_numbers = True

    def __init__(self, name: str | None, secret: Collection[str], function: Function) -> None:
        code = underlying(function)
        if not name and code.__name__ == "__call__":
            raise SetupError(f"A {type(function).__name__} has no name of its own. Give the tool a `name`.")
        super().__init__(tool := name or code.__name__, secret)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise SetupError(f"The tool {tool} is a generator, whose body would run after its receipt.")
        self._function = function
        self.description = inspect.getdoc(code) or ""
        self.is_async = inspect.iscoroutinefunction(code)
        whole = open_signature(function)
        self.signature = whole.replace(parameters=[p for p in whole.parameters.values() if not is_context(p)])
        for parameter in whole.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SetupError(f"The tool {tool} cannot take `{parameter}`: every argument needs a name of its own.")
        if "self" in whole.parameters:
            raise SetupError(f"The tool {tool} takes `self`. Register the method of an object, not of its class.")
        if unknown := set(secret) - self.signature.parameters.keys():
            raise SetupError(f"The tool {tool} has no parameter {min(unknown)!r} to keep secret.")

    @cached_property
    def schema(self) -> dict[str, Any]:
        from pydantic import PydanticUserError

        try:
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise SetupError(f"The parameters of {self.tool} have no JSON schema: {error.message}") from None
        schema.pop("title", None)
        return schema

    @cached_property
    def fingerprint(self) -> str:
        return values.digest(self.schema)

    def restore_result(self, stored: Any) -> Any:
        """A receipt's JSON as the type that the function says it returns, where it fits."""
        with suppress(Exception):
            return self._result_adapter.validate_python(stored)
        return stored

    @cached_property
    def _result_adapter(self) -> "TypeAdapter[Any]":
        from pydantic import TypeAdapter

        return TypeAdapter(resolved(self.signature.return_annotation, self._function))

    @cached_property
    def _adapter(self) -> "TypeAdapter[dict[str, Any]]":
        from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
        from typing_extensions import TypedDict

        try:
            fields = {name: self._field(parameter) for name, parameter in self.signature.parameters.items()}
            config = ConfigDict(extra="forbid", validate_default=True)
            adapter = TypeAdapter(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]
        except (NameError, PydanticUserError) as error:
            cause = str(error).partition("\n")[0]
            raise SetupError(f"The annotations of {self.tool} cannot be used: {cause}") from None
        for node in _nodes(adapter.core_schema):
            if node.get("serialization_exclude") is True:
                raise SetupError(f"{self.tool} has a field with `exclude=True`, which could not be shown or stored.")
            if node.get("type") == "generator":
                raise SetupError(f"{self.tool} takes an iterable, which could be read only once. Use a list.")
        return adapter

    @cached_property
    def _features(self) -> set[str]:
        """The keys of pydantic's own description of the parameters, at any depth."""
        return {key for node in _nodes(self._adapter.core_schema) for key in node}

    def _field(self, parameter: inspect.Parameter) -> Any:
        from pydantic.fields import Field, FieldInfo

        hint, default = resolved(parameter.annotation, self._function), parameter.default
        if default is parameter.empty:
            return hint
        field = default if isinstance(default, FieldInfo) else Field(default=default)
        return Annotated[hint | None if default is None else hint, field]

    def _secret_by_type(self) -> Iterator[str]:
        """The schema alone would miss an aliased parameter, and a `Secret[int]`."""
        yield from super()._secret_by_type()
        for name, parameter in self.signature.parameters.items():
            if any(hasattr(kind, "get_secret_value") for kind in types_in(self._field(parameter))):
                yield name

    def _validate(self, data: dict[str, Any], encoded: bytes) -> dict[str, Any]:
        adapter = self._adapter
        try:
            return adapter.validate_json(encoded, by_name=True)  # what is stored may have a name for an alias
        except Exception as error:
            raise self._refusal_by(error, data) from None

    def _accepted(self, given: object, given_data: dict[str, Any], arguments: Arguments) -> Arguments:
        if "choices" in self._features and (mistaken := values.mistaken_class(given, arguments.values)):
            advice = "Give each member of the union a `Literal` field or a value of its own"
            raise self._refusal([((), f"a {mistaken[0]} would reach the tool as {mistaken[1]}. {advice}")], {})
        return arguments._replace(given=given_data) if "default_factory" in self._features else arguments


def _nodes(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for member in schema:
            yield from _nodes(member)
