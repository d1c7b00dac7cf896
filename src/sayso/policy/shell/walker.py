"""Following a script as the shell would: which folder each command runs in, and what its variables hold."""

import os
import re
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import PIPE, View
from sayso.policy.shell.builtins import STATEFUL
from sayso.policy.shell.commands import judge_command
from sayso.policy.shell.expansion import expand, value_of
from sayso.policy.shell.lexer import UNREADABLE, Arithmetic, Command, Hole, Redirect, Substitution, Unparsed, Word
from sayso.policy.shell.options import sort_arguments
from sayso.policy.shell.readers import TAME_OUTPUT
from sayso.policy.shell.repository import enclosing
from sayso.policy.shell.step import Found, Names, Step, Tally, is_certain, is_tame, shown
from sayso.policy.shell.syntax import Block, Pipeline, Script, parse, rough_commands
from sayso.policy.shell.variables import ASSIGNMENT, UNREVEALING, is_harmless_setting, is_private
from sayso.records import Effect, Risk

_NUMBER = Unknown("a number", single=True, tame=True)
_TAME = Unknown("a variable", tame=True)
_ANYTHING = Unknown("a variable")
_MOST_FOLDERS, _MOST_VARIABLES = 8, 256


class Scope(Struct, frozen=True):
    """All that the shell's state may be at one point."""

    folders: tuple[str, ...]  # as `cd` remembers them, before links are resolved
    variables: dict[str, str]

    def __or__(self, other: "Scope") -> "Scope":
        if other is self:
            return self
        folders = tuple(dict.fromkeys(self.folders + other.folders))
        if len(folders) > _MOST_FOLDERS:
            raise Unparsed("changes folders in too many ways to follow")
        ours, theirs = self.variables, other.variables
        if ours is theirs:
            return Scope(folders, ours)
        # A variable that may be unset keeps its value from the environment.
        both = ours.keys() & theirs.keys()
        return Scope(folders, {name: ours[name] if ours[name] is theirs[name] else _ANYTHING for name in both})

    def at(self, folder: str) -> "Scope":
        return self if len(self.folders) == 1 else Scope((folder,), self.variables)

    def setting(self, name: str, value: str) -> "Scope":
        if len(self.variables) > _MOST_VARIABLES:
            raise Unparsed("sets too many variables to follow")
        return Scope(self.folders, self.variables | {name: value})


class _Outcome(Struct):
    success: Scope
    failure: Scope
    output: Names | None = None


