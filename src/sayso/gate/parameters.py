"""What a tool accepts: a function's annotations, or a JSON schema. Their libraries load on first use."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from sayso.gate import values
from sayso.gate.context import is_context
from sayso.records.errors import InvalidInput, SaysoError, SetupError
from sayso.settings import Limits

if TYPE_CHECKING:
    from jsonschema.protocols import Validator
    from pydantic import TypeAdapter

_MOST_PROBLEMS = 5


class Arguments(NamedTuple):
    values: dict[str, Any]  # as the tool gets them
    data: dict[str, Any]  # as they are stored and shown


class Parameters:
    """Accepts any object. Subclasses know more."""

    exact_numbers = False

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self._what = f"The arguments of {tool}"

    @cached_property
    def schema(self) -> dict[str, Any]:
        return {"type": "object"}

    @cached_property
    def fingerprint(self) -> str:
        return ""

    @cached_property
    def secret(self) -> tuple[str, ...]:
        """The fields that are a `SecretStr`, or hold one."""
        models = self.schema.get("$defs", {})

        def holds_secret(node: Any, seen: frozenset[str]) -> bool:
            if isinstance(node, dict):
                model = str(node.get("$ref", "")).rpartition("/")[2]
                if model in models and model not in seen:
                    return holds_secret(models[model], seen | {model})
                return node.get("writeOnly") is True or holds_secret(list(node.values()), seen)
            return isinstance(node, list) and any(holds_secret(member, seen) for member in node)

        return tuple(
            name for name, field in self.schema.get("properties", {}).items() if holds_secret(field, frozenset())
        )

    def accept(self, given: object, limits: Limits) -> Arguments:
        """Apply defaults and coercion. Accepting the `data` of the result gives the same result."""
        if isinstance(given, str):
            given = values.parse(given, self._what, limits, exact=self.exact_numbers)
        data, encoded = values.as_object(given, self._what, limits)
        for _ in range(2):
            validated = self._validate(data, encoded)
            final, final_encoded = values.as_object(validated, self._what, limits)
            if final_encoded == encoded:
                return Arguments(validated, final)
            data, encoded = final, final_encoded
        raise SetupError(f"{self._what} change each time they are validated, so what is shown would not be what runs.")

    def restore_result(self, stored: Any) -> Any:
        return stored

    def _validate(self, data: dict[str, Any], encoded: bytes) -> dict[str, Any]:
        return data

    def _refusal(self, problems: list[tuple[typing.Iterable[object], str]]) -> InvalidInput:
        named = [f"{'.'.join(map(str, path))}: {problem}".removeprefix(": ") for path, problem in problems]
        return InvalidInput(
            values.as_text(f"{self._what} are invalid: {'; '.join(named[:_MOST_PROBLEMS])}. Nothing ran.")
        )


class FromFunction(Parameters):
    exact_numbers = True

    def __init__(self, tool: str, function: Callable[..., Any]) -> None:
        super().__init__(tool)
        self._function = function
        whole = inspect.signature(function)
        self.signature = whole.replace(parameters=[p for p in whole.parameters.values() if not is_context(p)])
        for parameter in whole.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SetupError(f"The tool {tool} cannot take `{parameter}`: every argument needs a name of its own.")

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
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self._function, include_extras=True)

    @cached_property
    def _result_adapter(self) -> "TypeAdapter[Any]":
        from pydantic import TypeAdapter

        return TypeAdapter(self._hints.get("return", Any))

    @cached_property
    def _adapter(self) -> "TypeAdapter[dict[str, Any]]":
        from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
        from typing_extensions import TypedDict

        try:
            fields = {name: self._field(parameter) for name, parameter in self.signature.parameters.items()}
            config = ConfigDict(extra="forbid", validate_default=True)
            return TypeAdapter(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]
        except (NameError, PydanticUserError) as error:
            cause = str(error).partition("\n")[0]
            raise SetupError(f"The annotations of {self.tool} cannot be used: {cause}") from None

    def _field(self, parameter: inspect.Parameter) -> Any:
        from pydantic.fields import Field, FieldInfo

        hint, default = self._hints.get(parameter.name, Any), parameter.default
        if default is parameter.empty:
            return hint
        field = default if isinstance(default, FieldInfo) else Field(default=default)
        return Annotated[hint | None if default is None else hint, field]

    def _validate(self, data: dict[str, Any], encoded: bytes) -> dict[str, Any]:
        adapter = self._adapter
        try:
            return adapter.validate_json(encoded)
        except Exception as error:
            from pydantic import ValidationError

            if isinstance(error, ValidationError):  # its own text quotes the values, and some are secret
                raise self._refusal([(problem["loc"], problem["msg"]) for problem in error.errors()]) from None
            raise self._refusal([((), f"a validator raised {type(error).__name__}")]) from error


class FromSchema(Parameters):
    def __init__(
        self, tool: str, schema: dict[str, Any], validate: Callable[[dict[str, Any]], dict[str, Any]] | None
    ) -> None:
        super().__init__(tool)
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
            problems = [(error.absolute_path, error.message[:200]) for error in self._validator.iter_errors(data)]
        except SaysoError:
            raise
        except Exception as error:
            raise self._refusal([((), str(error))]) from None
        if problems:
            raise self._refusal(list(problems))
        return data
