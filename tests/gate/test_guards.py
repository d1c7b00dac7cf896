import json
import traceback
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

from sayso import Stopped
from sayso.gate import Tool
from sayso.records.errors import InvalidInput


def test_a_call_is_rewritten_before_the_review_and_only_once(gate, propose, ana, paid):
    gate.guard("call")(lambda call: {**call.arguments, "cents": call.arguments["cents"] + 1})
    request = propose(500)
    assert request.arguments["cents"] == 501
    gate.execute(gate.approve(request.id, by=ana).id, by=ana)
    assert paid == [("ACME", 501)]


def stop(_):
    raise Stopped("Not on my watch.")


@pytest.mark.parametrize(("guard", "cause"), [(stop, "Not on my watch"), (lambda _: 1 / 0, "ZeroDivisionError")])
def test_a_guard_that_stops_or_breaks_denies_the_call(gate, propose, guard, cause):
    gate.guard("call")(guard)
    request = propose()
    assert request.state == "denied"
    assert cause in request.outcome


def test_a_result_is_rewritten_on_its_way_out(gate, approved, ana):
    gate.guard("result")(lambda receipt: receipt.result.upper())
    request = approved("pay", {"to": "A", "cents": 1})
    assert [gate.execute(request.id, by=ana).result for _ in range(2)] == ["PAYMENT 1"] * 2
    assert gate.get(request.id, by=ana).receipt.result == "payment 1"


def test_stopping_a_result_does_not_undo_its_receipt(gate, approved, ana):
    gate.guard("result")(stop)
    request = approved("pay", {"to": "A", "cents": 1})
    with pytest.raises(Stopped, match=r"succeeded.*withheld"):
        gate.execute(request.id, by=ana)
    assert gate.get(request.id, by=ana).state == "succeeded"


def test_secret_fields_stay_out_of_the_audit_and_of_errors(gate, approved, ana):
    @gate.tool(effect="send", secret=["pin"])
    def sign_in(user: str, pin: int, token: SecretStr):
        raise ValueError(f"{pin} and {token.get_secret_value()} were refused")

    gate.tool(effect="read", name="look", secret="pin")(lambda pin: None)
    gate.call("look", {"pin": 90817263}, owner=ana)
    request = approved("sign_in", {"user": "ana", "pin": 90817263, "token": "tok-55"})
    with pytest.raises(InvalidInput) as refusal:
        gate.propose("sign_in", {"user": "ana", "pin": "90817263x", "token": "tok-55"}, owner=ana)
    told = repr([gate.execute(request.id, by=ana), gate.audit(), request, refusal.value])
    assert "[secret] and [secret] were refused" in told
    assert "90817263" not in told
    assert "tok-55" not in told


def test_a_secret_stays_out_of_an_error_that_quotes_it_with_escapes(gate, approved, ana):
    gate.tool(effect="send", name="sign", secret="pem")(lambda pem: {}[pem])
    receipt = gate.execute(approved("sign", {"pem": "BEGIN\ntok-55\\"}).id, by=ana)
    assert receipt.error == "KeyError: '[secret]'"


def test_a_secret_stays_out_of_a_refusal_of_its_value(gate, ana):
    def check(card):
        raise ValueError(f"{card} is no card")

    @gate.tool(effect="send", secret="card")
    def charge(card: Annotated[str, AfterValidator(check)]): ...

    gate.add(Tool.from_schema("outside", {"properties": {"card": {"maxLength": 3}}}, secret="card"))
    for tool in ("charge", "outside"):
        for arguments in ({"card": "tok-55" * 50}, json.dumps({"card": "tok-55"})):
            with pytest.raises(InvalidInput, match=r"card: .*\[secret\]") as refusal:
                gate.propose(tool, arguments, owner=ana)
            assert "tok-55" not in "".join(traceback.format_exception(refusal.value, limit=0))


def test_a_receipt_keeps_a_secret_of_the_result_masked(gate, ana):
    class Account(BaseModel):
        name: str
        token: SecretStr

    gate.tool(effect="draft", name="open")(lambda: [Account(name="ana", token="tok-55")])
    assert gate.call("open", {}, owner=ana).result == [{"name": "ana", "token": "[secret]"}]


def test_a_secret_stays_out_of_the_reason_for_a_denial(gate, ana):
    gate.tool(effect="send", name="charge", secret="card", when=lambda card: ("deny", f"{card} is stolen."))(
        lambda card: 0
    )
    assert gate.propose("charge", {"card": "tok-55"}, owner=ana).outcome.endswith("[secret] is stolen.")
