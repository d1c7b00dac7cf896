"""What differs between the coding agents: their events, their settings and the answers that each obeys."""

import os
from typing import Any

import msgspec

from sayso.records import Record
from sayso.records.errors import InvalidInput


class Payload(Record, frozen=True):
    """What a host sends its hook, before or after a tool call."""

    hook_event_name: str
    session_id: str
    cwd: str  # follows the model's `cd`, so it says nothing about the workspace
    tool_name: str
    tool_input: dict[str, Any]
    tool_use_id: str = ""  # Gemini CLI has none
    tool_response: Any = None
    error: str = ""

    @classmethod
    def parse(cls, raw: bytes) -> "Payload":
        try:
            payload = msgspec.json.decode(raw.decode("utf-8-sig"), type=cls)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"The hook's payload is unreadable: {error}.") from None
        if not os.path.isabs(payload.cwd):
            raise InvalidInput(f"The hook's payload is unreadable: its cwd, {payload.cwd!r}, is not an absolute path.")
        return payload

    @property
    def failure(self) -> str:
        """After a call: the error that the host reports, if any."""
        match self.tool_response:
            case {"error": {"message": str(message)}}:
                return message
            case {"isError": True}:
                return msgspec.json.encode(self.tool_response).decode()
        return self.error


class Host:
    name: str
    title: str
    before = "PreToolUse"
    after: tuple[str, ...] = ("PostToolUse",)
    patience = 600  # seconds after which, unless told otherwise, it gives up on a hook and runs the call
    ticks_per_second = 1  # the unit of a timeout in its settings

    def settings_file(self) -> str:
        raise NotImplementedError

    def project(self, payload: Payload) -> str:
        """The folder in which the person started the host, which the model cannot move."""
        return os.environ.get(f"{self.name.upper()}_PROJECT_DIR") or payload.cwd

    def refusal(self, reason: str) -> dict[str, Any]:
        return self._decision(permissionDecision="deny", permissionDecisionReason=reason)

    def approval(self, reason: str, edited: dict[str, Any] | None) -> dict[str, Any] | None:
        """The answer to a call that a person approved, with the input as they edited it. None prints nothing."""
        if edited is None:
            return None
        return self._decision(permissionDecision="allow", updatedInput=edited, additionalContext=reason)

    def may_miss_an_edit(self) -> bool:
        """A line from the shell's start-up files spoils our JSON, and the host would then run the original call."""
        return False

    def exit_code(self, approval: dict[str, Any] | None) -> int:
        return 0

    def afterword(self, edit: str) -> dict[str, Any] | None:
        """Tell the model of an edit after the call, in a host where `approval` cannot."""
        return None

    def _decision(self, **fields: Any) -> dict[str, Any]:
        return {"hookSpecificOutput": {"hookEventName": self.before, **fields}}


class Claude(Host):
    name, title = "claude", "Claude Code"
    after = ("PostToolUse", "PostToolUseFailure")

    def settings_file(self) -> str:
        return os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"), "settings.json")

    def approval(self, reason: str, edited: dict[str, Any] | None) -> dict[str, Any] | None:
        # The one host in which an allow spares the person a second prompt.
        return super().approval(reason, edited) or self._decision(
            permissionDecision="allow", permissionDecisionReason=reason
        )


class Codex(Host):
    name, title = "codex", "Codex"

    def settings_file(self) -> str:
        return os.path.join(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"), "hooks.json")

    def project(self, payload: Payload) -> str:
        return os.getcwd()

    def may_miss_an_edit(self) -> bool:
        import pwd
        import subprocess

        shells = {os.environ.get("SHELL"), pwd.getpwuid(os.getuid()).pw_shell}  # it starts hooks in the user's own
        return any(
            subprocess.run([shell, "-c", ""], input=b"", capture_output=True).stdout for shell in shells if shell
        )


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    before, after = "BeforeTool", ("AfterTool",)
    patience, ticks_per_second = 60, 1000

    def settings_file(self) -> str:
        return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini", "settings.json")

    def refusal(self, reason: str) -> dict[str, Any]:
        return {"decision": "deny", "reason": reason}

    def approval(self, reason: str, edited: dict[str, Any] | None) -> dict[str, Any] | None:
        return None if edited is None else self._decision(tool_input=edited)

    def exit_code(self, approval: dict[str, Any] | None) -> int:
        # JSON that it can read wins over the code. If ~/.bashrc spoils an edit, the code stops the original.
        return 2 if approval else 0

    def afterword(self, edit: str) -> dict[str, Any] | None:
        return self._decision(hookEventName=self.after[0], additionalContext=edit)


HOSTS: dict[str, Host] = {host.name: host for host in (Claude(), Codex(), Gemini())}
