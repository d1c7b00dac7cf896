"""Find the command that was asked for, and import nothing else."""

import io
import os
import sys
from importlib import import_module

# Section, then name: where it lives under sayso.cli, and its line in the help.
COMMANDS = {
    "Work": {
        "chat": ("chat:chat", "Chat with the coding agent in this folder (the default)"),
        "run": ("runs:run", "Give the agent one task"),
        "exec": ("execute:execute", "Gate one shell command, with no model"),
        "resume": ("runs:resume", "Carry on a paused run"),
        "undo": ("undo:undo", "Take back the last change to the workspace"),
        "demo": ("demo:demo", "See it work on a scratch project, with no key"),
    },
    "Decide": {
        "pending": ("look:pending", "List what waits for you"),
        "show": ("look:show", "Show one request in full"),
        "approve": ("decide:approve", "Let a request run"),
        "reject": ("decide:reject", "Refuse a request, with a reason"),
        "skip": ("decide:skip", "Drop a request and let the task go on"),
        "edit": ("decide:edit", "Change a request's arguments"),
        "cancel": ("decide:cancel", "Withdraw a request or a whole run"),
        "reconcile": ("decide:reconcile", "Settle an unknown outcome"),
        "watch": ("watch:watch", "Show each new request as it arrives"),
    },
    "Govern": {
        "check": ("check:check", "Ask what the policy would say; runs nothing"),
        "trust": ("govern:trust", "Let this workspace's sayso.toml loosen the policy"),
        "audit": ("look:audit", "Look back at who did what"),
        "halt": ("govern:halt", "Stop every new execution, or lift the stop"),
        "prune": ("govern:prune", "Remove old runs and payloads"),
    },
    "Connect": {
        "serve": ("serve:serve", "Serve the web inbox and the HTTP API"),
        "worker": ("serve:worker", "Resume an application's runs as they are decided"),
        "user": ("people:user_app", "Manage the server's people"),
        "token": ("people:token_app", "Manage the server's tokens"),
        "mcp": ("mcp:mcp", "Put the gate in front of an MCP server"),
        "hook": ("hook:main", "Gate Claude Code, Codex or Gemini CLI"),
        "doctor": ("doctor:doctor", "Check that the installed hooks hold a call"),
    },
}
_TARGETS = {name: target for section in COMMANDS.values() for name, (target, _) in section.items()}


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(sys.argv[1:] if argv is None else argv)
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader left, as `head` does; Python would complain again while exiting
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:  # such as a full disk under the output
        print(f"sayso: {error if _is_somewhere() else 'The current folder no longer exists.'}", file=sys.stderr)
        return 1
    return code


def _is_somewhere() -> bool:
    try:
        return bool(os.getcwd())  # noqa: PTH109, since `--help` does without pathlib
    except FileNotFoundError:
        return False


def _dispatch(words: list[str]) -> int:
    match words:
        case ["--help" | "-h" | "help"]:
            print(_help())
            return 0
        case ["--version"]:
            from importlib.metadata import version

            print(f"sayso {version('sayso')}")
            return 0
        case ["help", name]:
            rest = ["--help"]
        case [name, *rest] if not name.startswith("-"):
            pass
        case _:
            name, rest = "chat", words
    if name not in _TARGETS:
        print(_unknown(name), file=sys.stderr)
        return 2
    module, _, attribute = _TARGETS[name].partition(":")
    command = getattr(import_module(f"sayso.cli.{module}"), attribute)
    if name == "hook":  # it reads its own words, since even a mistake in them must end in a refusal
        return command(rest) or 0

    from sayso.cli.common import invoke

    return invoke(name, command, rest)


def _help() -> str:
    lines = ["Usage: sayso [COMMAND] [OPTIONS]", "", "Keep a person in charge of an AI agent's risky actions."]
    for title, section in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:<11}{summary}" for name, (_, summary) in section.items())]
    lines += [
        "",
        "`sayso COMMAND --help` lists a command's options.",
        "Exit codes: 0 done, 1 error, 2 usage, 3 waiting for a person, 4 refused.",
    ]
    return "\n".join(lines)


def _unknown(name: str) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(name, _TARGETS, n=1):
        return f"sayso: There is no command {name!r}. Did you mean `sayso {close[0]}`?"
    return f"sayso: There is no command {name!r}. `sayso run TASK` starts a task, and `sayso --help` lists the rest."
