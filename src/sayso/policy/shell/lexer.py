"""The words and redirects of one simple command, read by bash's own rules. Anything exotic is refused."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from sayso.policy.shell.syntax import Script

# A word's text keeps its quoting in code points that no valid text holds, so expansions are plain string work.
_SPECIAL = "{},.*?[]~=: \t\n$"
QUOTED = "\ud800"  # quotes stood here, so the word stays even if it is empty
HOLE = "\ud900"  # the next of the word's `holes` goes here
PROTECT = {ord(char): 0xD800 + ord(char) for char in _SPECIAL}
REVEAL: dict[int, int | None] = {hidden: char for char, hidden in PROTECT.items()} | {ord(QUOTED): None}

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_PLAIN = re.compile(
    r"""[ \t]*+(?:(-[\w./+%@^,:=-]*+|[\w./+%@^,:-]++)|'([^']*+)'|"((?:[^"\\$`]++|\\[^"\\$`\n])*+)")(?=[ \t\n;|)]|\Z)"""
)
_END = re.compile(r"[ \t]*(?:[\n;|)]|&&|\Z)")
_BARE = re.compile(r"""[^ \t\n'"\\$`|&;<>()]+""")
_IN_QUOTES = re.compile(r"""(?:[^"\\$`]|\\[^"\\$`\n])+""")
_IN_DOCUMENT = re.compile(r"(?:[^\\$`]|\\[^\\$`\n])+")
_REDIRECT = re.compile(r"&>>?|([0-9]*)(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())")
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# Compiled on first use, since most commands have no `$` and a hook pays for every import.
_VARIABLE = rf"""(?x) \$(?P<bare>{_NAME}|[0-9?$!#*@-])
       | \$\{{(?P<braced>{_NAME}|[0-9]+|[?$!#*@-])\}}
       | \$\{{\#?(?P<altered>{_NAME}|[0-9]+)(\[([0-9]+|[@*])\])?
         (((?P<adds>:?[-+]|/)|[%\#^,])(?P<text>[^{{}}$`'"\\()<>\n]*))?\}}"""
