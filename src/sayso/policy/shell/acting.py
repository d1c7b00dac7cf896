"""Judging a program that is not known to only read, by the table in `actions.py` and the paths that it names."""

import os
import re

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import within
from sayso.policy.programs import is_system_program
from sayso.policy.rules import program_of, resembles
from sayso.policy.shell.actions import Action, actions_of
from sayso.policy.shell.offers import inner_command, is_interpreter, prefix_of
from sayso.policy.shell.operands import check_operands
from sayso.policy.shell.step import Step, is_certain, shown
from sayso.records import Effect, Risk, Ruling

_DISCARDS = Action("", Effect.IRREVERSIBLE, "discards uncommitted changes to {}", "written")
_SAYSO = r"(?i)(.*/)?sayso(\.cli|\.__main__|\.exe|[@=].*)?"
_DECIDING = "approve|reject|skip|edit|reconcile|trust|halt|prune|undo|resume|cancel|user|token|serve|worker|hook|watch"
_DECIDES_IN_TEXT = rf"""\bsayso["',\s]+({_DECIDING})\b"""


def action_for(words: list[str]) -> tuple[Action | None, int, bool]:
    """The row that decides, how many words name the action, and whether unknown words could make it graver."""
    spoken = tuple(words)
    best, named, possible = None, 1, Effect.READ
    for pattern, action in actions_of(program_of(spoken)):
        matches = resembles(spoken, pattern)
        if (
            matches is not False
            and action.having
            and not any(re.fullmatch(action.having, w, re.DOTALL) for w in words[1:])
        ):
            matches = None if any(isinstance(word, Unknown) for word in words) else False
        if matches and (best is None or action.effect.rank >= best.effect.rank):
            best, named = action, sum(not word.startswith("-") for word in pattern)
        elif matches is None and action.effect.rank > possible.rank:
            possible = action.effect
    if spoken[:2] == ("git", "restore") and not {"-S", "--staged"} & set(words):
        best = _DISCARDS
    return best, named, possible.rank > (best.effect if best else Effect.EXECUTE).rank


def judge_action(words: list[str], step: Step, *, signed: bool = False) -> None:
    start = 0
    while (more := inner_command(words[start:])) and start + more < len(words) and start < 16:
        start += more
    outer, _, _ = action_for(words) if start else (None, 0, False)
    inner = words[start:]
    action, named, could_be_graver = action_for(inner)
    operands = _operands(inner[1:])[named - 1 :]
    if inner[:2] == ["git", "checkout"] and any(os.path.lexists(step.view.real(path)) for path in operands):
        action = _DISCARDS
    if inner[:2] == ["git", "config"]:
        step.note(Finding(Effect.WRITE, "may show or change git's settings", Ruling.ASK, Risk.HIGH))
    action = action or outer
    _check_sayso(words, start, step)
    check_operands(action.paths if action else "named", inner, operands, step)

    prefix = () if could_be_graver else prefix_of(words)
    if action is None:
        effect, does, beyond = Effect.EXECUTE, f"runs {_what_runs(words, prefix)}", False
    else:
        folders = [
            f"{p}/" if is_certain(p) and p[-1:] != "/" and os.path.isdir(step.view.real(p)) else p for p in operands[:4]
        ]
        local = start or ("/" in words[0] and not is_system_program(words[0]))
        effect = max(action.effect, Effect.EXECUTE if local else Effect.READ, key=lambda effect: effect.rank)
        does = action.does.format(shown(*folders, *operands[4:]) or "files")
        beyond = action.uncontainable or signed
    step.does(effect, does, words, prefix=prefix, coverable=not could_be_graver, uncontainable=beyond)
    if start:  # so that `ask` and `deny` rules see the inner command too
        step.note(Finding(Effect.READ, does, runs=tuple(inner)))


def _operands(arguments: list[str]) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [word for word in arguments[:end] if not word.startswith("-")] + arguments[end + 1 :]


def _what_runs(words: list[str], prefix: tuple[str, ...]) -> str:
    if prefix:
        return shown(" ".join(prefix))
    if words[0] == "git" and all(map(is_certain, words[:2])):
        return shown(" ".join(words[:2]))
    inline = is_interpreter(words[0]) and {"-c", "-e", "-"} & set(words[1:3])
    return f"code with {shown(words[0])}" if inline else shown(words[0])


def _check_sayso(words: list[str], start: int, step: Step) -> None:
    """A program that we cannot see into may still show that it means to reach sayso."""
    for index, word in enumerate(words):
        if "sayso" in word.lower() and re.fullmatch(_SAYSO, word):
            rest = words[index + 1 : index + 9]
            harmless = rest[:1] in (["check"], ["--help"], ["--version"])
            if not harmless and (index in (0, start) or any(re.fullmatch(_DECIDING, word) for word in rest)):
                step.note(Finding(Effect.IRREVERSIBLE, "runs sayso's own commands, which are for people", Ruling.DENY))
    if any(map(is_interpreter, words[: start + 1])):
        code = "\n".join([*words, step.text or ""])
        home = os.path.expanduser("~")
        places = [p for place in step.view.places.state for p in (place, place.replace(home, "~", 1))]
        named = any(
            re.search(re.escape(p) + r"(?![\w.-])", code)
            for p in places
            if p in code and not within(step.view.workspace, p)
        )
        if named or re.search(_DECIDES_IN_TEXT, code):
            step.note(Finding(Effect.IRREVERSIBLE, "runs code that names sayso's own state or commands", Ruling.DENY))
