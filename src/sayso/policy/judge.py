"""From what a call does, the rules that match it and what its owner has granted, to one verdict."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import Places, real_workspace
from sayso.policy.rules import Rule, program_of, resembles, starts_with
from sayso.records import Access, Call, Demand, Effect, Grant, Record, Ruling, Verdict
from sayso.records.text import visible

ALLOW, ASK, DENY = Ruling
_GRANTABLE = (Effect.WRITE, Effect.EXECUTE)
_BY_EFFECT, _BY_GRAVITY = attrgetter("effect.rank"), attrgetter("gravity.rank", "effect.rank", "floor.rank")
_OWN = {effect: Finding(effect, effect.meaning) for effect in Effect}


class Grants(Record, frozen=True):
    """What an owner has let pass in one chat."""

    granted: tuple[Grant, ...] = ()  # "approve all"
    waived: bool = False  # `/hitl off`


class Judge:
    """A policy as it stood at one moment."""

    def __init__(
        self,
        rules: Sequence[Rule],
        untrusted: Sequence[Rule],
        places: Places,
        approvers: tuple[str, ...],
        workspace: str | None,
        version: str,
        deadline: float,
    ) -> None:
        self.rules = (*rules, *(rule for rule in untrusted if rule.verdict is not ALLOW))
        self.version = version
        self._has_command_rules = any(rule.prefixes for rule in self.rules)
        self._untrusted = {id(rule) for rule in untrusted}
        self._places = places
        self._approvers = approvers
        self._workspace = workspace
        self._deadline = deadline
        self._rules_for = lru_cache(4096)(self._select)
        self._usual_demands = self._demands([])[0]
        self._only_reads = self._weigh("", [Finding(Effect.READ, "only reads")], Effect.READ, [], Grants())
        self._unruled = {effect: self._weigh("", [_OWN[effect]], effect, [], Grants()) for effect in Effect}

    def verdict(self, call: Call, grants: Grants) -> Verdict:
        access, rules = call.access, self._rules_for(call.tool, None)
        if access is None and not rules and call.effect is not Effect.WRITE and not grants.waived:
            return self._unruled[call.effect]
        findings = self._examine(call, access) if access else [_OWN[call.effect]]
        command = access is not None and access.command is not None
        effect = gravest_effect(findings) if command else call.effect
        workspace = real_workspace(access.workspace) if access else self._workspace
        contained = bool(access and access.contained) and not any(f.uncontainable for f in findings)
        if command and self._has_command_rules:
            programs = {
                program_of(words) if not isinstance(words[0], Unknown) else "*" for words in _commands(findings)
            }
            by_command = {id(rule): rule for name in sorted(programs) for rule in self._rules_for(call.tool, name)}
            rules = [*rules, *by_command.values()]
        if rules:
            rules = [rule for rule in rules if rule.folder in (None, workspace) and (contained or not rule.contained)]
            conditional = not command and any(rule.condition for rule in rules)
            respelled = self._respelled(call, access) if access and conditional else []
            rules = [rule for rule in rules if _holds(rule, call, respelled, effect)]
        return self._weigh(call.tool, findings, effect, rules, grants, workspace, command, contained)

    def _respelled(self, call: Call, access: Access) -> list[Call]:
        """The call with the paths among its arguments resolved: once in full, and once from the workspace."""
        try:
            paths = set(_spellings(access.reads + access.writes))
            texts = {key: _home(text) for key, text in call.arguments.items() if isinstance(text, str)}
            view = self._places.seen_from(access)
            full = {key: view.real(text) for key, text in texts.items() if text in paths}
        except (ValueError, OSError):
            return []  # `_examine` has made it ask
        local = {key: os.path.relpath(path, view.workspace) for key, path in full.items()}
        return [replace(call, arguments={**call.arguments, **resolved}) for resolved in (full, local) if resolved]

    def _select(self, tool: str, program: str | None) -> list[Rule]:
        """A tool's rules that have no `command`, or those whose command starts with `program` ("*" for any)."""
        if program is None:
            return [rule for rule in self.rules if not rule.prefixes and rule.covers_tool(tool)]
        named = (rule for rule in self.rules if any(program in ("*", program_of(p)) for p in rule.prefixes))
        return [rule for rule in named if rule.covers_tool(tool)]

    def _examine(self, call: Call, access: Access) -> list[Finding]:
        try:
            view = self._places.seen_from(access)
            checks = [view.reading(path) for path in _spellings(access.reads)] if access.reads else []
            checks += [view.writing(path) for path in _spellings(access.writes)] if access.writes else []
        except (ValueError, OSError, RecursionError):
            return [_OWN[call.effect], Finding(call.effect, "names a path that cannot be checked", ASK)]
        findings = [check for check in checks if check]
        if access.command is None or call.effect in (Effect.SEND, Effect.IRREVERSIBLE):
            findings.append(_OWN[call.effect])
        if access.command is not None:
            from sayso.policy.shell import examine

            findings += examine(access.command, view)
        return findings

    def _weigh(
        self,
        tool: str,
        findings: list[Finding],
        effect: Effect,
        rules: list[Rule],
        grants: Grants,
        workspace: str | None = None,
        command: bool = False,
        contained: bool = False,
    ) -> Verdict:
        if not rules and effect is Effect.READ and command and all(finding.floor is ALLOW for finding in findings):
            return self._only_reads
        gravest = _gravest(findings)
        strict = _tightening(rules, findings, gravest) if rules else []
        asking = [rule for rule, ruling, _ in strict if ruling is ASK]
        demands, unmet = self._demands(asking) if asking else (self._usual_demands, None)
        granted = [
            grant
            for grant in grants.granted
            if grant.tool == tool and grant.workspace in (None, workspace) and (contained or not grant.contained)
        ]
        lifted_by: list[str] = []
        waiting = [finding for finding in findings if finding.floor is ASK]
        for finding in findings:
            if finding.floor is ALLOW and (rules or finding.effect.default is ASK):
                names = _lifting(finding, rules, granted, grants.waived, command)
                lifted_by += names
                if not names and finding.effect.default is ASK:
                    waiting.append(finding)
        if grants.waived and effect in _GRANTABLE and strict and all(_waivable(rule) for rule, _, _ in strict):
            strict, lifted_by = [], [*lifted_by, "/hitl off"]

        offer = None
        names = [rule.name for rule, _, _ in strict]
        if refused := [finding for finding in findings if finding.floor is DENY]:
            ruling, culprit, why, names = DENY, refused[0], "No rule or mode allows that.", []
        elif denying := [(rule, finding) for rule, ruling, finding in strict if ruling is DENY]:
            (rule, culprit), names = denying[0], [rule.name for rule, _ in denying]
            ruling, why = DENY, rule.reason or f'The rule "{rule.name}" denies it.'
        elif unmet:
            ruling, culprit, names = DENY, gravest, [unmet.name]
            why = f'The rule "{unmet.name}" needs {unmet.quorum} approvals, but no approvers are named to give them.'
        elif strict:
            ruling, culprit = ASK, _gravest([finding for _, _, finding in strict] + waiting)
            why = " ".join(dict.fromkeys(rule.reason for rule in asking if rule.reason and rule.verdict is ASK))
        elif waiting:
            ruling, culprit, why = ASK, _gravest(waiting), ""
            offer = _offer(tool, waiting, workspace, command, contained)
        else:
            ruling, culprit, why, names = ALLOW, gravest, "", lifted_by
        says_more = command or culprit.floor is not ALLOW or not why
        return Verdict(
            ruling,
            effect,
            gravest.gravity,
            f"{_sentence(culprit, waiting if ruling is ASK else [])} {why}".rstrip() if says_more else why,
            tuple(dict.fromkeys(names)),
            demands,
            self._expires(asking + [r for r in rules if r.verdict is ALLOW and r.name in names]) if rules else None,
            culprit.span if ruling is not ALLOW else None,
            offer,
            any(finding.uncontainable for finding in findings),
            self.version,
        )

    def _demands(self, asking: list[Rule]) -> tuple[tuple[Demand, ...], Rule | None]:
        """Who decides, and a rule whose quorum nobody can meet."""
        quorums: dict[tuple[str, ...], int] = {}
        unmet = None

        def add(rule: Rule, roles: tuple[str, ...]) -> None:
            nonlocal unmet
            if roles:
                quorums[roles] = max(rule.quorum, quorums.get(roles, 1))
            elif rule.quorum > 1:
                unmet = rule

        for rule in asking:
            if id(rule) not in self._untrusted and (rule.approvers or rule.quorum > 1):
                add(rule, tuple(sorted(set(rule.approvers))) or self._approvers)
        if not quorums and self._approvers:
            quorums[self._approvers] = 1
        # An untrusted file may add to the people who decide, but never take the decision from the owner.
        for rule in asking:
            if id(rule) in self._untrusted and (quorums or not rule.approvers):
                add(rule, tuple(sorted(set(rule.approvers))) or self._approvers)
        return tuple(Demand(roles, quorum) for roles, quorum in sorted(quorums.items())), unmet

    def _expires(self, rules: list[Rule]) -> float | None:
        timed = [(rule.seconds, id(rule) in self._untrusted) for rule in rules if rule.seconds]
        stated = min((seconds for seconds, untrusted in timed if not untrusted), default=None)
        return min((seconds for seconds, _ in timed if seconds < (stated or self._deadline)), default=stated)


