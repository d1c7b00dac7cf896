import dataclasses
import datetime
import enum
import tracemalloc
from collections import OrderedDict
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from sayso import Gate, Principal
from sayso.gate import Tool, values
from sayso.records.errors import InvalidInput, LimitExceeded, SetupError
from sayso.settings import Limits


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


class Card(BaseModel):
    number: SecretStr
    holder: str = Field("", alias="holderName")


@dataclasses.dataclass
class Line:
    price: Decimal


def test_values_are_exact_from_proposal_to_tool_in_another_process(gate, open_gate, approved, ana):
    given = {
        "amount": Decimal("12345678901234567890.10"),
        "day": datetime.date(2030, 1, 2),
        "at": datetime.datetime(2030, 1, 2, 3, 4, 5, 6, datetime.UTC),
        "speed": Speed.FAST,
        "big": 2**200 + 1,
        "text": "a\0b\r\n한😀",
        "card": Card(number="4111", holderName="A"),
        "lines": [Line(Decimal("0.10"))],
        "tags": {"b", "a", "c"},
    }
    got = []

    def exact(
        amount: Decimal,
        day: datetime.date,
        at: datetime.datetime,
        speed: Speed,
        big: int,
        text: str,
        card: Card,
        lines: list[Line],
        tags: set[str],
    ):
        got.append(dict(zip(given, (amount, day, at, speed, big, text, card, lines, tags), strict=True)))

    other = open_gate()
    for each in (gate, other):
        each.tool(effect="send")(exact)
    other.execute(approved("exact", given).id, by=ana)
    assert got == [given]
    assert str(got[0]["amount"]) == "12345678901234567890.10"


@pytest.fixture
def check():
    gate = Gate()

    @gate.tool(effect="send")
    def take(amount: Decimal = Decimal(0), ratio: float = 0, extra: Any = None): ...

    return lambda arguments: gate.propose("take", arguments, owner=Principal("ana")).arguments


def test_a_long_decimal_in_json_text_loses_no_digit(check):
    assert check('{"amount": 0.10000000000000000000001}')["amount"] == "0.10000000000000000000001"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ratio": float("nan")}, "'ratio' is not a finite number"),
        ({"ratio": "NaN"}, "'ratio' is not a finite number"),
        ('{"extra": [1, Infinity]}', "'extra.1' is not a finite number"),
        ('{"ratio": 1e999}', "'ratio' is not a finite number"),
        ({"amount": Decimal("NaN")}, "'amount' is not a finite number"),
        ('{"ratio": 1, "ratio": 2}', "'ratio' is given twice"),
        ({"extra": {1: 0, "1": 0}}, "named twice"),
        ('{"extra": "\\ud800"}', "'extra' holds a lone surrogate"),
        ({"extra": object()}, "'extra' is a object"),
        ({"extra": 10**5000}, "'extra' has too many digits"),
        ('{"ratio": ', "not valid JSON"),
        ("[1]", "must be an object"),
        ({"ratio": "much"}, "ratio: Input should be a valid number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused_by_name(check, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        check(arguments)


def test_limits_are_named(check):
    def nested(levels):
        return '{"extra": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    assert check(nested(64))
    for levels in (65, 100_000):
        with pytest.raises(LimitExceeded, match="SAYSO_MAX_ARGUMENT_DEPTH"):
            check(nested(levels))
    with pytest.raises(LimitExceeded, match="SAYSO_MAX_ARGUMENT_BYTES"):
        check({"extra": "x" * 8 * 2**20})


def test_a_validator_that_keeps_changing_the_value_is_refused(ana):
    gate = Gate()

    @gate.tool(effect="irreversible")
    def pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]): ...

    with pytest.raises(SetupError, match="change each time"):
        gate.propose("pay", {"cents": 5}, owner=ana)


def test_a_schema_is_checked_and_never_fetched(ana):
    gate = Gate()
    gate.add(Tool.from_schema("a", {"properties": {"n": {"type": "integer"}}}))
    gate.add(Tool.from_schema("b", {"$ref": "file:///missing.json"}))
    with pytest.raises(InvalidInput, match="n: 'x' is not of type 'integer'"):
        gate.propose("a", {"n": "x"}, owner=ana)
    with pytest.raises(InvalidInput, match="Unresolvable"):
        gate.propose("b", {}, owner=ana)


@pytest.mark.parametrize(
    ("options", "function", "cause"),
    [
        ({"effect": "reed"}, lambda: 0, "one of read, draft"),
        ({"idempotnet": True}, lambda: 0, "no option 'idempotnet'"),
        ({"secret": ["pin"]}, lambda: 0, "no parameter 'pin'"),
        ({}, lambda *args: 0, r"cannot take `\*args`"),
        ({}, lambda: (yield), "generator"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(options, function, cause):
    with pytest.raises(SetupError, match=cause):
        Gate().tool(name="t", **options)(function)


@pytest.mark.parametrize("core", [[], {}, [1], {"a": None}])
def test_the_limit_of_depth_is_exact(core):
    limits = Limits(max_argument_depth=4)
    assert values.as_object({"a": [[core]]}, "It", limits)[0] == {"a": [[core]]}
    with pytest.raises(LimitExceeded):
        values.as_object({"a": [[[core]]]}, "It", limits)


def test_nested_values_are_copied_in_the_types_of_json():
    given = {"plain": [{"n": 2**70, "x": 1.0, "yes": True}]}
    copy, encoded = values.as_object(given, "It", Limits())
    given["plain"][0].clear()
    assert encoded == b'{"plain":[{"n":1180591620717411303424,"x":1.0,"yes":true}]}'
    assert repr(copy) == repr({"plain": [{"n": 2**70, "x": 1.0, "yes": True}]})
    other = {"a": [(1,), {1: Speed.FAST, None: Decimal("1")}]}
    assert values.as_object(other, "It", Limits())[0] == {"a": [[1], {"1": 2, "None": "1"}]}
    assert values.as_result([{"pin": SecretStr("1234")}], Limits())[0] == [{"pin": "[secret]"}]


def test_a_nested_value_that_json_cannot_hold_is_refused():
    circle = []
    circle += [circle, circle]
    for value, cause in ((circle, "nested deeper"), ([[float("nan")]], "not a finite"), ([["\ud800"]], "surrogate")):
        with pytest.raises(InvalidInput, match=cause):
            values.as_object({"a": value}, "It", Limits())


def test_a_value_that_holds_itself_costs_no_copies_of_its_text():
    page = {"text": "x" * 100_000}
    page["parent"] = page
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceeded, match="nested deeper"):
            values.as_object(page, "It", Limits())
        assert tracemalloc.get_traced_memory()[1] < len(page["text"])
    finally:
        tracemalloc.stop()


def test_a_nested_mapping_is_copied_as_it_presents_itself():
    class Form(dict):
        def items(self):
            return [(name, given[-1]) for name, given in super().items()]

    recent = OrderedDict(a=1, b=2)
    recent.move_to_end("a")
    assert values.as_object({"a": [recent]}, "It", Limits())[1] == b'{"a":[{"b":2,"a":1}]}'
    assert values.as_result([Form(to=["A", "B"])], Limits())[0] == [{"to": "B"}]
