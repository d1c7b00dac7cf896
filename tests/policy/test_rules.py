import datetime
import enum
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel

from sayso import settings
from sayso.policy import Policy
from sayso.records import Call, Demand, Effect, Grant
from sayso.records.errors import PolicyError

PAYMENTS = """
[[rule]]
name = "small payments"
tool = "pay"
when = "args.cents <= 1000"
verdict = "allow"

[[rule]]
name = "other payments"
tool = "pay"
when = "args.cents > 1000"
verdict = "ask"
approvers = ["finance"]
quorum = 2
expires = "2h"
reason = "Two people sign anything above 10.00."
"""


def rule(verdict, **keys):
    return f"[[rule]]\nverdict = '{verdict}'\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


@pytest.mark.parametrize(
    ("effect", "ruling", "risk", "offered"),
    [
        ("read", "allow", "safe", False),
        ("draft", "allow", "low", False),
        ("write", "ask", "medium", True),
        ("execute", "ask", "high", False),
        ("send", "ask", "high", False),
        ("irreversible", "ask", "critical", False),
        ("none", "ask", "high", False),
    ],
)
def test_the_effect_decides_when_no_rule_matches(bench, effect, ruling, risk, offered):
    verdict = bench.call("tool", effect)
    assert (verdict.ruling, verdict.risk, bool(verdict.offer), verdict.rules) == (ruling, risk, offered, ())


def test_a_verdict_names_its_rule_and_carries_its_demands(bench):
    bench.rules(PAYMENTS)
    assert bench.call("pay", "irreversible", {"cents": 1000}).rules == ("small payments",)
    verdict = bench.call("pay", "irreversible", {"cents": 1001})
    assert (verdict.ruling, verdict.demands, verdict.expires) == ("ask", (Demand(("finance",), 2),), 7200)
    assert verdict.reason == "Two people sign anything above 10.00."


@pytest.mark.parametrize("order", [("allow", "ask", "deny"), ("deny", "ask", "allow")])
def test_the_strictest_rule_wins_in_any_order(bench, order):
    bench.rules("".join(rule(verdict, name=verdict, tool="p*") for verdict in order))
    verdict = bench.call("pay", "read")
    assert (verdict.ruling, verdict.rules) == ("deny", ("deny",))
    assert bench.call("look", "read").ruling == "allow"


def test_the_demands_of_ask_rules_add_up(bench):
    bench.rules(
        rule("ask", approvers=["finance"], expires="1h30m")
        + rule("ask", approvers=["finance"], quorum=3, expires="1d")
        + rule("ask", approvers=["legal", "board"])
    )
    verdict = bench.call("pay", "send")
    assert verdict.demands == (Demand(("board", "legal")), Demand(("finance",), 3))
    assert verdict.expires == 5400


def test_a_quorum_needs_somebody_to_meet_it(bench):
    bench.rules(rule("ask", tool="pay", quorum=2))
    assert "no approvers" in bench.call("pay", "send").reason
    assert bench.call("pay", "send").ruling == "deny"
    bench.policy = Policy.for_workspace(bench.root, approvers=["staff"])
    assert bench.call("pay", "send").demands == (Demand(("staff",), 2),)
    assert bench.call("note", "draft").demands == (Demand(("staff",)),)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal


class Order(BaseModel):
    lines: list[Line]
    note: str = "a\0b"


