"""Which program a command's words really run, through any wrappers, and who judges it."""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from sayso.policy.findings import Unknown
from sayso.policy.programs import is_system_program, local_folders
from sayso.policy.shell import builtins
from sayso.policy.shell.acting import judge_action
from sayso.policy.shell.find import judge_find
from sayso.policy.shell.git import judge_git
from sayso.policy.shell.options import Arguments, sort_arguments
from sayso.policy.shell.readers import INERT, READERS, SELF_DESCRIBING
from sayso.policy.shell.reading import judge_reader, reader_for
from sayso.policy.shell.step import Found, Names, Step, is_certain, shown
from sayso.policy.shell.variables import ASSIGNMENT, is_harmless_setting
from sayso.records import Risk


class _Wrapper(Struct, frozen=True):
    options: str = ""
    skips: int = 0  # operands before the command
    itself: bool = False  # it does something of its own too, which `actions.py` describes


_WRAPPERS = {
    "env": _Wrapper("-u= --unset="),
    "timeout": _Wrapper("-v -ks= --kill-after= --signal= --preserve-status --foreground", skips=1),
    "nice": _Wrapper("-NUM -n=# --adjustment=#"),
    "stdbuf": _Wrapper("-ioe="),
    "time": _Wrapper("-p"),
    "command": _Wrapper("-vV"),
    "xargs": _Wrapper("-0rtx -nLPs=# -Id= -i=? --null --no-run-if-empty --max-args=# --max-procs=# --delimiter="),
    "nohup": _Wrapper(),
    "exec": _Wrapper(),
    "builtin": _Wrapper(),
    "setsid": _Wrapper("-fw", itself=True),
    "watch": _Wrapper("-dt -n=", itself=True),
    "busybox": _Wrapper(itself=True),
    "sudo": _Wrapper("-AbEHiknPsS -CDghpRTuU= --user= --preserve-env=?", itself=True),
    "doas": _Wrapper("-n -u=", itself=True),
}
_SHELLS = frozenset({"bash", "sh", "dash", "zsh"})
# What sh or zsh would read differently from bash.
_BASH_ONLY = r"\$'|\[\[|\*\*|\$[~=^+]|\$\w+[\[:]|(^|\s)=\w|<\d*-\d*>|\{[^\s{}]*(,|\.\.)|printf"
_RESERVED = frozenset({
    "!", "{", "}", "if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "select",
    "function", "coproc",
})  # fmt: skip


