"""A state machine drives two gates on one ledger, and checks the promises against its own account of events."""

import itertools
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, multiple, rule, run_state_machine_as_test

from sayso import Gate, Principal, SaysoError, ToolContext, ToolFailed, Unavailable
from sayso.records.errors import LedgerError
from sayso.testing import Clock

POLICY = """
[[rule]]
tool = "pay"
when = "args.cents < 10"
verdict = "allow"

[[rule]]
tool = "pay"
when = "args.cents > %d"
verdict = "ask"
approvers = ["finance"]
quorum = 2

[[rule]]
tool = "pay"
when = "args.cents > 9000"
verdict = "deny"
"""
NEXT = {
    None: {"pending", "allowed", "denied"},
    "pending": {"approval", "approved", "rejected", "skipped", "superseded", "expired", "cancelled"},
    "approved": {"running", "denied", "superseded", "expired", "cancelled"},
    "running": {"succeeded", "failed", "unknown"},
    "unknown": {"succeeded", "failed", "approved"},
}
SAME_AS = {"allowed": "approved", "approval": "pending"}
DAY = 24 * 3600

requests = Bundle("requests")
gates = st.integers(0, 1)
amounts = st.sampled_from([5, 500, 501, 5000, 9999])
people = st.sampled_from(["owner", "owner", "bo", "cy", "stranger"])


class Crash(BaseException):
    """The executor is gone before it can report."""