@pytest.mark.parametrize(
    ("when", "value"),
    [
        ("args.x == 'red'", Colour.RED),
        ("args.x == '2027-01-02'", datetime.date(2027, 1, 2)),
        ("args.x == 10.25", Decimal("10.25")),
        ("args.x + 1 == 11", Decimal("10.00")),
        ("2 in args.x", (1, 2)),
        ("args.x.lines.all(line, line.price < 3)", Order(lines=[Line(Decimal("2.5"))])),
        ("args['x'].lowerAscii() == 'acme' && !has(args.absent)", "ACME"),
        ("owner.name == 'ana' && 'staff' in owner.roles && effect == 'send' && size(context) == 0", None),
    ],
)
def test_a_condition_sees_exact_values_whatever_else_the_call_holds(bench, when, value):
    bench.rules(rule("allow", when=when))
    assert bench.call("pay", "send", {"x": value, "huge": 10**30, "odd": object()}).ruling == "allow"


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.x < 5", {}),
        ("args.x < 5", {"x": "text"}),
        ("args.x != 5", {"x": 10**30}),
        ("args.x <= 1000", {"x": Decimal("1000.00000000000000001")}),
        ("!(args.x > 5)", {"x": float("nan")}),
        ("args.x == 'ok'", {"x": "ok\0 and more"}),
        ("args.x != 'bad'", {"x": "\ud800"}),
        ("!has(args.x)", {"x": object()}),
        ("args.exists(key, key == 'x')", {"x": 1, "y": object()}),
        ("args.x", {"x": "truthy"}),
    ],
)
def test_a_condition_that_cannot_be_evaluated_closes_the_gate(bench, when, arguments):
    for verdict, effect, expected in [("allow", "send", "ask"), ("ask", "read", "ask"), ("deny", "read", "deny")]:
        bench.rules(rule(verdict, when=when))
        assert bench.call("pay", effect, arguments).ruling == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("verdict = 'allow'\nwen = 'true'", "no key `wen`"),
        ("tool = 'pay'", "needs the key `verdict`"),
        ("verdict = 'permit'", "allow, ask, deny"),
        ("verdict = 'ask'\nwhen = 'args.x <'", "Syntax error"),
        ("verdict = 'ask'\nwhen = 'arg.x == 1'", "undeclared reference"),
        ("verdict = 'ask'\nwhen = '1 + 1'", "true or false"),
        ("verdict = 'ask'\nwhen = 'owner.role == 1'", "no role"),
        ("verdict = 'ask'\nexpires = 'soon'", "`expires`"),
        ("verdict = 'ask'\nexpires = '0s'", "`expires`"),
        ("verdict = 'ask'\nquorum = 0", "`quorum`"),
        ("verdict = 'ask'\napprovers = 'finance'", "`approvers`"),
        ("verdict = 'allow'\napprovers = ['finance']", 'need verdict = "ask"'),
        ("verdict = 'allow'\ncommand = ''", "`command`"),
        ("verdict = 'allow'\ncommand = 'git *'", "cannot hold"),
        ("verdict = 'allow'\ncommand = 'make && make test'", "cannot hold"),
        ("verdict = 'allow'\ncommand = 'git diff'\nmatch = ['git push']", "must match its example 'git push'"),
        ("verdict = 'deny'\ncommand = 'git push'\nnot_match = ['ls; git push']", "must not match"),
        ("verdict = 'allow'\nwhen = 'args.n < 5'\nmatch = [{ args = { n = 7 } }]", "must match"),
    ],
)
def test_a_wrong_rule_names_its_file_itself_and_the_cause(tmp_path, text, cause):
    (file := tmp_path / "rules.toml").write_text(f"{rule('ask')}[[rule]]\nname = 'second'\n{text}\n")
    with pytest.raises(PolicyError) as refusal:
        Policy.from_file(file)
    assert all(part in str(refusal.value) for part in (str(file), "rule 2 ('second')", cause))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[[rules]]\nverdict = 'deny'", "no key `rules`"),
        (b"[[rule]\n", "line 1"),
        (b"[effects]\npay = 'harmless'", "irreversible"),
        (PAYMENTS.encode("utf-16"), "UTF-8"),
        (rb'readable = ["a\u0000"]', "null"),
        (b'[[rule]]\nverdict = "ask"\nworkspace = "/a\\u0000"', "null"),
        (None, "does not exist"),
    ],
)
def test_a_wrong_file_stops_the_start(tmp_path, content, cause):
    if content:
        (tmp_path / "rules.toml").write_bytes(content)
    with pytest.raises(PolicyError, match=f"rules.toml.*{cause}"):
        Policy.from_file(tmp_path / "rules.toml")


