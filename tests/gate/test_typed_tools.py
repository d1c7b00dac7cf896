"""Tools as people write them."""

from __future__ import annotations

import enum
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Optional

import pytest
from pydantic import BaseModel, Field, Secret, SecretStr

from sayso import ApprovalPending, Conflict, Gate, ToolContext
from sayso.records.errors import InvalidInput, OutcomeUnknown, SetupError

if TYPE_CHECKING:
    from pathlib import Path


class Refund(BaseModel):
    amount: Decimal


class Charge(BaseModel):
    amount: Decimal


class Order(BaseModel):
    item: str = Field(validation_alias="sku")
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Transfer(BaseModel):
    dry_run: bool = Field(False, exclude=True)


class Way(enum.Enum):
    IN = 1


class Undo(enum.Enum):
    ALL = 1


@pytest.fixture
def bare():
    with Gate() as gate:
        yield gate


def transfer(api_key: str, amount: Decimal, account: str = "own") -> str:
    return f"{api_key} {amount!r} {account}"


def test_what_a_partial_binds_is_neither_shown_nor_open_to_the_model(bare, ana):
    bound = bare.tool(effect="draft")(partial(transfer, "key", account="fees"))
    assert list(bare.tools["transfer"].schema["properties"]) == ["amount"]
    assert bound(1) == "key Decimal('1') fees"
    with pytest.raises(InvalidInput, match="account"):
        bare.propose("transfer", {"amount": 1, "account": "mine"}, owner=ana)


class Bank:
    def pay(self, amount: Decimal):
        return repr(amount)

    async def __call__(self, amount: Decimal):
        return repr(amount)


async def test_a_bound_method_and_a_callable_object_are_tools(bare):
    assert bare.tool(effect="draft")(Bank().pay)("1") == "Decimal('1')"
    assert await bare.tool(effect="draft", name="bank")(Bank())("1") == "Decimal('1')"


def test_a_method_with_no_object_is_refused_with_the_remedy(bare):
    with pytest.raises(SetupError, match="method of an object"):
        bare.tool(effect="draft")(Bank.pay)


def test_only_the_annotations_of_arguments_must_exist_at_run_time(bare):
    @bare.tool(effect="draft")
    def save(name: str, ctx: Optional[ToolContext] = None) -> Path:  # noqa: UP045
        return name, bool(ctx.operation_id)

    assert save("a") == ("a", True)


def test_aliases_are_accepted_and_keep_their_secrets(bare, ana):
    @bare.tool(effect="draft")
    def send(order: Order, pass_: SecretStr = Field(alias="pass")):  # noqa: B008
        return order.item, pass_.get_secret_value()

    assert bare.call("send", {"order": {"sku": "A"}, "pass": "tok-55"}, owner=ana).result == ["A", "tok-55"]
    assert "tok-55" not in repr(bare.audit())


@pytest.mark.parametrize("key", [None, "k"])
def test_a_call_with_a_default_factory_finds_its_request_again(gate, ana, key):
    @gate.tool(effect="irreversible")
    def buy(order: Order) -> uuid.UUID:
        return order.id

    with gate.acting_as(ana, key=key):
        with pytest.raises(ApprovalPending) as waiting:
            buy({"sku": "A"})
        shown = gate.approve(waiting.value.request.id, by=ana).arguments
        with pytest.raises(Conflict if key else ApprovalPending):
            buy({"sku": "B"})
        assert str(buy({"sku": "A"})) == shown["order"]["id"]


def test_a_default_factory_does_not_get_a_call_past_its_unknown_outcome(gate, approved, ana):
    @gate.tool(effect="irreversible")
    def buy(order: Order):
        raise TimeoutError

    gate.execute(approved("buy", {"order": {"sku": "A"}}).id, by=ana)
    with pytest.raises(OutcomeUnknown):
        gate.propose("buy", {"order": {"sku": "A"}}, owner=ana, key="another")


@pytest.mark.parametrize(("fine", "mistaken"), [(Refund(amount=1), Charge(amount=1)), (Way.IN, Undo.ALL)])
def test_a_member_of_a_union_never_arrives_as_another(bare, fine, mistaken):
    @bare.tool(effect="draft")
    def book(entries: list[Refund | Charge | Way | Undo]):
        return type(entries[0]).__name__

    assert book([fine]) == type(fine).__name__
    with pytest.raises(InvalidInput, match=f"{type(mistaken).__name__} would reach the tool as {type(fine).__name__}"):
        book([mistaken])


def test_a_field_that_would_not_be_stored_is_refused(bare):
    @bare.tool(effect="draft")
    def move(transfer: Transfer): ...

    with pytest.raises(SetupError, match="exclude"):
        move({"dry_run": True})


def test_a_decorated_function_returns_what_its_body_returned(bare):
    @bare.tool(effect="draft", timeout=30)
    def render() -> bytes:
        return b"\x89PNG" * 2**20

    assert render() == b"\x89PNG" * 2**20


def test_a_hook_cannot_change_what_runs(bare, ana):
    @bare.tool(effect="send", when=lambda to: to.append("eve"))
    def mail(to: list[str]):
        return to

    request = bare.approve(bare.propose("mail", {"to": ["bo"]}, owner=ana).id, by=ana)
    assert bare.execute(request.id, by=ana).result == request.arguments["to"] == ["bo"]


def test_an_iterable_which_storing_would_use_up_is_refused(bare):
    @bare.tool(effect="draft")
    def total(amounts: Iterable[int]): ...

    with pytest.raises(SetupError, match="Use a list"):
        total([1, 2])


@dataclass
class Login:
    pin: Secret[int] | None
    next: Login | None = None


class Session(BaseModel):
    logins: list[Login]


def test_any_pydantic_secret_stays_out_of_the_audit_at_any_depth(bare, ana):
    @bare.tool(effect="draft")
    def enter(code: Secret[int], session: Session, note: Refund): ...

    enter(1, {"logins": [{"pin": 2}]}, {"amount": 3})
    audited = bare.audit(kind="allowed")[0].detail["arguments"]
    assert audited == {"code": "[secret]", "session": "[secret]", "note": {"amount": "3"}}
