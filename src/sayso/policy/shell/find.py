"""find: where it looks, which names it can pass on, and what it does with them."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from sayso.policy.findings import Unknown
from sayso.policy.folders import listing
from sayso.policy.shell.operands import check_removal
from sayso.policy.shell.reach import Reach, may_match, must_match
from sayso.policy.shell.step import Found, Names, Step, is_certain, is_single, shown
from sayso.records import Effect

# How many values follow each word of an expression, and what they are.
_PRIMARIES = {
    word: values
    for values, words in {
        (): """( ) ! , -not -a -and -o -or -true -false -empty -readable -writable -executable -nouser -nogroup -prune
            -quit -depth -daystart -xdev -mount -noleaf -nowarn -follow -print -print0 -ls -delete""",
        ("text",): """-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -ilname -type
            -xtype -size -perm -user -group -uid -gid -links -inum -fstype -mtime -atime -ctime -mmin -amin -cmin -used
            -maxdepth -mindepth -newermt -newerat -newerct -printf""",
        ("path",): "-newer -anewer -cnewer -samefile",
        ("output",): "-fprint -fprint0 -fls",
        ("output", "text"): "-fprintf",
    }.items()
    for word in words.split()
}
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ACTIONS = frozenset(
    {*_RUNS, "-print", "-print0", "-printf", "-ls", "-delete", "-fprint", "-fprint0", "-fls", "-fprintf"}
)
_Term = list[str]  # a primary and its values


def judge_find(words: list[str], step: Step, run: Callable[[list[str], Step], object]) -> Names | None:
    rest = words[:0:-1]
    follows = False
    while rest and is_certain(rest[-1]) and rest[-1] in ("-H", "-L", "-P", "-E"):
        follows |= rest.pop() == "-L"
    roots = []
    while rest and not (rest[-1].startswith("-") or rest[-1] in ("(", "!")):
        roots.append(rest.pop())
    terms, doubt = _terms(rest, step)
    for root in roots:
        step.read(root, content=False)
        if isinstance(root, Unknown) and not root.plain:
            doubt = f"{shown(root)}, which is not known until it runs"
    follows |= ["-follow"] in terms
    everything = Reach(tuple(roots or ["."]), content=False, links=follows, follows=follows, prefixed=True)
    known = not any(isinstance(root, Unknown) for root in roots)
    if follows and known:
        step.search(everything)

    actions = [index for index, term in enumerate(terms) if term[0] in _ACTIONS]
    for index in actions[:64]:
        action, *command = terms[index]
        reach = _narrowed(everything, terms, index)
        if action == "-delete" or command[:1] == ["rm"]:
            tested = any(term[0] not in (*_ACTIONS, "-depth", "-mindepth", "-maxdepth", "-type") for term in terms)
            for root in everything.roots:
                if tested:
                    step.write(root, "deletes files in")
                else:
                    check_removal(root, step)
        if action == "-delete":
            step.does(Effect.IRREVERSIBLE, f"deletes what it finds in {shown(*everything.roots)}", words)
        elif action in _RUNS:
            found = Found("{}", Names(reach, step.view.cwd), "whole", single=command[-1] == ";")
            each = found if known and action == "-exec" else Unknown("{}")
            inner = [each if word == "{}" else Unknown(word) if "{}" in word else word for word in command[:-1]]
            run(inner, replace(step, names=None, piped=False))
            if action.endswith("dir"):
                step.hazard(f"runs {shown(*command[:1])} in each folder that it finds")
    if doubt or len(actions) > 64:
        step.does(Effect.EXECUTE, f"runs find with {doubt or 'too many actions'}", words, coverable=False)
        return None
    step.reads_only(words)
    printing = [terms[index][0] for index in actions]
    if not known or printing not in ([], ["-print"], ["-print0"]):
        return None
    reach = _narrowed(everything, terms, actions[0] if actions else None)
    return Names(reach, step.view.cwd, "\0" if printing == ["-print0"] else "\n")


def _terms(rest: list[str], step: Step) -> tuple[list[_Term], str | None]:
    terms, doubt = [], None
    while rest:
        term = [rest.pop()]
        if not is_certain(term[0]) or (term[0] not in _PRIMARIES and term[0] not in _RUNS):
            doubt = f"{shown(term[0])}, which is not known to be harmless"
            continue
        if term[0] in _RUNS:
            while not (term[-1] == ";" or (term[-1] == "+" and "{}" in term[-2])):
                term.append(rest.pop() if rest else ";")
            if not all(map(is_certain, term)):  # it could turn out to be the semicolon
                doubt = f"a command for {term[0]} that is not known until it runs"
        for kind in _PRIMARIES.get(term[0], ()):
            term.append(value := rest.pop() if rest else "")
            if not is_single(value):
                doubt = f"{shown(value)} as the value of {term[0]}"
            if kind == "path":
                step.read(value, content=False)
            elif kind == "output":
                step.overwrite(value)
        terms.append(term)
    return terms, doubt


def _narrowed(reach: Reach, terms: list[_Term], action: int | None) -> Reach:
    """The files that can get to the action at this index, or with None to the end of the expression."""
    before = terms[:action]
    if len(before) > 200 or before.count(["("]) != before.count([")"]):
        return replace(reach, links=True)

    def passes(name: str | None, kind: str) -> bool:
        branches = _branches(before[::-1], name, kind)
        return any(branches) if action is None else branches[-1]

    links = reach.follows or passes(None, "l")
    shunned = _shunned_folders(before)
    return replace(
        reach,
        links=links,
        only_files=not links and not passes(None, "d"),
        takes=lambda name: passes(name, "f") or passes(name, "l"),
        skips=(lambda parent, name: name in shunned and name in listing(parent).folders) if shunned else None,
    )


def _shunned_folders(terms: list[_Term]) -> set[str]:
    """The names that a plain run of tests rules out with `-not -path '*/NAME/*'`."""
    names, negated = set(), False
    for primary, *values in terms:
        if primary in ("-o", "-or", ",", "("):
            return set()
        if negated and primary == "-path" and (found := re.fullmatch(r"\*/([\w.-]+)/\*", values[0])):
            names.add(found[1])
        negated = primary in ("!", "-not") and not negated
    return names


def _branches(rest: list[_Term], name: str | None, kind: str) -> list[bool]:
    """Whether each alternative of an expression, given last term first, may hold for a file of this name and type."""
    branches, negated = [True], False
    while rest and (term := rest.pop()) != [")"]:
        if term[0] in ("-o", "-or", ","):
            branches.append(True)
        elif term[0] in ("!", "-not"):
            negated = not negated
        elif term[0] not in ("-a", "-and"):
            if term[0] == "(":
                possible = any(_branches(rest, name, kind)) or negated
            elif term[0] in ("-name", "-iname") and name is not None and is_certain(term[1]):
                possible = not must_match(name, term[1]) if negated else may_match(name, term[1])
            elif term[0] == "-type" and is_certain(term[1]):
                possible = negated or kind in term[1]
            else:
                possible = True
            branches[-1], negated = branches[-1] and possible, False
    return branches
