"""Text and questions as SQLite's full-text search should see them."""

import re
from itertools import pairwise

TOKENIZER = "porter unicode61"

# Between the humps of camelCase and HTTPServer, and round each character of scripts that are written without spaces.
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_HUMPED = re.compile(r"(?<![A-Za-z0-9])(?:[A-Z]*+[a-z0-9]++[A-Z]|[A-Z]{2,}+[a-z])[A-Za-z0-9]*")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about an and are as at be been by can could did do does for from has have how i if in into is it its me
        my of on or our s should so some that the their them then there these this to was we were what when where
        whether which who why will with would you your""",
    )
)
_MOST_TERMS = 64


def spaced(text: str) -> str:
    """The text with its identifiers split. The tokenizer itself splits at underscores."""
    text = _HUMP.sub(lambda hump: " " + hump[0], text)
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def indexable(text: str) -> str:
    """The split text, and the split words whole as well, so that `postgresql` finds PostgreSQL."""
    return " ".join([spaced(text), *_HUMPED.findall(text)])


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", spaced(text).lower())


def keywords(query: str) -> list[str]:
    """The words of a question that carry its meaning."""
    every = words(query)
    return ([word for word in every if word not in _FILLER] or every)[:_MOST_TERMS]


def identifiers(query: str) -> list[str]:
    """The names that a query asks for: its one word, or those of its words that are spelt as only code is."""
    names = re.findall(r"\w+", query)[:_MOST_TERMS]
    return names if len(names) == 1 else [name for name in names if len(words(name)) > 1]


def expression(query: str) -> str:
    """An FTS5 query for any of the keywords, which favours neighbours found together. It is never malformed."""
    single = keywords(query)
    together = [joint.join(pair) for pair in pairwise(single) for joint in ("", " ")]
    whole = [" ".join(words(name)) for name in identifiers(query)]
    return " OR ".join(f'"{term}"' for term in dict.fromkeys(single + together + whole)) or '""'
