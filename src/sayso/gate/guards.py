"""Guards: plain callables that pass (return None), rewrite (return the new value) or stop (raise `Stopped`)."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from sayso.gate import callers
from sayso.records.errors import SetupError, Stopped

Point = Literal["input", "call", "result", "answer"]
Guard = Callable[[Any], Any]


class Guards:
    def __init__(self) -> None:
        self._at: dict[str, list[Guard]] = {point: [] for point in get_args(Point)}

    def add(self, point: Point, guard: Guard) -> None:
        if point not in self._at:
            raise SetupError(f"A guard stands at {', '.join(self._at)}; not at {point!r}.")
        self._at[point].append(guard)

    def any_at(self, point: Point) -> bool:
        return bool(self._at[point])

    def apply(self, point: Point, value: Any, rewritten: Callable[[Any, Any], Any] = lambda _, new: new) -> Any:
        """Pass `value` through each guard in turn. A guard that breaks stops it too."""
        for guard in self._at[point]:
            try:
                answer = guard(value)
                if hasattr(answer, "__await__"):
                    answer = (callers.current.get() or callers.Caller()).finish(answer)
            except Stopped:
                raise
            except Exception as error:
                name = getattr(guard, "__name__", "guard")
                raise Stopped(f"The {point} guard {name} raised {type(error).__name__}.") from error
            if answer is not None:
                value = rewritten(value, answer)
        return value