def gravest_effect(findings: list[Finding]) -> Effect:
    return max(findings, key=_BY_EFFECT).effect


def allows(prefix: tuple[str, ...], finding: Finding) -> bool:
    """A prefix covers an irreversible command only if it is irreversible itself: `git push` is not `git push -f`."""
    if not starts_with(finding.words, prefix):
        return False
    if finding.effect is not Effect.IRREVERSIBLE or len(prefix) == len(finding.words):
        return True
    from sayso.policy.shell import is_irreversible

    return is_irreversible(prefix)


def _holds(rule: Rule, call: Call, respelled: list[Call], effect: Effect) -> bool:
    """Any spelling of a path tightens. To loosen, a condition must hold of the path as given and as resolved."""
    resolved = (rule.holds(other, effect) for other in respelled)
    if rule.verdict is ALLOW:
        return rule.holds(call, effect) and (not respelled or any(resolved))
    return rule.holds(call, effect) or any(resolved)


def _commands(findings: list[Finding]) -> Iterable[tuple[str, ...]]:
    return (words for finding in findings for words in (finding.words, finding.runs) if words)


def _home(text: str) -> str:
    """`expanduser`, which would raise at a NUL in any argument, path or not."""
    return text if "\0" in text else os.path.expanduser(text)


def _spellings(paths: tuple[str, ...]) -> Iterable[str]:
    """A tool may or may not expand a tilde."""
    return dict.fromkeys(spelling for path in paths for spelling in (os.path.expanduser(path), path))


