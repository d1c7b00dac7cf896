import pytest

from sayso.records.errors import InvalidInput
from sayso.terminal.words import parse_field


@pytest.mark.parametrize("text", ["five", "[" * 100_000, '"\udc80"'], ids=["word", "deep", "not UTF-8"])
def test_value_that_cannot_be_read_is_refused_with_an_example(text):
    with pytest.raises(InvalidInput, match="cents takes JSON, such as 5"):
        parse_field("cents", text, 5)
