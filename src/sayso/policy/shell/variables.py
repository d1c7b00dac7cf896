"""Which variables a command may set or read without changing what programs do or giving anything away."""

import os
import re

from sayso.policy.shell.step import is_certain

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\+?=|\[)")
_HARMLESS = r"""(?ax) (LANG|LC_[A-Z]+)=(C|POSIX|\w+\.(UTF-8|utf8)) | TZ=[\w+-]+(/\w+)* | (GIT_)?PAGER=(cat)?
    | ( CI | TERM | COLUMNS | LINES | NO_COLOR | FORCE_COLOR | CLICOLOR(_FORCE)? | DEBUG | VERBOSE | LOG_LEVEL
      | NODE_ENV | RAILS_ENV | RUST_(BACKTRACE|LOG) | CGO_ENABLED | GO(OS|ARCH) | GIT_(OPTIONAL_LOCKS|TERMINAL_PROMPT)
      | PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8|FAULTHANDLER)
      )=[\w.,:*-]*"""
# The shell itself acts on these, whether or not they are exported. Those in lower case are mostly zsh's.
_SHELLS_OWN = r"""(?x) _ | BASH\w* | COMP\w* | HIST\w* | L[CD]_\w* | PS[0-4] | PROMPT\w* | \w*PATH | \w*IGNORE | \w*OPTS
    | GLOB\w* | OPT(IND|ARG|ERR) | IFS | ENV | HOME | (OLD)?PWD | LANG | TMPDIR | TMOUT | TEXTDOMAIN\w* | S?RANDOM
    | POSIXLY_CORRECT | SECONDS | LINENO | E?UID | PPID | GROUPS | FUNC\w* | DIRSTACK | PIPESTATUS | EPOCH\w* | MAIL\w*
    | SHLVL | (READ)?NULLCMD | (cd|f|man|module_)?path | argv | options | commands | functions | aliases | histchars"""
# Their values say nothing of the machine's secrets.
UNREVEALING = frozenset({"?", "$", "#", "!", "-", "PIPESTATUS", "RANDOM", "SECONDS", "LINENO", "BASH_VERSION"})


def is_harmless_setting(setting: str) -> bool:
    """Whether NAME=VALUE in a program's environment leaves it the same program."""
    return is_certain(setting) and bool(re.fullmatch(_HARMLESS, setting))


def is_private(name: str) -> bool:
    """Whether setting a variable in the shell, without exporting it, touches nothing else."""
    return name.isidentifier() and name.isascii() and name not in os.environ and not re.fullmatch(_SHELLS_OWN, name)
