"""Checking the paths that a program is given, by what it is known to do with them."""

import os
import re

from msgspec.structs import replace

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import POLICY_NAME, within
from sayso.policy.shell.actions import Paths
from sayso.policy.shell.reach import Reach
from sayso.policy.shell.step import Matched, Step, is_certain, shown
from sayso.records import Effect, Risk, Ruling

_BEFORE_A_PATH = re.compile(r"[\w.-]+=@?|@|-[a-zA-Z](?=[/~.])")
# Other files that run by themselves, such as CI workflows, are too often named just to be read.
_STEERS_GIT_OR_AN_AGENT = re.compile(r"(^|/)\.(git/(config$|hooks/)|(claude|codex|gemini)/(settings|config|hooks)\.)")


def check_operands(kind: Paths, words: list[str], operands: list[str], step: Step) -> None:
    if kind == "removed":
        for path in operands:
            check_removal(path, step)
    elif kind == "written":
        for path in operands:
            step.write(path.removeprefix("of=") if words[0] == "dd" and is_certain(path) else path, "changes")
    elif kind in ("copied", "moved"):
        _check_transfer(kind, words, operands, step)
    if kind != "ignored":
        for word in words[1:]:
            check_named(word, step)


def check_removal(path: str, step: Step, verb: str = "deletes") -> None:
    """Refuse what would take the root, the home folder or sayso's state with it."""
    step.write(path, verb)
    if isinstance(path, Unknown) or not path:
        return
    if isinstance(path, Matched) and (everything := re.fullmatch(r"(.*/)?\*+/?", path.pattern)):
        path = f"{everything[1] or '.'}/"
    parent, name = os.path.split(path)
    real = step.view.real(path) if name in ("", ".", "..") else os.path.join(step.view.real(parent or "."), name)
    if within(os.path.realpath(os.path.expanduser("~")), real):
        lost = "the root folder" if real == "/" else "your home folder"
    elif not within(step.view.workspace, real) and step.view.state_under(real):
        lost = f"{shown(path)}, which holds sayso's own state"
    else:
        return
    step.note(Finding(Effect.IRREVERSIBLE, f"{verb} {lost}", Ruling.DENY))


def _check_transfer(kind: Paths, words: list[str], operands: list[str], step: Step) -> None:
    if any(re.fullmatch(r"-[a-zA-Z]*[tTS].*|--(t|no-t|par|su).*", word, re.DOTALL) for word in words[1:]):
        step.write(Unknown("a folder named by an option"), "writes to")
        for path in operands:
            step.write(path)
    *sources, target = operands if len(operands) > 1 else [*operands, "."]
    step.write(target)
    for source in sources:
        step.read(source)
        if isinstance(source, Unknown) or isinstance(target, Unknown):
            continue
        if words[0] == "ln":
            step.write(source, "links to")
        elif kind == "moved":
            check_removal(source, step, "moves")
        if os.path.isdir(step.view.real(target)):
            step.write(landing := os.path.join(target, os.path.basename(source.rstrip("/"))))
            if step.view.real(landing) == step.view.workspace:
                step.write(Unknown(f"whatever {source} holds"))
        if kind == "copied":
            step.search(Reach((source,), links=False))


def check_named(word: str, step: Step) -> None:
    """Any argument may be a path. One that plainly is gets checked, although we cannot tell what is done with it."""
    if isinstance(word, Unknown) or len(word) > 1024 or "\n" in word:
        return
    lead = _BEFORE_A_PATH.match(word)
    path = os.path.expanduser(word[lead.end() :]) if lead else word
    if path.startswith("-") and "/" not in path:
        return
    if path.rpartition("/")[2].lower() == POLICY_NAME:
        step.note(Finding(Effect.WRITE, f"may change the policy file {path}", Ruling.ASK, Risk.HIGH))
    elif _STEERS_GIT_OR_AN_AGENT.search(os.path.normpath(path)):
        step.write(path, "may change")
    elif problem := step.view.reading(path):
        real = step.view.real(path)
        parent = os.path.dirname(real)
        could_be_made = parent != "/" and os.path.isdir(parent) and not within(real, step.view.workspace)
        if problem.floor is Ruling.DENY or os.path.exists(real) or could_be_made:
            step.note(replace(problem, does=problem.does.replace("reads", "uses", 1)))