def _gravest(findings: list[Finding]) -> Finding:
    return findings[0] if len(findings) == 1 else max(findings, key=_BY_GRAVITY)


def _sentence(culprit: Finding, waiting: list[Finding]) -> str:
    """What the culprit does, and a failed check that would otherwise go unsaid."""
    does = culprit.does
    check = next((finding for finding in waiting if finding.floor is ASK), None)
    if check and culprit.floor is ALLOW and "not known" not in does:
        if check.does.split()[0] != does.split()[0]:
            does += f", and {check.does}"
        elif check.uncontainable:
            does += ", outside the workspace"
    return f"It {visible(does)}."


def _tightening(rules: list[Rule], findings: list[Finding], gravest: Finding) -> list[tuple[Rule, Ruling, Finding]]:
    """The `ask` and `deny` rules that match. One that may match, for all we know of the command's words, asks."""
    found = []
    for rule in rules:
        if rule.verdict is ALLOW:
            continue
        if not rule.prefixes:
            found.append((rule, rule.verdict, gravest))
            continue
        tried = [
            (starts_with(finding.words, prefix) or resembles(finding.runs, prefix), finding)
            for finding in findings
            if finding.runs
            for prefix in rule.prefixes
        ]
        if sure := [finding for result, finding in tried if result]:
            found.append((rule, rule.verdict, sure[0]))
        elif possible := [finding for result, finding in tried if result is None]:
            found.append((rule, ASK, possible[0]))
    return found


def _waivable(rule: Rule) -> bool:
    return rule.verdict is ASK and not rule.approvers and rule.quorum == 1


def _lifting(finding: Finding, rules: list[Rule], granted: list[Grant], waived: bool, command: bool) -> list[str]:
    """The names of whatever replaces the default of this finding's effect."""
    names = [
        rule.name
        for rule in rules
        if rule.verdict is ALLOW and (not rule.prefixes or any(allows(prefix, finding) for prefix in rule.prefixes))
    ]
    if names or finding.effect not in _GRANTABLE:
        return names
    for grant in granted:
        whole_tool = not command and not grant.prefixes and finding.effect is Effect.WRITE
        if whole_tool or any(allows(prefix, finding) for prefix in grant.prefixes):
            return [f"approve all: {grant}"]
    return ["/hitl off"] if waived else []


def _offer(tool: str, waiting: list[Finding], workspace: str | None, command: bool, contained: bool) -> Grant | None:
    """A grant is offered only if it would have let this very call pass."""
    if any(finding.floor is not ALLOW or finding.effect not in _GRANTABLE for finding in waiting):
        return None
    if not command:
        return Grant(tool, workspace=workspace) if waiting[0].effect is Effect.WRITE else None
    prefixes = tuple(dict.fromkeys(tuple(map(str, finding.prefix)) for finding in waiting))
    return Grant(tool, prefixes, contained, workspace) if all(prefixes) else None
