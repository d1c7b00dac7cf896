"""Text for people, in the forms that every room needs."""

import re

# Controls, and the invisible characters that reorder or hide text. The joiners that emoji and scripts need stay.
_HIDDEN = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spell out control characters, escape codes and direction overrides. Line feeds and tabs stay."""
    return re.sub(_HIDDEN, lambda found: found[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(id: str) -> str:
    """As much of an id as people see and type."""
    return id[:8]
