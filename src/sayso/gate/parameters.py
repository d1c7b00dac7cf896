"""What a tool accepts, and how arguments become final."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from sayso.gate import values
from sayso.records.errors import InvalidInput, SaysoError, SetupError
from sayso.settings import Limits

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MOST_PROBLEMS = 5
_PROBLEM_CHARACTERS = 500


class Arguments(NamedTuple):
    values: dict[str, Any]  # as the tool gets them
    data: dict[str, Any]  # as they are stored and shown
    given: dict[str, Any] | None = None  # before a default factory, which may fill in something else at a repeat


class Parameters:
    """Accepts any object. Subclasses know more."""

    exact_numbers = False
    is_async = False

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
