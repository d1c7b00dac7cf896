"""`sayso check`: what the policy would say of a command or a call. Nothing runs and nothing is stored."""

import codecs
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sayso import settings
from sayso.cli import usage
from sayso.cli.common import (
    App,
    As,
    ExitCode,
    Json,
    PolicyFile,
    Roles,
    command_line,
    open_gate,
    principal,
    print_json,
    say,
    warn,
)
from sayso.policy import Policy
from sayso.records import Access, Call, Effect, Principal, Record, Ruling, Verdict
from sayso.records.errors import InvalidInput, LimitExceeded

# The effect of each file tool of the chat, and the argument that names its file.
_FILE_TOOLS = {
    "read_file": (Effect.READ, "path"),
    "list_dir": (Effect.READ, "path"),
    "search_code": (Effect.READ, ""),
    "write_file": (Effect.WRITE, "path"),
    "edit_file": (Effect.WRITE, "path"),
    "create_project": (Effect.WRITE, "name"),
}


class _Question(Record, frozen=True):
    command: str | None = None
    tool: str = "execute_command"
    arguments: dict[str, Any] = {}
    context: dict[str, Any] = {}
    effect: Effect | None = None

    @property
    def all_arguments(self) -> dict[str, Any]:
        return self.arguments if self.command is None else self.arguments | {"command": self.command}


def check(
    words: Annotated[
        list[str] | None,
        usage.Argument(
            metavar="COMMAND",
            help='A shell command, or a call as JSON: {"tool": NAME, "arguments": {...}, "effect": EFFECT}.',
            verbatim=True,
        ),
    ] = None,
    batch: Annotated[
        bool, usage.Option("--batch", help='Read {"command": ...} lines, or calls, and write a line of JSON for each.')
    ] = False,
    json: Json = False,
    policy: PolicyFile = None,
    app: App = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Say what the policy would answer, and why. Nothing runs."""
    words = words or []
    if words[1:] == ["--json"] and " " in words[0]:  # after a quoted command it can only be meant for us
        words, json = words[:1], True
    if batch == bool(words):
        raise usage.BadParameter("Give either a command or --batch.")
    checker = _Checker(policy, app, principal(as_, roles))
    if batch:
        raise usage.Exit(_answer_lines(checker))
    is_call = len(words) == 1 and words[0].lstrip("{ \t\n").startswith('"') and words[0].lstrip().startswith("{")
    question = _decode(os.fsencode(words[0])) if is_call else _Question(command_line(words))
    verdict = checker.verdict(question)
    if json:
        print_json(_document(verdict, question))
    else:
        say(_description(verdict, question))


def _answer_lines(checker: "_Checker") -> ExitCode:
    """A line that cannot be judged is answered with a refusal, so that the answers stay in step."""
    code = ExitCode.DONE
    for number, line in enumerate(sys.stdin.buffer, 1):
        if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        question = _Question()
        try:
            verdict = checker.verdict(question := _decode(line))
        except InvalidInput as error:
            warn(reason := f"Line {number}: {error}")
            verdict, code = Verdict(Ruling.DENY, Effect.UNCLASSIFIED, Effect.UNCLASSIFIED.risk, reason), ExitCode.ERROR
        print_json(_document(verdict, question))
        sys.stdout.flush()
    return code


def _decode(text: bytes) -> _Question:
    try:
        return msgspec.json.decode(text, type=_Question)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f'This is not {{"command": ...}} or {{"tool": ..., "arguments": ...}}: {error}.') from None


def _culprit(verdict: Verdict, question: _Question) -> str | None:
    return verdict.culprit and str(question.all_arguments.get("command", ""))[slice(*verdict.culprit)]


def _document(verdict: Verdict, question: _Question) -> dict[str, Any]:
    document = {"verdict": verdict.ruling, "effect": verdict.effect, "risk": verdict.risk, "reason": verdict.reason}
    more = {
        "culprit": _culprit(verdict, question),
        "rules": verdict.rules,
        "demands": [{"roles": demand.roles, "quorum": demand.quorum} for demand in verdict.demands],
    }
    return document | {key: value for key, value in more.items() if value}


def _description(verdict: Verdict, question: _Question) -> str:
    culprit = _culprit(verdict, question)
    rows = {
        "effect": f"{verdict.effect}, risk {verdict.risk}",
        "at": culprit if culprit != question.command else None,
        "rules": ", ".join(verdict.rules),
        "needs": verdict.ruling is Ruling.ASK and " and ".join(map(str, verdict.demands)),
        "prefix": verdict.offer and ", ".join(map(" ".join, verdict.offer.prefixes)),
    }
    lines = (f"  {label:<7}{text}" for label, text in rows.items() if text)
    return "\n".join([f"{verdict.ruling}: {verdict.reason}", *lines])


class _Checker:
    """Judges as the chat would in this workspace, or as an application's own gate does."""

    def __init__(self, policy: Path | None, app: str | None, owner: Principal) -> None:
        self._owner = owner
        self._root = str(settings.workspace())
        self._most_bytes = settings.Limits.from_environment().max_command_bytes
        self._gate = open_gate(None, policy, app) if app else None
        if self._gate:
            self._policy = self._gate.policy
        else:
            self._policy = Policy.from_file(policy) if policy else Policy.for_workspace(self._root)
        if self._policy.untrusted:
            warn(f"{self._policy.untrusted} is not trusted, so it only tightens. Read it, then run `sayso trust`.")

    def verdict(self, question: _Question) -> Verdict:
        tool, arguments = question.tool, question.all_arguments
        if self._gate:
            return self._gate.check(tool, arguments, owner=self._owner, context=question.context)
        if tool == "execute_command":
            return self._command(question)
        effect, field = _FILE_TOOLS.get(tool, (question.effect or self._policy.effect_of(tool), ""))
        paths = (_text(arguments, field, "." if tool == "list_dir" else None),) if field else ()
        access = Access(self._root, reads=paths) if effect is Effect.READ else Access(self._root, writes=paths)
        return self._judge(question, effect or Effect.UNCLASSIFIED, access)

    def _command(self, question: _Question) -> Verdict:
        arguments = question.all_arguments
        command = _text(arguments, "command")
        if len(command.encode(errors="replace")) > self._most_bytes:
            raise LimitExceeded(f"The command is longer than {self._most_bytes:,} bytes (SAYSO_MAX_COMMAND_BYTES).")
        folder = str(Path(self._root, _text(arguments, "cwd"))) if arguments.get("cwd") else self._root
        access = Access(self._root, folder, (folder,), command=command)
        real = self._judge(question, Effect.EXECUTE, access)
        if arguments.get("real") or arguments.get("background"):
            return real
        access = msgspec.structs.replace(access, contained=True, hides_secrets=True)
        contained = self._judge(question, Effect.EXECUTE, access)
        # Finding out whether there is a sandbox means starting one, so do that only when it changes the answer.
        differs = msgspec.structs.replace(contained, offer=real.offer) != real
        return contained if differs and self._has_sandbox else real

    def _judge(self, question: _Question, effect: Effect, access: Access) -> Verdict:
        call = Call(question.tool, effect, question.all_arguments, self._owner, question.context, access)
        return self._policy.judge(call)

    @cached_property
    def _has_sandbox(self) -> bool:
        from sayso.workspace import Workspace

        workspace = Workspace(self._root)
        try:
            return workspace.notice is None
        finally:
            workspace.close()


def _text(arguments: dict[str, Any], field: str, default: str | None = None) -> str:
    if not isinstance(value := arguments.get(field, default), str):
        raise InvalidInput(f"`{field}` must be given, as text.")
    return value
