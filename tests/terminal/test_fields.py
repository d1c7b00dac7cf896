import pytest

from sayso.records.errors import InvalidInput
from sayso.settings import Limits
from sayso.terminal.fields import parse_field


@pytest.mark.parametrize(
    "text", ["five", "[" * 100_000, '"\udc80"', " ", "NaN"], ids=["word", "deep", "not UTF-8", "blank", "NaN"]
)
def test_value_that_cannot_be_read_is_refused_with_an_example(text):
    with pytest.raises(InvalidInput, match="cents takes JSON, such as 5"):
        parse_field("cents", text, 5, Limits())


def test_a_long_decimal_keeps_every_digit():
    assert parse_field("rates", "[0.5, 0.12345678901234567890123]", [], Limits()) == [0.5, "0.12345678901234567890123"]


def test_a_key_given_twice_is_named():
    with pytest.raises(InvalidInput, match="'to' is given twice"):
        parse_field("order", '{"to": "A", "to": "B"}', {}, Limits())


@pytest.mark.parametrize("text", ["", "five", "Infinity"])
def test_an_optional_field_takes_what_is_not_json_as_text(text):
    assert parse_field("memo", text, None, Limits()) == text
