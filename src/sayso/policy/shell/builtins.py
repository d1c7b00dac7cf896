"""The shell's own commands that look harmless, and can set a variable or run code when given the right words."""

import re
from collections.abc import Callable

from sayso.policy.findings import Unknown
from sayso.policy.shell.step import Step, is_certain, is_single, shown
from sayso.policy.shell.variables import is_harmless_setting
from sayso.records import Effect, Risk

# These change the shell in ways that the walker follows, so they must not hide behind a wrapper.
STATEFUL = frozenset({"cd", "read", "break", "continue", "export"})
_FILE_TEST = re.compile(r"-[abcdefghkprsuwxGLNOS]")
_COMPARISON = re.compile(r"-(eq|ne|lt|le|gt|ge)")


def _printf(words: list[str], step: Step) -> None:
    form = next((word for word in words[1:3] if word != "--"), "")
    # -v and %n both assign to a variable, and an array's index is run as arithmetic.
    if not is_certain(form) or form.startswith("-v") or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", form):
        step.opaque("runs printf in a way that can set a variable")
    step.show(words)
    step.reads_only(words)


def _test(words: list[str], step: Step) -> None:
    terms = [word for word in (words[1:] if words[0] == "test" else words[1:-1]) if word != "!"]
    # With two or three terms the operator's place is fixed, so an unknown word cannot become one.
    operator = terms[len(terms) - 2] if len(terms) in (2, 3) else None
    fixed = operator is not None and is_certain(operator) and re.fullmatch(r"-\w\w?|[=!]=?", operator)
    doubtful = not all(map(is_single if fixed and "!" not in words[2:] else is_certain, terms))
    for before, term, after in zip(["", *terms], terms, [*terms[1:], ""], strict=False):
        if _FILE_TEST.fullmatch(before) or {before, after} & {"-nt", "-ot", "-ef"}:
            step.read(term, content=False)
        compared = _COMPARISON.fullmatch(before) or _COMPARISON.fullmatch(after)
        doubtful |= term in ("-v", "-R") or bool(words[0] == "[[" and compared and not (term.isdecimal() and fixed))
    if doubtful:
        step.opaque("tests words that could be run as arithmetic")
    step.reads_only(words)


def _set(words: list[str], step: Step) -> None:
    if len(words) == 1:
        step.exposes("prints the environment", Risk.HIGH)
    elif not re.fullmatch(r"( [-+][eux]+| [-+][eux]*o (pipefail|errexit|nounset|xtrace))+", " " + " ".join(words[1:])):
        step.opaque("changes how the shell reads commands")
    step.reads_only(words)


def _export(words: list[str], step: Step) -> None:
    settings = [word for word in words[1:] if word != "-p"]
    if not settings or words[0] == "printenv" or (words[0] != "export" and not any("=" in word for word in settings)):
        step.exposes("prints the environment", Risk.HIGH)
    if words[0] == "printenv" or not settings or (words[0] == "export" and all(map(is_harmless_setting, settings))):
        step.reads_only(words)
    else:
        names = shown(*(setting.partition("=")[0] for setting in settings))
        known = not any(isinstance(word, Unknown) for word in words)
        step.does(Effect.EXECUTE, f"sets {names}, which can change what later commands do", words, coverable=known)


def _rewires(words: list[str], step: Step) -> None:
    step.opaque(f"changes what later commands mean, with {words[0]}")
    if words[0] == "trap" and len(words) > 1:
        step.run_script(words[1], step)


JUDGES: dict[str, Callable[[list[str], Step], None]] = {
    "printf": _printf,
    "set": _set,
    **dict.fromkeys(("test", "[", "[["), _test),
    **dict.fromkeys(("export", "declare", "typeset", "printenv"), _export),
    **dict.fromkeys(("alias", "trap", "shopt", "enable", "hash", "pushd", "popd"), _rewires),
}
