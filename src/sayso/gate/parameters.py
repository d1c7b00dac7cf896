"""What a tool accepts: a function's annotations, or a JSON schema. Their libraries load on first use."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from sayso.gate import values
from sayso.gate.signatures import Function, is_context, open_signature, resolved, types_in
from sayso.records.errors import InvalidInput, SaysoError, SetupError
from sayso.settings import Limits

if TYPE_CHECKING:
    from jsonschema.protocols import Validator
    from pydantic import TypeAdapter

_MOST_PROBLEMS = 5
_PROBLEM_CHARACTERS = 500


class Arguments(NamedTuple):
    values: dict[str, Any]  # as the tool gets them
    data: dict[str, Any]  # as they are stored and shown
    given: dict[str, Any] | None = None  # before a default factory, which may fill in something else at a repeat


class Parameters:
    """Accepts any object. Subclasses know more."""

    exact_numbers = False

    def __init__(self, tool: str, secret: Collection[str]) -> None:
        self.tool = tool
        self._marked_secret = secret
        self._what = f"The arguments of {tool}"

    @cached_property
    def schema(self) -> dict[str, Any]:
        return {"type": "object"}

    @cached_property
    def fingerprint(self) -> str:
        return ""

    @cached_property
    def secret(self) -> tuple[str, ...]:
        """The fields that are marked so, and those whose type is a secret or holds one."""
        return tuple(sorted({*self._marked_secret, *self._secret_by_type()}))

    def _secret_by_type(self) -> Iterator[str]:
        models = self.schema.get("$defs", {})

        def holds_secret(node: Any, seen: frozenset[str]) -> bool:
            if isinstance(node, dict):
                model = str(node.get("$ref", "")).rpartition("/")[2]
                if model in models and model not in seen:
                    return holds_secret(models[model], seen | {model})
                return node.get("writeOnly") is True or holds_secret(list(node.values()), seen)
            return isinstance(node, list) and any(holds_secret(member, seen) for member in node)

        return (name for name, field in self.schema.get("properties", {}).items() if holds_secret(field, frozenset()))

    def accept(self, given: object, limits: Limits) -> Arguments:
        """Apply defaults and coercion. Accepting the `data` of the result gives the same result."""
        if isinstance(given, str):
            given = values.parse(given, self._what, limits, exact=self.exact_numbers)
        data, encoded = values.as_object(given, self._what, limits)
        first = data
        for _ in range(2):
            validated = self._validate(data, encoded)
            final, final_encoded = values.as_object(validated, self._what, limits)
            if final_encoded == encoded:
                return self._accepted(given, first, Arguments(validated, final))
            data, encoded = final, final_encoded
        raise SetupError(f"{self._what} change each time they are validated, so what is shown would not be what runs.")

    def restore_result(self, stored: Any) -> Any:
        return stored

    def _validate(self, data: dict[str, Any], encoded: bytes) -> dict[str, Any]:
        return data

    def _accepted(self, given: object, given_data: dict[str, Any], arguments: Arguments) -> Arguments:
        return arguments

    def _refusal(self, problems: list[tuple[Iterable[object], str]], data: dict[str, Any]) -> InvalidInput:
        named = []
        for path, problem in problems[:_MOST_PROBLEMS]:
            told = values.without_secrets(problem, data, self.secret)[:_PROBLEM_CHARACTERS]
            named.append(f"{'.'.join(map(str, path))}: {told}".removeprefix(": "))
        return InvalidInput(values.as_text(f"{self._what} are invalid: {'; '.join(named)}. Nothing ran."))

    def _refusal_by(self, error: Exception, data: dict[str, Any]) -> InvalidInput:
        from pydantic import ValidationError

        if isinstance(error, ValidationError):  # its own text quotes parts of the values, and some are secret
            return self._refusal([(problem["loc"], problem["msg"]) for problem in error.errors()], data)
        return self._refusal([((), f"{type(error).__name__}: {error}")], data)


class FromFunction(Parameters):
    exact_numbers = True

    def __init__(self, tool: str, secret: Collection[str], function: Function) -> None:
        super().__init__(tool, secret)
        self._function = function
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


class FromSchema(Parameters):
    def __init__(
        self,
        tool: str,
        secret: Collection[str],
        schema: dict[str, Any],
        validate: Callable[[dict[str, Any]], dict[str, Any]] | None,
    ) -> None:
        super().__init__(tool, secret)
        self.schema = schema
        self._own_validation = validate

    @cached_property
    def fingerprint(self) -> str:
        return values.digest(self.schema)

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        # An empty registry, or the library would fetch whatever address a `$ref` names.
        return validator_for(self.schema, Draft202012Validator)(self.schema, registry=Registry())

    def _validate(self, data: dict[str, Any], encoded: bytes) -> dict[str, Any]:
        try:
            if self._own_validation:
                return self._own_validation(data)
            problems = [(error.absolute_path, error.message) for error in self._validator.iter_errors(data)]
        except SaysoError:
            raise
        except Exception as error:
            raise self._refusal_by(error, data) from None
        if problems:
            raise self._refusal(list(problems), data)
        return data


def _nodes(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for member in schema:
            yield from _nodes(member)