class Walker:
    def __init__(self, view: View, tally: Tally, outer: Step | None = None) -> None:
        """`outer` is the command that holds this text in one of its words."""
        self._view, self._tally = view, tally
        self._span = outer.span if outer else None
        self._settings = outer.settings if outer else ()
        self._lead = outer.lead if outer else ()
        self._jumps: list[Scope] = []  # the scopes at `break` and `continue`

    def run(self, source: str, scope: Scope | None = None) -> Names | None:
        scope = scope or Scope((self._view.cwd,), {})
        self._tally.spend(1 + len(source) // 16)
        try:
            return self._script(parse(source), scope).output
        except Unparsed as error:
            step = self._step(scope.folders[0], (0, len(source)))
            step.opaque(str(error))
            for words, span in rough_commands(source):
                homely = [re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: os.path.expanduser("~"), w) for w in words]
                judge_command(homely, replace(step, span=self._span or span, run_script=lambda text, step: None))
            return None

    def _step(self, folder: str, span: tuple[int, int]) -> Step:
        view = self._view if folder == self._view.cwd else replace(self._view, cwd=self._view.real(folder))
        return Step(
            view,
            self._tally,
            self._span or span,
            partial(_run_nested, folder),
            settings=self._settings,
            lead=self._lead,
        )

    def _script(self, script: Script, scope: Scope) -> _Outcome:
        now, start = _Outcome(scope, scope), scope
        for pipeline in script:
            if pipeline.joiner == "&&":
                then = self._pipeline(pipeline, now.success)
                now = _Outcome(then.success, then.failure | now.failure)
            elif pipeline.joiner == "||":
                then = self._pipeline(pipeline, now.failure)
                now = _Outcome(then.success | now.success, then.failure)
            else:
                start = now.success | now.failure
                now = self._pipeline(pipeline, start)
            if pipeline.background:
                now = _Outcome(start, start)
        return now if len(script) == 1 else _Outcome(now.success, now.failure)

    def _pipeline(self, pipeline: Pipeline, scope: Scope) -> _Outcome:
        last = _Outcome(scope, scope)
        first, *others = scope.folders
        for number, stage in enumerate(pipeline.stages):
            if isinstance(stage, Block):
                after = self._block(stage, scope)
                last = _Outcome(after, after)
            else:
                names, last = last.output, self._command(stage, scope, first, number > 0, last.output)
                for folder in others:
                    other = self._command(stage, scope, folder, number > 0, names)
                    last = _Outcome(last.success | other.success, last.failure | other.failure)
        if len(pipeline.stages) > 1:  # each stage has a shell of its own, except that zsh keeps the last
            after = scope | last.success | last.failure
            return _Outcome(after, after, last.output)
        return _Outcome(last.failure, last.success) if pipeline.negated else last

    def _block(self, block: Block, scope: Scope) -> Scope:
        for folder in scope.folders if block.redirects else ():
            self._redirect(block.redirects, scope.at(folder), self._step(folder, block.redirects[0].span))
        if block.keyword == "for":
            after = self._for(block, scope)
        elif block.keyword in ("while", "until"):
            after = self._repeat(block.bodies, scope)
        elif block.keyword == "if":
            after = self._branches(block.bodies, scope)
        else:
            after = self._through(block.bodies[0], scope)
        if block.keyword == "(":
            return scope
        return after | scope if block.redirects else after  # a redirect that fails skips the block

    def _through(self, script: Script, scope: Scope) -> Scope:
        outcome = self._script(script, scope)
        return outcome.success | outcome.failure

    def _branches(self, bodies: list[Script], scope: Scope) -> Scope:
        """Conditions and their branches in turn, then perhaps an `else`."""
        ends = []
        for condition, branch in zip(bodies[::2], bodies[1::2], strict=False):
            outcome = self._script(condition, scope)
            ends.append(self._through(branch, outcome.success))
            scope = outcome.failure
        after = self._through(bodies[-1], scope) if len(bodies) % 2 else scope
        for end in ends:
            after |= end
        return after

    def _round(self, bodies: list[Script], scope: Scope) -> Scope:
        """Every state in which one round of a loop may end."""
        earlier = len(self._jumps)
        self._tally.spend(1)
        ends = [scope := self._through(body, scope) for body in bodies]
        for end in ends + self._jumps[earlier:]:
            scope |= end
        return scope

    def _repeat(self, bodies: list[Script], scope: Scope, name: str | None = None, value: str = "") -> Scope:
        """A loop of any length: go round until no new state turns up."""
        while True:
            wider = scope | self._round(bodies, scope.setting(name, value) if name else scope)
            if wider.folders == scope.folders and all(wider.variables.get(n) is v for n, v in scope.variables.items()):
                return wider
            scope = wider

    def _for(self, block: Block, scope: Scope) -> Scope:
        header = block.header
        if not header or header.redirects or header.words[1:2] != ["in"] or block.bodies[0]:
            raise Unparsed(UNREADABLE)
        name, body = str(header.words[0]), block.bodies[1:]
        values = []
        for folder in scope.folders:
            step = self._step(folder, header.span)
            self._check_private(name, step)
            values += self._expand(header.words[2:], scope.at(folder), step)
            step.show(values)
        exact = len(scope.folders) == 1 and all(map(is_certain, values))
        after = scope
        for value in values or [_ANYTHING]:
            if isinstance(value, Found):
                value = Found(value, value.names, value.journey, single=True)
            elif isinstance(value, Unknown):
                value = _TAME if value.tame else _ANYTHING
            else:
                value = str.__str__(value)
            if exact and values:
                scope = self._round(body, scope.setting(name, value))
                after = scope | after if self._jumps else scope
            else:
                scope = after = self._repeat(body, scope, name, value)
        return after

    def _command(self, command: Command, scope: Scope, folder: str, piped: bool, names: Names | None) -> _Outcome:
        scope = scope.at(folder)
        step = self._step(folder, command.span)
        step.piped, step.names = piped, names
        count = 0
        while count < len(command.words) and _is_assignment(command.words[count]):
            count += 1
        words = self._expand(command.words[count:], scope, step)
        plain_output = self._redirect(command.redirects, scope, step) if command.redirects else True
        after = self._assign(command.words[:count], scope, step, bool(words)) if count else scope
        if words and is_certain(words[0]) and words[0] in STATEFUL:
            if words[0] == "cd":
                return self._change_folder(words, scope, step, surely=not command.redirects)
            after = self._stateful(words, scope, step)
        elif words:
            output = judge_command(words, step)
            return _Outcome(scope, scope, output if plain_output else None)
        if command.redirects and count:
            raise Unparsed(UNREADABLE)  # shells differ on whether the redirect sees the assignment
        return _Outcome(after, after)

    def _assign(self, assignments: list[Word | str], scope: Scope, step: Step, for_a_program: bool) -> Scope:
        for word in assignments:
            assert isinstance(word, Word)
            setting = value_of(word, [self._value(hole, scope, step) for hole in word.holes])
            name, _, value = setting.partition("=")
            if not name.isidentifier():
                raise Unparsed(UNREADABLE)
            if isinstance(setting, Unknown):
                counts = (
                    len(word.holes) == 1 and isinstance(word.holes[0], Arithmetic) and len(word.text) == len(name) + 2
                )
                value = _NUMBER if counts else _TAME if setting.tame else _ANYTHING
            if not is_harmless_setting(setting):
                if for_a_program:
                    step.settings += (setting,)
                else:
                    self._check_private(name, step)
            scope = scope.setting(name, value)
        return scope

    def _check_private(self, name: str, step: Step) -> None:
        if not is_private(name):
            step.hazard(f"sets {shown(name)}, which can change what later commands do")

    def _stateful(self, words: list[str], scope: Scope, step: Step) -> Scope:
        if words[0] == "export":
            judge_command(words, step)
            for setting in words[1:]:
                name, equals, value = setting.partition("=")
                scope = scope.setting(name, value if equals and is_certain(setting) else _ANYTHING)
            return scope
        if words[0] == "read":
            given = sort_arguments(words[1:], "-r -d=", step, options_first=True)
            if given.doubt or not all(map(is_certain, given.operands)):
                step.opaque("reads into variables that are not known")
            step.settings = tuple(setting for setting in step.settings if not setting.startswith("IFS="))
            for name in given.operands or ["REPLY"]:
                self._check_private(name, step)
                scope = scope.setting(name, _ANYTHING)
        else:
            self._jumps.append(scope)
        step.reads_only(words)
        return scope

    def _change_folder(self, words: list[str], scope: Scope, step: Step, *, surely: bool) -> _Outcome:
        step.reads_only(words)
        path = words[-1] if len(words) > 1 else os.path.expanduser("~")
        searched = os.environ.get("CDPATH") and not re.match(r"/|\.\.?(/|$)", path)
        if words[1:-1] not in ([], ["--"]) or not is_certain(path) or path.startswith("-") or searched:
            step.exposes(f"moves to {shown(path)}, a folder that is not known until it runs")
            return _Outcome(scope, scope)
        # cd takes .. from the path as it was written, and from the real one only if that fails.
        targets = [os.path.normpath(os.path.join(scope.folders[0], path))]
        if ".." in path and step.view.real(path) != step.view.real(targets[0]):
            targets.append(step.view.real(path))
        for target in targets:
            if problem := step.view.reading(target, content=False):
                step.note(replace(problem, does=problem.does.replace("reads", "works in", 1)))
        moved = Scope(tuple(targets), scope.variables)
        surely = surely and self._tally.clean and os.access(os.path.join(scope.folders[0], path, "."), os.X_OK)
        return _Outcome(moved, moved if surely else scope)

    def _redirect(self, redirects: list[Redirect], scope: Scope, step: Step) -> bool:
        """Returns whether standard output still holds just what the program prints there."""
        untouched = True
        for redirect in redirects:
            here = replace(step, span=self._span or redirect.span)
            operator, target = redirect.operator, redirect.target
            if operator[0] == "<":
                if redirect.descriptor not in ("", "0") or operator == "<&":
                    raise Unparsed(UNREADABLE)  # it could then be written through /dev/stdout
                step.piped, step.names, step.text = False, None, None
            if operator.startswith("<<"):
                if isinstance(target, Word):
                    target = value_of(target, [self._value(hole, scope, here) for hole in target.holes])
                step.text = target
                continue
            for path in self._expand([target], scope, here):
                untouched &= (redirect.descriptor, path) == ("2", "/dev/null")
                if redirect.descriptor == "0" or (operator == ">&" and re.fullmatch(r"(?![12]$)[0-9]*-?", path)):
                    here.opaque("rearranges its open files")
                if path.startswith(("/dev/tcp/", "/dev/udp/")):
                    here.note(Finding(Effect.SEND, "contacts the network", uncontainable=True))
                elif operator == "<":
                    here.read(path)
                elif operator != ">&" or path not in ("1", "2"):
                    here.overwrite(path)
        return untouched

    def _expand(self, words: list[Word | str], scope: Scope, step: Step) -> list[str]:
        arguments: list[str] = []
        for word in words:
            if isinstance(word, str):
                arguments.append(word)
            else:
                expanded = expand(word, [self._value(hole, scope, step) for hole in word.holes], step)
                self._tally.spend((len(expanded) + sum(map(len, expanded)) // 64) // 4)
                arguments += expanded
        return arguments

    def _value(self, hole: Hole, scope: Scope, step: Step) -> tuple[str, bool]:
        """What fills a hole in a word, and whether it is quoted."""
        if isinstance(hole, Substitution):
            return self._substitute(hole, scope, step), hole.quoted
        if isinstance(hole, Arithmetic):
            values = [scope.variables.get(name, "") for name in hole.names]
            if not all(value is _NUMBER or value.isdecimal() for value in values):
                step.opaque("does arithmetic on text, which can run a command")
            return _NUMBER, True
        value = scope.variables.get(hole.name)
        if value is None and hole.name == "PWD":
            value = scope.folders[0]
        elif value is None and hole.name in UNREVEALING:
            value = _TAME
        elif value is None:
            harmless = hole.name == "HOME" or not hole.name.isidentifier()
            step.exposes(f"reads ${hole.name} from the environment", Risk.MEDIUM if harmless else Risk.HIGH)
            value = _own_folders().get(hole.name)
        if value is not None and hole.altered:
            value = _TAME if is_tame(value) and is_tame(hole.added) else _ANYTHING
        return _ANYTHING if value is None else value, hole.quoted

    def _substitute(self, hole: Substitution, scope: Scope, step: Step) -> str:
        if isinstance(hole.script, str):
            names = Walker(self._view, self._tally, step).run(hole.script, scope)
        else:
            names = self._script(hole.script, scope).output
        if hole.as_file:
            return PIPE
        if names and names.separator == "\n":
            return Found("a list of files", names, "globs")
        match hole.script:
            case "pwd" | [Pipeline(stages=[Command(words=["pwd"], redirects=[])])]:
                return scope.folders[0]
            case [Pipeline(stages=[Command(words=["git", "rev-parse", "--show-toplevel"], redirects=[])])]:
                repository = enclosing(step.view.cwd)
                return repository.top if repository else _ANYTHING
            case [Pipeline(stages=[Command(words=["cat"], redirects=[Redirect(operator="<<", target=str(text))])])]:
                return text.rstrip("\n")  # how agents write a commit message
            case [Pipeline(stages=[*_, Command(words=[str(program), *_])])]:
                pass
            case str(text) if not re.search(r"[;&\n#(){}'\"\\]|\|\|", text):
                program = text.rpartition("|")[2].strip().partition(" ")[0]
            case _:
                return _ANYTHING
        runs = self._tally.findings[-1].runs if self._tally.findings else ()
        tame = runs[:1] == (program,) and re.match(TAME_OUTPUT, " ".join(runs)) and all(map(is_tame, runs))
        return _TAME if tame else _ANYTHING


def _own_folders() -> dict[str, str]:
    """The variables whose values decide whether a command is refused outright."""
    names = ("SAYSO_HOME", "SAYSO_STATE_DIR", "SAYSO_CONFIG_DIR", "SAYSO_DB", "XDG_STATE_HOME", "XDG_CONFIG_HOME")
    return {"HOME": os.path.expanduser("~")} | {name: os.environ[name] for name in names if name in os.environ}


def _is_assignment(word: Word | str) -> bool:
    return isinstance(word, Word) and bool(ASSIGNMENT.match(word.source))


def _run_nested(folder: str, source: str, step: Step) -> None:
    """A new shell may or may not learn by which links its folder was reached."""
    Walker(step.view, step.tally, step).run(source, Scope((folder,), {}) | Scope((step.view.cwd,), {}))