def judge_command(words: list[str], step: Step) -> Names | None:
    """Note what a program does. Returns what its output is, if that is a list of files."""
    if not words:
        return None
    step.tally.spend(1 + len(words) // 4)
    program = words[0]
    if not is_certain(program) or program in _RESERVED or "=" in program:
        step.opaque(f"runs {shown(program)}, a command that is not known until it runs")
        return None
    name = program.rpartition("/")[2]
    if "/" in program and not is_system_program(program):
        judge_action(words, step)
    elif "/" not in program and _is_shadowed(name, step):
        if name in READERS or name in _WRAPPERS or name in _SHELLS or name in SELF_DESCRIBING:
            step.hazard(f"runs a program named {name} from the workspace, not the system's")
        judge_action(words, step)
    elif name in INERT or (words[1:] in (["--help"], ["--version"]) and (name in SELF_DESCRIBING or name in READERS)):
        step.show(words)
        step.reads_only(words)
    elif reader := reader_for(name, words):
        return judge_reader(name, reader, words, step)
    elif name == "git":
        return judge_git(words, step)
    elif name == "find":
        return judge_find(words, step, judge_command)
    elif name in _WRAPPERS:
        return _unwrap(name, words, step)
    elif name in _SHELLS or name == "eval":
        _judge_shell(name, words, step)
    elif name in builtins.JUDGES:
        builtins.JUDGES[name](words, step)
    else:
        judge_action(words, step)
    return None


def _is_shadowed(name: str, step: Step) -> bool:
    """Whether PATH could find this name in the workspace, where anything may have been put."""
    folders = local_folders(step.tally.path, step.view.workspace)
    return bool(folders) and any(os.access(os.path.join(step.view.cwd, folder, name), os.F_OK) for folder in folders)


def _unwrap(name: str, words: list[str], step: Step) -> Names | None:
    wrapper = _WRAPPERS[name]
    given = sort_arguments(words[1:], wrapper.options, step, options_first=True)
    skipped, inner = given.operands[: wrapper.skips], given.operands[wrapper.skips :]
    if given.doubt or not all(map(is_certain, skipped)):
        step.opaque(f"runs {name} with {given.doubt or shown(*skipped)}")
    if name == "command" and given.options:
        return judge_command(["type", *inner], step)
    if wrapper.itself:
        judge_action(words, step)
        step = replace(step, lead=(*step.lead, *words[: len(words) - len(inner)]))
    else:
        # Settings are charged to the inner command, which a rule can name together with them.
        runs_more = not all(map(ASSIGNMENT.match, inner))
        replace(step, settings=() if runs_more else step.settings).reads_only(words)
    if name in ("env", "sudo", "time"):
        count = next((number for number, word in enumerate(inner) if not ASSIGNMENT.match(word)), len(inner))
        settings = [setting for setting in inner[:count] if not is_harmless_setting(setting)]
        settings += [Unknown(f"{unset}=") for unset in given.values("-u --unset") if name == "env"]
        step, inner = replace(step, settings=(*step.settings, *settings)), inner[count:]
    if name == "env" and not inner:
        step.exposes("prints the environment", Risk.HIGH)
    elif name == "xargs":
        judge_command(_with_input(inner or ["echo"], given, step.names), replace(step, names=None, piped=False))
        return None
    elif name == "nohup":
        step.overwrite("nohup.out")
    elif name in ("exec", "builtin", "command", "time") and (not inner or inner[0] in builtins.STATEFUL):
        step.opaque(f"changes the shell itself through {name}")
    return judge_command(inner, step)


def _with_input(inner: list[str], given: Arguments, names: Names | None) -> list[str]:
    """xargs's command, with a stand-in for what it reads."""
    marks = given.values("-I") + [mark or "{}" for mark in given.values("-i")]
    delimiters = {"\0" for _ in given.values("-0 --null")} | {
        d.replace("\\n", "\n") for d in given.values("-d --delimiter")
    }
    item: Unknown = Unknown("its input")
    if names and (delimiters or {"\n"}) == {names.separator}:
        item = Found("its input", names, "whole" if names.separator == "\0" else "split", single=bool(marks))
    if not marks:
        return [*inner, item]
    if len(marks) > 1 or not is_certain(marks[0]) or given.has("-n -L --max-args"):  # these can cancel the mark
        return [inner[0], *(Unknown(word) for word in inner[1:]), Unknown("its input")]
    return [item if word == marks[0] else Unknown(word) if marks[0] in word else word for word in inner]


def _judge_shell(name: str, words: list[str], step: Step) -> None:
    if name == "eval":
        step.opaque("runs text as a command")
        step.run_script(" ".join(words[1:]), step)
        return
    given = sort_arguments(words[1:], "-celux -o= --login --noprofile --norc", step, options_first=True)
    if given.operands and not given.has("-c"):
        judge_action(words, step)
        return
    script = given.operands[0] if given.operands else step.text
    if script is None or isinstance(script, Unknown):
        step.opaque(f"has {name} run text that is not known until it runs")
    elif given.doubt or not is_certain(script) or script.startswith("+") or set(given.values("-o")) - {"pipefail"}:
        step.opaque(f"runs {name} with {given.doubt or 'options that change how it reads commands'}")
    elif (name != "bash" and re.search(_BASH_ONLY, script)) or not given.operands:
        step.opaque(f"has {name} run text that it may read in its own way")
    earlier = len(step.tally.findings)
    step.run_script(script or "", step)
    ran_more = any(finding.runs for finding in step.tally.findings[earlier:])
    replace(step, settings=() if ran_more else step.settings).reads_only(words)
