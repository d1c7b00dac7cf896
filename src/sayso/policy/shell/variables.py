"""Which variables a command may set or read without changing what programs do or giving anything away."""

import os
import re

from sayso.policy.shell.step import is_certain

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\+?=|\[)")
_HARMLESS = re.compile(
    r"""(LANG|LC_[A-Z]+)=(C|POSIX|[\w]+\.(UTF-8|utf8)) | TZ=[\w+-]+(/\w+)* | (GIT_)?PAGER=(cat)?
    | ( CI | TERM | COLUMNS | LINES | NO_COLOR | FORCE_COLOR | CLICOLOR(_FORCE)? | DEBUG | VERBOSE | LOG_LEVEL | NODE_ENV
      | RAILS_ENV | RUST_(BACKTRACE|LOG) | CGO_ENABLED | GO(OS|ARCH) | GIT_(OPTIONAL_LOCKS|TERMINAL_PROMPT)
      | PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8|FAULTHANDLER)
      )=[\w.,:*-]*""",
    re.VERBOSE | re.ASCII,
)
# The shell itself acts on these, whether or not they are exported. Those in lower case are zsh's.
_SHELLS_OWN = re.compile(
    r"""_ | BASH\w* | COMP\w* | HIST\w* | L[CD]_\w* | PS[0-4] | PROMPT\w* | \w*PATH | \w*IGNORE | \w*OPTS | GLOB\w* | OPT(IND|ARG|ERR)
    | IFS | ENV | HOME | (OLD)?PWD | LANG | TMPDIR | TMOUT | TEXTDOMAIN\w* | POSIXLY_CORRECT | S?RANDOM | SECONDS | LINENO | E?UID
    | PPID | GROUPS | FUNC\w* | DIRSTACK | PIPESTATUS | EPOCH\w* | MAIL\w* | SHLVL | (READ)?NULLCMD
    | (cd|f|man|module_)?path | argv | status | options | commands | functions | aliases | histchars | auto_resume""",
    re.VERBOSE,
)
# Their values say nothing of the machine's secrets.
UNREVEALING = frozenset({"?", "$", "#", "!", "-", "PIPESTATUS", "RANDOM", "SECONDS", "LINENO", "BASH_VERSION"})


def is_harmless_setting(setting: str) -> bool:
    """Whether NAME=VALUE in a program's environment leaves it the same program."""
    return is_certain(setting) and bool(_HARMLESS.fullmatch(setting))


def is_private(name: str) -> bool:
    """Whether setting a variable in the shell, without exporting it, touches nothing else."""
    return name.isidentifier() and name.isascii() and name not in os.environ and not _SHELLS_OWN.fullmatch(name)
