"""A command line as a tree of pipelines and blocks.

tree-sitter checks the grammar and says where each command, keyword and operator stands. It is known to lose words
and substitutions without complaint, so the lexer reads each command again from there, and every character must be
accounted for. Where the two disagree, the line is unparsed.
"""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

from msgspec import Struct
from tree_sitter import Language, Node, Parser

from sayso.policy.shell.lexer import UNREADABLE, Command, Lexer, Redirect, Unparsed

_GROUPINGS = frozenset({
    "list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect", "subshell",
    "compound_statement", "if_statement", "elif_clause", "else_clause", "while_statement", "for_statement", "do_group",
})  # fmt: skip
_READ_BY_THE_LEXER = frozenset({"comment", "heredoc_body", "heredoc_end"})
_COMMANDS = frozenset({
    "command", "declaration_command", "unset_command", "test_command", "variable_assignment", "variable_assignments",
    "file_redirect", "herestring_redirect", "variable_name", "<<", "<<-",
})  # fmt: skip
_CLOSERS = {"(": ")", "{": "}", "if": "fi", "while": "done", "until": "done", "for": "done"}
_DIVIDERS = ("then", "elif", "else", "do")
_TOKEN = re.compile(r"&&|\|[|&]?|;[;&]?|&>?|\(\(?|\)|[^ \t\n;&|<>)]+")
# One byte for each character, so that offsets agree. Unlike bash, tree-sitter takes some control characters for blanks.
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
_NOT_TEXT = re.compile("[\x00\x01\x7f\ud800-\udfff]")  # bash uses the second and third as its own marks
_PIPE = re.compile(r"(<<.*|\|[|&]|>\|)|\|")
_GAP = (" ", "\t", "\n", "\\", "#")
_CHUNK = 2048
_parsers = threading.local()


class Block(Struct):
    keyword: str
    bodies: list["Script"]  # split at then, elif, else and do
    redirects: list[Redirect]
    header: Command | None = None  # of a for loop: NAME in WORDS


class Pipeline(Struct):
    joiner: str  # how it follows the one before: ";", "&&" or "||"
    stages: list[Command | Block]
    negated: bool = False
    background: bool = False  # it ends a list that & sends off


Script = list[Pipeline]


def parse(source: str) -> Script:
    """Raises Unparsed."""
    if not source.isprintable() and _NOT_TEXT.search(source):
        raise Unparsed("holds characters that are not text")
    root = _tree(source)
    if root.has_error:
        raise Unparsed(UNREADABLE)
    reader = _Reader(source, root)
    script = reader.script(root.children)
    if reader.at != len(source):
        raise Unparsed(UNREADABLE)
    return script


def _tree(source: str) -> Node:
    if not hasattr(_parsers, "bash"):
        _parsers.bash = Parser(_grammar())
    parser: Parser = _parsers.bash
    text = source if source.isascii() and source.isprintable() else _NOT_PLAIN_ASCII.sub("_", source)
    # tree-sitter takes quadratic time over pipes, so it is shown a semicolon in place of each.
    content = (_PIPE.sub(lambda found: found[1] or ";", text) if "|" in text else text).encode()
    if len(content) <= _CHUNK:
        return parser.parse(content).root_node
    # It is as slow over some errors. Past its allowance it is told that the text has ended, which leaves it unparsed.
    deadline = time.thread_time() + 0.25 + len(content) * 5e-6
    return parser.parse(lambda at, _: content[at : at + _CHUNK] if time.thread_time() < deadline else b"").root_node


def _leaves(nodes: list[Node]) -> Iterator[Node]:
    """Flat and in order, since tree-sitter nests pipes, lists and redirects in ways that bash does not."""
    waiting = nodes[::-1]
    while waiting:
        node = waiting.pop()
        if (kind := node.type) in _GROUPINGS:
            waiting += node.children[::-1]
        elif kind not in _READ_BY_THE_LEXER:
            yield node


