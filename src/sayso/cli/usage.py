"""A command is a function whose annotations describe its options, and optparse reads the words."""

import math
import optparse
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from inspect import Parameter, getdoc, signature
from typing import Annotated, Any, NamedTuple, NoReturn, TypeVar, get_args, get_origin

Command = Callable[..., object]
_Command = TypeVar("_Command", bound=Command)
_WIDTH = 100


class Exit(Exception):
    """Ends a command with the exit code that it is given."""


class BadParameter(Exception):
    """The words make no sense, alone or together."""


class Argument:
    """Describes a positional parameter, in `Annotated[type, Argument(…)]`. A list takes all the remaining words."""

    def __init__(self, *, metavar: str = "", help: str = "", verbatim: bool = False) -> None:
        """After the first word of a `verbatim` list, nothing is an option."""
        self.metavar, self.help, self.verbatim = metavar, help, verbatim


class Option:
    """Marks a parameter as an option, by default of its own name. A bool is a flag, and a list can be repeated."""

    def __init__(
        self,
        *flags: str,
        metavar: str = "",
        help: str = "",
        envvar: str = "",
        min: float = -math.inf,
        max: float = math.inf,
    ) -> None:
        self.flags, self.metavar, self.help, self.envvar, self.min, self.max = flags, metavar, help, envvar, min, max


class Group:
    """Commands that share a first word."""

    def __init__(self, *, help: str) -> None:
        self.help = help
        self.commands: dict[str, Command] = {}

    def command(self, name: str = "") -> Callable[[_Command], _Command]:
        def register(function: _Command) -> _Command:
            self.commands[name or function.__name__] = function
            return function

        return register


class _Field(NamedTuple):
    name: str
    mark: Any  # an Argument or an Option
    kind: Any  # of one value
    many: bool
    default: Any

    @property
    def metavar(self) -> str:
        return self.mark.metavar or ("|".join(self.kind) if issubclass(self.kind, Enum) else self.name.upper())

    @property
    def flags(self) -> tuple[str, ...]:
        return self.mark.flags or (f"--{self.name.replace('_', '-')}",)

    @property
    def label(self) -> str:
        return self.flags[0] if isinstance(self.mark, Option) else self.metavar


class _Parser(optparse.OptionParser):
    def error(self, msg: str) -> NoReturn:
        raise BadParameter(f"{msg[0].upper()}{msg[1:]}.")


def run(program: str, command: Command | Group, words: list[str]) -> int:
    """Call `command` with what the words say, and return its exit code."""
    if isinstance(command, Group):
        if words and words[0] in command.commands:
            return run(f"{program} {words[0]}", command.commands[words[0]], words[1:])
        asked = words[:1] in (["-h"], ["--help"])
        rows = [(name, (getdoc(each) or "").split("\n\n")[0]) for name, each in command.commands.items()]
        print(_help(f"{program} COMMAND", command.help, Commands=rows), file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    fields = list(_fields(command))
    try:
        given = _read(fields, words)
        if given is None:
            print(_command_help(program, command, fields))
        else:
            _call(command, {field.name: _value(field, given.get(field.name)) for field in fields})
    except Exit as end:
        return int(end.args[0])
    except BadParameter as error:
        print(f"{program}: {error} See `{program} --help`.", file=sys.stderr)
        return 2
    return 0


def _call(command: Command, values: dict[str, Any]) -> object:
    parameters = signature(command).parameters.items()
    return command(**{name: _call(p.annotation, values) if _is_set(p) else values[name] for name, p in parameters})


def _is_set(parameter: Parameter) -> bool:
    """A parameter that is a dataclass stands for that class's own, so that commands can share a set of options."""
    return is_dataclass(parameter.annotation)


def _fields(command: Command) -> Iterator[_Field]:
    for name, parameter in signature(command).parameters.items():
        if _is_set(parameter):
            yield from _fields(parameter.annotation)
            continue
        marked = get_origin(parameter.annotation) is Annotated
        kind, mark = get_args(parameter.annotation) if marked else (parameter.annotation, Argument())
        many = False
        while get_args(kind):  # through `… | None` and `list[…]`
            many |= get_origin(kind) is list
            kind = get_args(kind)[0]
        yield _Field(name, mark, kind, many, parameter.default)


def _read(fields: list[_Field], words: list[str]) -> dict[str, Any] | None:
    """The text given for each field, or None where help is asked for."""
    parser = _Parser(add_help_option=False)
    parser.add_option("-h", "--help", action="store_true")
    for field in fields:
        if isinstance(field.mark, Option):
            action = "store_true" if field.kind is bool else "append" if field.many else "store"
            default = os.environ.get(field.mark.envvar, "").strip() or None if field.mark.envvar else None
            parser.add_option(*field.flags, dest=field.name, action=action, default=default)
        elif field.mark.verbatim:
            parser.disable_interspersed_args()
    options, rest = parser.parse_args(words)
    given = vars(options)
    if given.pop("help"):
        return None
    for field in fields:
        if isinstance(field.mark, Argument) and rest:
            given[field.name], rest = (rest, []) if field.many else (rest[0], rest[1:])
    if rest:
        raise BadParameter(f"{rest[0]!r} is one word too many.")
    return given


def _value(field: _Field, given: Any) -> Any:
    if given is None:
        if field.default is Parameter.empty:
            raise BadParameter(f"{field.label} is missing.")
        return field.default
    return [_convert(field, text) for text in given] if field.many else _convert(field, given)


def _convert(field: _Field, text: Any) -> Any:
    try:
        value = field.kind(text)
    except ValueError:
        wanted = field.metavar.replace("|", " or ") if issubclass(field.kind, Enum) else "a number"
        raise BadParameter(f"{field.label} takes {wanted}, not {text!r}.") from None
    if field.kind in (int, float) and not field.mark.min <= value <= field.mark.max:
        most = f" to {field.mark.max}" if math.isfinite(field.mark.max) else " up"
        raise BadParameter(f"{field.label} takes a number from {field.mark.min}{most}, not {text!r}.")
    return value


def _command_help(program: str, command: Command, fields: list[_Field]) -> str:
    arguments, options = [], []
    for field in fields:
        stated = field.default not in (Parameter.empty, None, "", False)
        text = field.mark.help + (f" Default: {field.default}." if stated else "")
        if isinstance(field.mark, Argument):
            arguments.append((field.metavar, text))
        else:
            options.append((", ".join(field.flags) + ("" if field.kind is bool else f" {field.metavar}"), text))
    usage = " ".join([program, *(["[OPTIONS]"] if options else []), *(name for name, _ in arguments)])
    return _help(usage, getdoc(command) or "", Arguments=arguments, Options=options)


def _help(usage: str, summary: str, **sections: list[tuple[str, str]]) -> str:
    parts = [f"Usage: {usage}", *(textwrap.fill(paragraph, _WIDTH) for paragraph in summary.split("\n\n"))]
    for title, rows in sections.items():
        column = 4 + max((len(name) for name, _ in rows), default=0)
        lines = [
            textwrap.fill(f"  {name}".ljust(column) + text, _WIDTH, subsequent_indent=" " * column)
            for name, text in rows
        ]
        parts += ["\n".join([f"{title}:", *lines])] if rows else []
    return "\n\n".join(parts)
