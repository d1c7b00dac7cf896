import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.records.errors import InvalidInput
from sayso.records.text import visible
from sayso.server.forms import fields_of, read_form
from sayso.settings import Limits

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from("\r\n\0\u202e\U000e0041"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def edited(arguments, schema=None, **typed):
    """After a browser has sent every field, as it does: with CRLF for each line end."""
    fields = fields_of(arguments, schema or {})
    form = {field.key: typed.get(field.name, field.text).replace("\n", "\r\n") for field in fields}
    return read_form(fields, form, arguments, Limits())


@given(st.dictionaries(TEXT, JSON, max_size=4))
def test_untouched_fields_keep_their_values_and_hide_nothing(arguments):
    assert edited(arguments) == arguments
    assert all(visible(field.text) == field.text for field in fields_of(arguments, {}))


def test_an_edited_text_keeps_its_kind_of_line_end():
    assert edited({"a": "x\r\ny", "b": "x\ny"}, a="x\nz", b="x\nz") == {"a": "x\r\nz", "b": "x\nz"}


def test_digits_stay_text_in_a_text_field_and_a_number_stays_exact():
    assert edited({"zip": "1", "n": 1}, zip="007", n=" 9007199254740993 ") == {"zip": "007", "n": 9007199254740993}


def test_hidden_characters_are_edited_as_escapes():
    [field] = fields_of({"to": "é\u202eb"}, {})
    assert field.text == '"é\\u202eb"'
    assert edited({"to": "é\u202eb"}, to='"éb"') == {"to": "éb"}


def test_the_schema_gives_choices_and_optional_fields(gate):
    schema, arguments = gate.tools["note"].schema, {"text": "a", "level": "low", "days": 3}
    choices = {field.name: list(field.choices.values()) for field in fields_of(arguments, schema)}
    assert choices == {"text": [], "level": ["low", "high"], "days": [], "pinned": ["(none)", "true", "false"]}
    assert edited(arguments, schema, level='"high"', days="", pinned="true") == {
        "text": "a", "level": "high", "days": None, "pinned": True
    }  # fmt: skip


@pytest.mark.parametrize(("arguments", "text"), [({"a": 1}, "1,200"), ({"a": [1]}, "[1"), ({"a": {}}, '{"b":1,"b":2}')])
def test_a_value_that_cannot_be_read_names_its_field(arguments, text):
    with pytest.raises(InvalidInput, match=r"\ba\b"):
        edited(arguments, a=text)