class _Reader(Lexer):
    def __init__(self, source: str, root: Node) -> None:
        super().__init__(source)
        self._root = root

    def script(self, nodes: list[Node]) -> Script:
        builder = _Builder()
        for node in _leaves(nodes):
            if node.end_byte <= self.at:
                continue
            if node.start_byte != self.at or self.source[self.at] in _GAP:
                self._skip_gap(builder)
                if node.end_byte <= self.at:
                    continue
                if node.start_byte != self.at:
                    raise Unparsed(UNREADABLE)
            if node.type in _COMMANDS:
                builder.add(self.command())
            elif (token := _TOKEN.match(self.source, self.at)) and node.type in (token[0], token[0].replace("|", ";")):
                builder.mark(token[0])
                self.at = token.end()
            else:
                raise Unparsed(UNREADABLE)
        self._skip_gap(builder)
        if self.documents:
            raise Unparsed(UNREADABLE)
        return builder.finish()

    def substitution(self) -> Script:
        self.at += 2
        node = self._substitutions.get(self.at)
        if node is None or self.documents:
            raise Unparsed(UNREADABLE)
        script = self.script(node.children[1:-1])
        self.at += 1
        if self.at != node.end_byte or self.source[self.at - 1] != ")":
            raise Unparsed(UNREADABLE)
        return script

    @cached_property
    def _substitutions(self) -> dict[int, Node]:
        """By where their commands start."""
        found, waiting = {}, [self._root]
        while waiting:
            node = waiting.pop()
            children = node.children
            if node.type in ("command_substitution", "process_substitution"):
                found[children[0].end_byte] = node
            waiting += children
        return found

    def _skip_gap(self, builder: "_Builder") -> None:
        while self.source.startswith(_GAP, self.at):
            self.skip_blanks()
            if self.source.startswith("#", self.at):
                end = self.source.find("\n", self.at)
                self.at = len(self.source) if end < 0 else end
            if not self.source.startswith("\n", self.at):
                return
            self.at += 1
            builder.mark("\n")
            self.read_documents()


class _Builder:
    """Puts commands and the marks between them together, with bash's precedence."""

    def __init__(self) -> None:
        self._open = [Block("", [[]], [])]
        self._joiner: str | None = ";"  # None directly after a command
        self._negated = False

    def add(self, stage: Command | Block) -> None:
        block = self._open[-1]
        script = block.bodies[-1]
        if block.keyword == "for" and block.header is None and isinstance(stage, Command):
            block.header = stage
        elif self._joiner is None:
            last = script[-1].stages[-1] if script else None
            if not isinstance(last, Block) or isinstance(stage, Block) or stage.words:
                raise Unparsed(UNREADABLE)
            last.redirects += stage.redirects
        elif self._joiner == "|":
            script[-1].stages.append(stage)
        else:
            script.append(Pipeline(self._joiner, [stage], self._negated))
        self._joiner, self._negated = None, False

    def mark(self, token: str) -> None:
        block = self._open[-1]
        script = block.bodies[-1]
        after_command = self._joiner is None
        if token == "\n" or (token == ";" and after_command):
            self._joiner = self._joiner or ";"
        elif token in ("&&", "||", "|") and after_command and script:
            self._joiner = token
        elif token in ("|&", "&") and after_command and script:
            script[-1].background = token == "&"
            self._joiner = ";" if token == "&" else "|"
            if token == "|&":
                script[-1].stages[-1].redirects.append(Redirect("2", ">&", "1", (0, 0)))
        elif token == "!" and self._joiner in (";", "&&", "||"):
            self._negated = not self._negated
        elif token in _CLOSERS:
            self.add(inner := Block(token, [[]], []))
            self._open.append(inner)
            self._joiner = ";"
        elif token in _DIVIDERS and block.keyword not in "({":
            block.bodies.append([])
            self._joiner = ";"
        elif token == _CLOSERS.get(block.keyword):
            self._open.pop()
            self._joiner = None
        else:
            raise Unparsed(UNREADABLE)

    def finish(self) -> Script:
        if len(self._open) > 1 or self._joiner not in (None, ";"):
            raise Unparsed(UNREADABLE)
        return self._open[0].bodies[0]


def rough_commands(source: str) -> Iterable[tuple[list[str], tuple[int, int]]]:
    """A guess at the commands in text that cannot be parsed. It serves only to find something worse than unknown."""
    for found in re.finditer(r"[^;&|\n()`]+", source):
        words = re.sub(r"""["'\\\x00\ud800-\udfff]""", "", found[0]).split()
        while words and words[0] in (*_CLOSERS, *_DIVIDERS, "!"):
            del words[0]
        if words:
            yield words, found.span()


def _grammar() -> Language:
    """From the package's binding alone: the rest of it would take a tenth of a hook's time to import."""
    package = find_spec("tree_sitter_bash")
    binding = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if not binding:
        raise ModuleNotFoundError("No module named 'tree_sitter_bash._binding'")
    return Language(module_from_spec(binding).language())
