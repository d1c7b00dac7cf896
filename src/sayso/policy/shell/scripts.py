"""The small languages of sed, awk and jq. Each check notes whatever a script may do besides read its input."""

import re

from sayso.policy.shell.step import Step, shown
from sayso.records import Risk

_BRACKETS = r"\[\^?+\]?+(?:\[:[a-z]+:\]|(?!\[[:.=])[^\]\n])*+\]"
_SED_GAP = re.compile(r"[ \t\n;]*")
_SED_LINE = re.compile(r"[0-9]+(?:~[0-9]+)?|[+~][0-9]+|\$")
# A label ends at a semicolon or a blank in GNU sed, and text at the end of the line in every sed.
_SED_HARMLESS = r"""(?ax) [{}] | [pPdDgGhHnNxzF=](?=[ \t]*(?:[\n;}]|\Z)) | [qQl][ \t]*[0-9]*(?=[ \t]*(?:[\n;}]|\Z))
    | [:btT][ \t]*\w*(?=[ \t]*(?:[\n;}]|\Z)) | \#[^\n]* | [aic](?:\\\n)?[^\n]*(?<!\\)(?=\n|\Z)"""
_SED_FLAGS = re.compile(r"[gpiImM0-9 \t]*")
_SED_FILE = re.compile(r"([rRwW])[ \t]*([^\n]+)")


def sed(script: str, step: Step) -> None:
    at = _skip(_SED_GAP, script, 0)
    while at < len(script):
        at = _sed_addresses(script, at)
        command = script[at : at + 1]
        if command in ("s", "y"):
            delimiter = script[at + 1 : at + 2]
            at = _sed_delimited(script, at + 2, delimiter, regex=command == "s")
            at = _skip(_SED_FLAGS, script, _sed_delimited(script, at, delimiter, regex=False))
            if at <= len(script) and script[at : at + 1] in "\n;}ew":
                at = _skip(_SED_GAP, script, at)
                continue
        elif found := _SED_FILE.match(script, at) or re.compile(_SED_HARMLESS).match(script, at):
            if found.re is _SED_FILE:
                (step.read if command in "rR" else step.overwrite)(found[2])
            at = _skip(_SED_GAP, script, found.end())
            continue
        step.hazard(
            "runs a command from its sed script" if command == "e" else "runs a sed script that is not understood"
        )
        return


def _skip(pattern: re.Pattern[str], script: str, at: int) -> int:
    found = pattern.match(script, at) if at <= len(script) else None
    return found.end() if found else at


def _sed_addresses(script: str, at: int) -> int:
    for separator in (r"[ \t]*(?:,[ \t]*)?", r"[ \t!]*"):
        if script.startswith(("/", "\\"), at):
            at += script[at] == "\\"
            at = _skip(re.compile("[IM]*"), script, _sed_delimited(script, at + 1, script[at : at + 1], regex=True))
        else:
            at = _skip(_SED_LINE, script, at)
        at = _skip(re.compile(separator), script, at)
    return at


def _sed_delimited(script: str, at: int, delimiter: str, *, regex: bool) -> int:
    """Where the text after the closing delimiter starts, or beyond the script's end if there is none."""
    if at <= len(script) and delimiter and delimiter in "/|,:;#@!%_~=+-&":
        piece = rf"{_BRACKETS}|\\.|[^\\\[\n{delimiter}]" if regex else rf"\\.|[^\\\n{delimiter}]"
        if found := re.compile(rf"(?:{piece})*+{re.escape(delimiter)}").match(script, at):
            return found.end()
    return len(script) + 1


# Looked for in strings and patterns too, since telling a pattern from a division takes awk's whole grammar.
_AWK_ESCAPES = r"system\s*\(|ARGV|ARGC|SYMTAB|PROCINFO|extension|@\s*[A-Za-z_]|\\\r?\n"
_AWK_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\|\||>=|(?<=[\w")\]])\n|[^\w\s]')


def awk(script: str, step: Step) -> None:
    if "ENVIRON" in script:
        step.exposes("reads the environment", Risk.HIGH)
    # getline reads the next line of input, unless a < or a | gives it another source.
    if found := re.search(_AWK_ESCAPES, script) or (re.search("[<|]", script) and re.search("getline", script)):
        step.hazard(
            f"runs an awk script that uses {shown(found[0].rstrip('( '))}, and so can open files or run commands"
        )
    elif ">" in script or "|" in script:
        prints = [found.end() for found in re.finditer("print", script)]
        if len(prints) > 100 or any(_redirects(script, start) for start in prints):
            step.hazard("runs an awk script that may send its output to a file or a command")


def _redirects(script: str, start: int) -> bool:
    """Whether the print statement that may start here holds a `>` or a `|` outside brackets."""
    depth = 0
    for found in _AWK_TOKEN.finditer(script, start):
        token = found[0]
        if token in ("/", "#", '"', "\\"):  # from here on, quotes cannot be trusted to pair up
            return bool(re.search(r">|(?<!\|)\|(?!\|)", script[found.end() :]))
        if token == "|" or (token in (">", ">=") and depth <= 0):
            return True
        if token in (";", "}", "\n") and depth <= 0:
            return False
        depth += (token == "(") - (token == ")")
    return False


def jq(script: str, step: Step) -> None:
    if re.search(r"(?<![.\w])(env|ENV)\b", script):
        step.exposes("reads the environment", Risk.HIGH)
    if re.search(r"(?<![.\w])(import|include|modulemeta|get_\w+)\b", script):
        step.hazard("runs a jq script that loads other files")