_ARITHMETIC = re.compile(r"\$\(\(((?:[A-Za-z0-9_ */%]|(?<!\w)\$(?=[A-Za-z_])|\+(?! *\+)|-(?! *-))*)\)\)")
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\[abfnrtv\\'\"]|\\x[0-7][1-9a-fA-F]|\\033)*)'")


class Unparsed(Exception):
    """The command cannot be followed. Its argument completes "It ..."."""


UNREADABLE = "uses shell syntax that cannot be checked"


class Variable(Struct):
    name: str
    quoted: bool
    altered: bool = False  # as in ${name%.txt}
    added: str = ""  # text that may become part of its value, as in ${name:-text}


class Arithmetic(Struct):
    names: list[str]


class Substitution(Struct):
    script: "Script | str"  # text, where backticks held it
    quoted: bool
    as_file: bool = False  # <(...) and >(...)


Hole = Variable | Arithmetic | Substitution


class Word(Struct):
    text: str
    source: str
    holes: list[Hole]


class Redirect(Struct):
    descriptor: str
    operator: str
    target: Word | str  # the body of a here-document, once that has been read
    span: tuple[int, int]


class Command(Struct):
    words: list[Word | str]  # a str needs no expansion
    redirects: list[Redirect]
    span: tuple[int, int]


class Lexer:
    """Reads `source` from the cursor `at`. A subclass knows how to read the commands of a substitution."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self.documents: list[Redirect] = []  # here-documents whose bodies start on the next line

    def substitution(self) -> "Script":
        raise NotImplementedError

    def skip_blanks(self) -> None:
        if found := _BLANKS.match(self.source, self.at):
            self.at = found.end()

    def command(self) -> Command:
        source, start = self.source, self.at
        words: list[Word | str] = []
        redirects: list[Redirect] = []
        while True:
            word: Word | str | None
            if found := _PLAIN.match(source, self.at):
                word, self.at = found[found.lastindex or 0], found.end()
            else:
                end = self.at
                if _END.match(source, end):
                    return Command(words, redirects, (start, end))
                self.skip_blanks()
                if found := _REDIRECT.match(source, self.at):
                    redirects.append(self._redirect(found))
                    continue
                if (word := self._word()) is None:
                    return Command(words, redirects, (start, end))
            if redirects and redirects[-1].operator[0] == "&":
                raise Unparsed(UNREADABLE)  # to a plain sh, the words after &> are a second command
            words.append(word)

    def read_documents(self) -> None:
        """Read the bodies that wait for the line that starts at the cursor."""
        waiting, self.documents = self.documents, []
        for redirect in waiting:
            mark = redirect.target
            assert isinstance(mark, Word)
            indent = "\t*" if redirect.operator == "<<-" else ""
            last_line = re.compile(rf"^{indent}{re.escape(mark.text.translate(REVEAL))}(?:$|(?=.*\))())", re.MULTILINE)
            found = last_line.search(self.source, self.at)
            if not found or found[1] is not None:  # in a substitution, bash may also end it at "MARK)"
                raise Unparsed(UNREADABLE)
            body = self.source[self.at : found.start()]
            if QUOTED in mark.text:
                redirect.target = body
            elif "\\\n" in body:
                raise Unparsed(UNREADABLE)
            else:
                holes: list[Hole] = []
                redirect.target = Word(self._quoted_text(holes, found.start()), body, holes)
            self.at = min(found.end() + 1, len(self.source))

    def _redirect(self, found: re.Match[str]) -> Redirect:
        self.at = found.end()
        self.skip_blanks()
        if (target := self._word()) is None:
            raise Unparsed(UNREADABLE)
        redirect = Redirect(found[1] or "", found[2] or found[0], target, (found.start(), self.at))
        if redirect.operator in ("<<", "<<-"):
            if re.search(r"[$`\n]", target.source) or target.holes:
                raise Unparsed(UNREADABLE)
            self.documents.append(redirect)
        return redirect

    def _word(self) -> Word | None:
        source, start = self.source, self.at
        if source.startswith("#", start):
            return None
        pieces: list[str] = []
        holes: list[Hole] = []
        while char := source[self.at : self.at + 1]:
            if found := _BARE.match(source, self.at):
                pieces.append(found[0])
                self.at = found.end()
            elif char == "'":
                if (end := source.find("'", self.at + 1)) < 0:
                    raise Unparsed(UNREADABLE)
                pieces.append(QUOTED + source[self.at + 1 : end].translate(PROTECT))
                self.at = end + 1
            elif char == '"':
                self.at += 1
                pieces.append(self._quoted_text(holes, None))
            elif char == "\\":
                escaped, following = source[self.at + 1 : self.at + 2], source[self.at + 2 : self.at + 3]
                if escaped == "\n" and following in " \t":
                    break
                if escaped in "\n":
                    raise Unparsed(UNREADABLE)
                pieces.append(QUOTED + escaped.translate(PROTECT))
                self.at += 2
            elif char in "$`":
                pieces.append(self._dollar(holes, quoted=False))
            elif char in "<>" and source.startswith("(", self.at + 1):
                holes.append(Substitution(self.substitution(), quoted=True, as_file=True))
                pieces.append(HOLE)
            elif pieces and (char == "(" or (char in "<>" and source[start] == "{")):
                raise Unparsed(UNREADABLE)  # an array, a function, an extended glob or {name}>file
            else:
                break
        return Word("".join(pieces), source[start : self.at], holes) if pieces else None

    def _quoted_text(self, holes: list[Hole], end: int | None) -> str:
        """The inside of double quotes, or with `end` the body of a here-document."""
        source = self.source
        text, limit = (_IN_QUOTES, len(source)) if end is None else (_IN_DOCUMENT, end)
        pieces = [QUOTED]
        while self.at < limit:
            if found := text.match(source, self.at, limit):
                pieces.append(found[0].translate(PROTECT))
                self.at = found.end()
            elif source[self.at] == '"':
                self.at += 1
                return "".join(pieces)
            elif source[self.at] != "\\":
                pieces.append(self._dollar(holes, quoted=True))
            elif (escaped := source[self.at + 1 : self.at + 2]) == "\n" and pieces[-1] in (
                HOLE,
                "$".translate(PROTECT),
            ):
                raise Unparsed(UNREADABLE)
            else:
                pieces.append(escaped.strip("\n").translate(PROTECT))
                self.at += 2
        if self.at != end:
            raise Unparsed(UNREADABLE)
        return "".join(pieces)

    def _dollar(self, holes: list[Hole], *, quoted: bool) -> str:
        source, at = self.source, self.at
        if found := re.compile(_VARIABLE).match(source, at):
            name = found["bare"] or found["braced"] or found["altered"]
            holes.append(Variable(name, quoted, bool(found["altered"]), found["text"] if found["adds"] else ""))
        elif found := _ARITHMETIC.match(source, at):
            holes.append(Arithmetic(re.findall(_NAME, found[1])))
        elif (found := _BACKTICKS.match(source, at)) and not re.search(r'\\["\n]', found[1]):
            holes.append(Substitution(re.sub(r"\\([\\`$])", r"\1", found[1]), quoted))
        elif not quoted and (found := _ANSI_C.match(source, at)):
            self.at = found.end()
            text = found[1].encode("latin-1", "backslashreplace").decode("unicode_escape")
            return QUOTED + text.translate(PROTECT)
        elif source.startswith("$(", at) and not source.startswith("$((", at):
            holes.append(Substitution(self.substitution(), quoted))
            return HOLE
        elif source.startswith(("`", "$(", "${", "$["), at) or (not quoted and source.startswith(("$'", '$"'), at)):
            raise Unparsed(UNREADABLE)
        else:
            self.at += 1
            return "$".translate(PROTECT) if quoted else "$"
        self.at = found.end()
        return HOLE