def machine(database, policy):
    examples = itertools.count()

    class Promises(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            n = next(examples)  # examples share the database, and differ in their people
            self.people = {name: Principal(f"{name}{n}", {"finance"}) for name in ("owner", "bo", "cy")}
            self.people["stranger"] = Principal(f"stranger{n}")
            self.owner = self.people["owner"]
            self.clock, self.stack = Clock(), ExitStack()
            self.shown, self.deadlines, self.keys = {}, {}, {}
            self.approvers, self.closed = defaultdict(set), set()
            self.effects, self.retries, self.receipts = [], Counter(), {}
            self.halted, self.fate = False, None
            self.set_threshold(1000)
            self.gates = [self.open(), self.open()]

        def open(self):
            gate = Gate(database, policy)
            self.stack.enter_context(gate.diverted(database, self.clock))

            @gate.tool(effect="irreversible")
            def pay(cents: int, ctx: ToolContext):
                id = ctx.operation_id
                self.effects.append((id, cents, self.clock(), self.halted, self.threshold, set(self.approvers[id])))
                if self.fate == "crash":
                    gate._deliver = self.crash
                elif self.fate:
                    raise self.fate
                return len(self.effects)

            return gate

        def crash(self, *_):
            raise Crash

        def teardown(self):
            self.gates[0].lift(by=self.owner)
            self.stack.close()

        def attempt(self, who, action, *args, **kwargs):
            try:
                result = action(*args, by=self.people[who], **kwargs)
            except SaysoError as refusal:
                assert not isinstance(refusal, LedgerError)
                assert who != "stranger" or isinstance(refusal, Unavailable)
                return None
            assert who != "stranger"
            return result

        def see(self, request):
            assert self.shown.setdefault(request.id, request.arguments["cents"]) == request.arguments["cents"]
            self.deadlines.setdefault(request.id, self.clock() + DAY)
            return request.id

        @rule(target=requests, gate=gates, cents=amounts, key=st.sampled_from([None, "a", "b"]))
        def propose(self, gate, cents, key):
            with suppress(SaysoError):
                request = self.gates[gate].propose("pay", {"cents": cents}, owner=self.owner, key=key)
                first = request
                while first.replaces:
                    first = self.gates[gate].get(first.replaces, by=self.owner)
                assert key is None or self.keys.setdefault(key, first.id) == first.id
                return self.see(request)
            return multiple()

        @rule(id=requests, gate=gates, who=st.lists(people, min_size=1, max_size=3))
        def approve(self, id, gate, who):
            for name in who:
                if self.attempt(name, self.gates[gate].approve, id):
                    self.approvers[id].add(name)

        @rule(id=requests, gate=gates, who=people, how=st.sampled_from(["reject", "skip", "cancel"]))
        def decline(self, id, gate, who, how):
            if self.attempt(who, getattr(self.gates[gate], how), id):
                self.closed.add((id, len(self.effects)))

        @rule(target=requests, id=requests, gate=gates, who=people, cents=amounts)
        def edit(self, id, gate, who, cents):
            if new := self.attempt(who, self.gates[gate].edit, id, {"cents": cents}):
                assert (new.state, new.arguments, new.approvals) == ("pending", {"cents": cents}, ())
                self.closed.add((id, len(self.effects)))
                return self.see(new)
            return multiple()

        @rule(
            target=requests,
            id=requests,
            gate=gates,
            who=people,
            fate=st.sampled_from([None, None, "crash", OSError, ToolFailed]),
        )
        def execute(self, id, gate, who, fate):
            self.fate = fate
            with suppress(Crash):
                receipt = self.attempt(who, self.gates[gate].execute, id, wait=0)
                assert receipt is None or who == "owner"
                if receipt and receipt.state != "unknown":
                    assert self.receipts.setdefault(id, receipt) == receipt
            vars(self.gates[gate]).pop("_deliver", None)
            successor = self.gates[gate].get(id, by=self.owner).successor
            return self.see(self.gates[gate].get(successor, by=self.owner)) if successor else multiple()

        @rule(id=requests, gate=gates, who=people, outcome=st.sampled_from([None, "retry", "failed", "succeeded"]))
        def reconcile(self, id, gate, who, outcome):
            if self.attempt(who, self.gates[gate].reconcile, id, outcome=outcome) and outcome == "retry":
                self.retries[id] += 1

        @rule(id=requests, gate=gates, fate=st.sampled_from([None, "crash", OSError]))
        def see_it_through(self, id, gate, fate):
            self.approve(id, 1 - gate, ["owner", "bo", "cy"])
            self.execute(id, gate, "owner", fate)
            self.execute(id, 1 - gate, "owner", None)

        @rule(seconds=st.sampled_from([1, 30, 30, DAY / 2]))
        def pass_time(self, seconds):
            self.clock.advance(seconds)

        @rule(cents=st.sampled_from([100, 1000, 8000]))
        def set_threshold(self, cents):
            self.threshold = cents
            policy.write_text(POLICY % cents)

        @rule(gate=gates)
        def flip_the_stop_switch(self, gate):
            self.halted = not self.halted
            (self.gates[gate].halt if self.halted else self.gates[gate].lift)(by=self.owner)

        @invariant()
        def every_effect_was_shown_and_approved_in_time(self):
            for number, (id, cents, at, halted, threshold, approvers) in enumerate(self.effects):
                assert (cents, halted) == (self.shown[id], False)
                assert at < self.deadlines[id]
                assert cents <= 9000
                assert len(approvers - {"owner"}) >= 2 if cents > threshold else (approvers or cents < 10)
                assert not any(id == closed and number >= then for closed, then in self.closed)

        @invariant()
        def one_approval_runs_at_most_once(self):
            for id, count in Counter(effect[0] for effect in self.effects).items():
                assert count <= 1 + self.retries[id]

        @invariant()
        def the_audit_follows_the_life_of_a_request(self):
            states = {}
            for event in self.gates[0].audit(by=self.owner):
                if event.request:
                    assert event.kind in NEXT.get(states.get(event.request), ())
                    states[event.request] = SAME_AS.get(event.kind, event.kind)
            assert states.keys() >= self.shown.keys()

    return Promises


def test_the_promises_hold_in_any_order_of_events(database, policy):
    run_state_machine_as_test(machine(database, policy), settings=settings(max_examples=40, stateful_step_count=40))