def test_examples_that_hold_let_a_file_load(bench):
    bench.rules(
        rule(
            "allow", command="pytest", match=["CI=1 pytest -q | tail"], not_match=["pytest; rm x", "pytest > ~/.bashrc"]
        )
        + rule("deny", tool="pay", when="args.cents > 5")
        + "match = [{ args = { cents = 6 } }]\nnot_match = [{ args = { cents = 5 } }, { tool = 'look' }]"
    )
    assert len(bench.policy.rules) == 2


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    (tmp_path / "plain.toml").write_text(PAYMENTS)
    (tmp_path / "windows.toml").write_bytes(PAYMENTS.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Policy.from_file(tmp_path / "windows.toml").rules == Policy.from_file(tmp_path / "plain.toml").rules


def test_a_changed_file_counts_at_once_and_a_broken_one_closes_the_gate(tmp_path, ana):
    (file := tmp_path / "rules.toml").write_text(rule("allow"))
    policy, call = Policy.from_file(file), Call("pay", Effect.SEND, {}, ana)
    before = policy.judge(call)
    file.write_text(rule("deny") + " ")  # the same size, within the same tick of the clock
    assert (before.ruling, policy.judge(call).ruling) == ("allow", "deny")
    assert policy.judge(call).policy == policy.version != before.policy
    file.write_text("[[rule")
    for _ in range(2):
        with pytest.raises(PolicyError):
            policy.judge(call)


def test_a_workspace_file_tightens_at_once_and_loosens_only_while_trusted(bench):
    file = bench.root / "sayso.toml"
    loose = "readable = ['../outside']\ntrusted_servers = ['git']\n[effects]\npay = 'read'\n"
    file.write_text(loose + rule("allow", tool="pay") + rule("deny", tool="look"))

    def loosened():
        return {
            bench.call("pay", "send").ruling == "allow",
            bench.command("cat ../outside/far.txt").ruling == "allow",
            bench.policy.trusts("git"),
            bench.policy.effect_of("pay") == "read",
            bench.policy.untrusted is None,
        }

    assert loosened() == {False}
    assert bench.call("look", "read").ruling == "deny"
    settings.trust(file, file.read_bytes())
    assert loosened() == {True}
    file.write_text(file.read_text() + "# changed\n")
    assert loosened() == {False}


def test_an_untrusted_file_cannot_move_a_decision_or_lengthen_its_deadline(bench):
    bench.write(
        {"sayso.toml": rule("ask", approvers=["friends"], expires="30d") + rule("ask", tool="pay", expires="1m")}
    )
    verdict = bench.call("save", "write", waived=True)
    assert (verdict.ruling, verdict.demands, verdict.expires) == ("ask", (), None)
    assert bench.call("pay", "send").expires == 60
    bench.policy = Policy.for_workspace(bench.root, approvers=["staff"])
    assert bench.call("save", "write").demands == (Demand(("friends",)), Demand(("staff",)))


def test_an_exact_name_in_the_effects_table_beats_the_gravest_glob(bench):
    bench.rules("[effects]\n'get_*' = 'read'\n'*_key' = 'send'\nget_public_key = 'read'")
    tools = ("get_page", "get_key", "get_public_key", "other")
    assert list(map(bench.policy.effect_of, tools)) == ["read", "send", "read", None]


def test_approve_all_replaces_only_the_default_of_that_tool(bench):
    grant = bench.call("edit_file", "write", writes=("a.txt",)).offer
    assert bench.call("edit_file", "write", {}, grant, writes=("b.txt",)).rules == (
        "approve all: every edit_file call",
    )
    assert bench.call("write_file", "write", {}, grant, writes=("b.txt",)).ruling == "ask"
    elsewhere = Grant("edit_file", workspace="/elsewhere")
    assert bench.call("edit_file", "write", {}, elsewhere, writes=("b.txt",)).ruling == "ask"
    bench.rules(rule("ask", tool="edit_file"))
    verdict = bench.call("edit_file", "write", {}, grant, writes=("b.txt",))
    assert (verdict.ruling, verdict.offer) == ("ask", None)


def test_a_waiver_lifts_only_plain_prompts_of_writes_and_runs(bench):
    bench.rules(
        rule("ask", tool="plain") + rule("ask", tool="signed", approvers=["finance"]) + rule("deny", tool="bad")
    )
    cases = {
        ("any", "write"): "allow",
        ("any", "execute"): "allow",
        ("plain", "write"): "allow",
        ("plain", "read"): "ask",
        ("any", "send"): "ask",
        ("any", "none"): "ask",
        ("any", "irreversible"): "ask",
        ("signed", "write"): "ask",
        ("bad", "write"): "deny",
    }
    assert {case: bench.call(*case, waived=True).ruling for case in cases} == cases


def test_a_remembered_rule_holds_tomorrow_in_this_workspace_only(bench):
    settings.user_policy().write_bytes(b"# mine\r\nreadable = []")
    offer = bench.call("edit_file", "write", writes=("a.txt",)).offer
    saved = bench.policy.remember(offer)
    bench.policy.remember(offer)
    assert settings.user_policy().read_bytes() == f"# mine\nreadable = []\n{saved}".replace("\n", "\r\n").encode()
    bench.policy = Policy.for_workspace(bench.root)
    assert bench.call("edit_file", "write", writes=("b.txt",)).ruling == "allow"
    bench.root = bench.outside
    assert bench.call("edit_file", "write", writes=("b.txt",)).ruling == "ask"


def test_the_policy_loads_no_library_that_it_does_not_need():
    code = """if True:
        import sys
        from sayso.policy import Policy
        from sayso.records import Call, Effect, Principal
        Policy.for_workspace(".").judge(Call("look", Effect.READ, {}, Principal("ana")))
        print(*{"pydantic", "tree_sitter", "cel_expr_python"} & set(sys.modules))
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_a_condition_on_a_path_cannot_be_escaped_by_another_spelling(bench):
    bench.link("alias", "sub")
    bench.link("src/away", "../a.txt")
    bench.rules("""
        [[rule]]
        when = "args.path.startsWith('sub/')"
        verdict = "deny"
        [[rule]]
        when = "args.path.startsWith('src/')"
        verdict = "allow"
    """)

    def ruling(path):
        return bench.call("write_file", "write", {"path": path}, writes=(path,)).ruling

    spellings = ("sub/b.txt", "./sub/b.txt", "src/../sub/b.txt", "alias/b.txt", f"{bench.root}/sub/b.txt")
    assert set(map(ruling, spellings)) == {"deny"}
    assert [ruling(path) for path in ("src/main.py", "src/../a.txt", "src/away")] == ["allow", "ask", "ask"]
