"""What a person types as the new value of one argument."""

from typing import Any

from sayso.gate import values
from sayso.records.errors import InvalidInput
from sayso.settings import Limits
from sayso.terminal.words import as_text, one_line


def parse_field(name: str, text: str, old: Any, limits: Limits) -> Any:
    """What `text` means for a field that held `old`: a string stays a string, and the rest is read as JSON."""
    if isinstance(old, str):
        return text
    what = f"The contents of {name}"
    if text.strip():  # the gate reads a blank as an empty object
        try:
            return values.as_object({name: values.parse(text, what, limits, exact=True)}, what, limits)[0][name]
        except InvalidInput:
            if isinstance(old, dict | list):  # where the cause says more than an example
                raise
    if old is None:  # an optional field, which may well take a string
        return text
    raise InvalidInput(f"{name} takes JSON, such as {one_line(as_text(old), 40)}. Nothing changed.")
