"""A command's changes, made in the sandbox, kept until they are approved, and then applied."""

import os
import time
from typing import NamedTuple

from msgspec.structs import replace

from sayso.gate import ToolContext
from sayso.policy.names import runs_by_itself
from sayso.policy.paths import POLICY_NAME
from sayso.records import Preview, ToolFailed
from sayso.workspace.changes.account import Account
from sayso.workspace.changes.busy import in_use
from sayso.workspace.changes.journal import BUDGET, Journal, new_heading, uncovered
from sayso.workspace.changes.kinds import Part, controls_git, part_of
from sayso.workspace.changes.store import Heading
from sayso.workspace.changes.tree import Entry, is_folder, same
from sayso.workspace.private import Private
from sayso.workspace.processes import Job
from sayso.workspace.results import result
from sayso.workspace.sandbox import Outcome, Sandbox
from sayso.workspace.sandbox.overlay import Difference
from sayso.workspace.words import named

_ATTEMPTS = 3
_NOT_APPLIED = 125  # an exit status, since 0 would tell a script that its changes were made
_UNFAITHFUL = "This is not what a real run would do."
_GO_REAL = "If that matters, call it again with real=true."


class _Rehearsed(NamedTuple):
    heading: Heading
    outcome: Outcome
    entries: list[Entry]


class Rehearsals:
    def __init__(self, journal: Journal, sandbox: Sandbox, private: Private) -> None:
        self._journal, self._store, self._root = journal, journal.store, journal.root
        self._sandbox, self._private = sandbox, private

    def preview(self, job: Job) -> Preview:
        """Rehearse for a person. The binding names what `apply` applies."""
        heading, outcome, entries = self._rehearse(job)
        account = Account(self._store, self._root, entries)
        warnings = [f"{_UNFAITHFUL} {' '.join(outcome.walls)}"] if outcome.walls else []
        if outcome.stopped:
            warnings.insert(
                0, f"The rehearsal was {outcome.stopped}. Approving returns its output and applies nothing."
            )
        if policies := [entry.path for entry in entries if self._is_policy(entry)]:
            warnings.append(f"It changes sayso's policy: {named(policies)}.")
        warnings += [*uncovered(entries), *outcome.notes]
        summary = f"Exit status {outcome.status}; {account.summary}"
        return Preview(summary, account.changes, tuple(warnings), outcome.output, binding=heading.id)

    def failure(self, command: str, cause: str) -> Preview:
        """Stands for a rehearsal that could not be made, so that the person can still choose a real run."""
        told = result(126, "", "could not be rehearsed", [cause, _GO_REAL])
        heading = self._store.put(replace(new_heading(command), result=told), "rehearsed", [])
        warning = f"{cause} Approving tells the model so, and applies nothing."
        return Preview("Could not be rehearsed", warnings=(warning,), binding=heading.id)

    def is_stale(self, id: str) -> bool:
        with self._journal.locked():
            if not self._store.headings("rehearsed", id):
                return True
            entries = self._store.entries(id)
            missing = any(entry.after and entry.after.digest and not self._store.has(entry.after) for entry in entries)
            return missing or self._journal.is_stale(entries) or bool(in_use(self._root, entries))

    def apply(self, id: str, ctx: ToolContext) -> str:
        with self._journal.locked():
            if self.is_stale(id):
                raise ToolFailed("The files changed just as this was to be applied, so nothing was. Call it again.")
            (rehearsed,) = self._store.headings("rehearsed", id)
            return self._apply(rehearsed, self._store.entries(id), ctx)

    def run(self, job: Job, ctx: ToolContext) -> str:
        """Rehearse and apply at once, for a command that the policy allows."""
        for _ in range(_ATTEMPTS):
            heading, _outcome, entries = self._rehearse(job)
            if held := [entry.path for entry in entries if self._is_policy(entry) or _outlasts_the_sandbox(entry)]:
                self._store.drop(heading.id)
                raise ToolFailed(
                    f"Nothing was applied: it changes {named(held)}, which a contained command may not do unasked. "
                    "Call it again with real=true."
                )
            with self._journal.locked():
                if not self.is_stale(heading.id):
                    return self._apply(heading, entries, ctx)
            self._store.drop(heading.id)
        raise ToolFailed("Nothing was applied: something else keeps changing the same files. Call it again later.")

    def _apply(self, rehearsed: Heading, entries: list[Entry], ctx: ToolContext) -> str:
        self._journal.apply(replace(new_heading(rehearsed.title, ctx), id=rehearsed.id), entries)
        return rehearsed.result

    def _rehearse(self, job: Job) -> _Rehearsed:
        for _ in range(_ATTEMPTS):
            started = time.time_ns()
            with self._sandbox.rehearse(job) as outcome, self._store.transaction():
                if outcome.stopped:
                    return self._keep(job, outcome, [])
                difference = Difference(self._root, outcome.upper)
                entries = self._saved(difference, outcome.upper)
                if busy := in_use(self._root, entries):
                    cause = f"set aside, since another program has {named(busy)} open and only a real run can share it"
                    return self._keep(job, replace(outcome, stopped=cause), [])
                if not difference.disturbed_since(started):
                    if difference.hard_linked:
                        wall = f"Hard links become separate files: {named(difference.hard_linked)}."
                        outcome = replace(outcome, walls=(*outcome.walls, wall))
                    return self._keep(job, outcome, entries)
        return self._keep(job, replace(outcome, stopped="overtaken by other changes to the same files"), [])

    def _saved(self, difference: Difference, upper: str) -> list[Entry]:
        before, after = difference.before, difference.after
        paths = [path for path in before.keys() | after.keys() if not self._private.holds(f"{self._root}/{path}")]
        if closed := [path for path, node in before.items() if node.closed and not is_folder(after.get(path))]:
            raise ToolFailed(f"Nothing was changed: it removes {named(closed)}, whose contents cannot be listed.")
        self._store.save_files(self._root, before, BUDGET)
        self._store.save_files(upper, after, self._sandbox.bounds.disk)
        if unread := [path for path, node in after.items() if node.kind == "file" and not node.digest]:
            raise ToolFailed(f"Nothing was changed: the rehearsed {named(unread)} could not be saved.")
        return [Entry(os.fsencode(path), before.get(path), after.get(path)) for path in paths]

    def _keep(self, job: Job, outcome: Outcome, entries: list[Entry]) -> _Rehearsed:
        notes = [f"It ran in a sandbox. {_UNFAITHFUL} {' '.join(outcome.walls)} {_GO_REAL}"] if outcome.walls else []
        if outcome.stopped:
            outcome = replace(outcome, status=outcome.status or _NOT_APPLIED)
            notes.insert(0, f"It ran in a sandbox, and none of its changes were applied. {_GO_REAL}")
        told = result(outcome.status, outcome.output, outcome.stopped, [*notes, *outcome.notes])
        heading = self._store.put(replace(new_heading(job.command), result=told), "rehearsed", entries)
        return _Rehearsed(heading, outcome, entries)

    def _is_policy(self, entry: Entry) -> bool:
        named_so = os.path.basename(entry.path).lower() == POLICY_NAME
        in_force = f"{self._root}/{entry.path}" in self._private.policies
        return (named_so or in_force) and not same(entry.before, entry.after)


def _outlasts_the_sandbox(entry: Entry) -> bool:
    """Whether git, an editor or a shell would later run this, uncontained and unasked."""
    if entry.after is None or is_folder(entry.after) or same(entry.before, entry.after):
        return False
    return controls_git(entry.path) or (part_of(entry.path) == Part.WORK and runs_by_itself(entry.path))
