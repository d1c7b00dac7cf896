"""A host's call as a tool of the gate: one with no body, which declares what it touches."""

import os
import re
import shlex
from typing import Any

from sayso.adapters.hooks import patches
from sayso.adapters.hooks.shapes import BOOKKEEPING, SHAPES, Shape
from sayso.adapters.paths import SensitivePaths
from sayso.gate import Gate, Tool
from sayso.records import Access, Effect, Preview, Record, Request
from sayso.records.errors import InvalidInput

_TEXTS = ("command", "cwd", "path", "content", "old", "new", "query", "glob", "patch")
# Gemini CLI rewrites such a path before it opens it, so the file that we judged would not be the one it uses.
_REWRITTEN_BY_GEMINI = re.compile(r"^@|^file:|%[0-9a-fA-F]{2}|\x00")


class HostCall(Record, frozen=True):
    host: str
    host_tool: str
    session: str
    cwd: str
    workspace: str
    fields: frozenset[str]  # of the arguments, which an edit must keep

    @classmethod
    def of(cls, request: Request) -> "HostCall | None":
        match request.context:
            case {"host": str(host), "host_tool": str(tool), "session": str(session), "cwd": str(cwd)}:
                if host in SHAPES and request.workspace:
                    return cls(host, tool, session, cwd, request.workspace, frozenset(request.arguments))
        return None

    @property
    def context(self) -> dict[str, str]:
        """With the arguments, all that a retry must share to use an approval."""
        return {"host": self.host, "host_tool": self.host_tool, "session": self.session, "cwd": self.cwd}

    def tool(self, gate: Gate) -> Tool:
        shape = shape_of(self.host, self.host_tool)
        mapped = bool(shape.names)
        effect = shape.effect if mapped else gate.policy.effect_of(shape.tool) or shape.effect

        def access(**arguments: Any) -> Access:
            if mapped:
                return self._access(shape, arguments)
            sensitive = SensitivePaths(gate, effect, self.workspace, self.cwd).access(**arguments)
            return sensitive or Access(self.workspace, self.cwd)

        return Tool.from_schema(
            shape.tool,
            {"type": "object", "title": self.host_tool},
            validate=lambda arguments: self._validate(shape, arguments),
            effect=effect,
            access=access,
            preview=self._preview if mapped and shape.effect is Effect.WRITE else None,
        )

    def _validate(self, shape: Shape, arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.keys() != self.fields:  # one host merges an edit over the original, another ignores new fields
            raise InvalidInput(f"An edit can change values, but must keep the fields {', '.join(sorted(self.fields))}.")
        for field in shape.names.keys() & _TEXTS:
            value = arguments.get(field, None if field in shape.needs else "")
            if not isinstance(value, str):
                raise InvalidInput(f"{self.host_tool} needs text for {shape.names[field]}. Nothing ran.")
            if self.host == "gemini" and field in ("path", "cwd") and self._is_ambiguous(value, arguments):
                raise InvalidInput(f"The path {value!r} is ambiguous: give a plain, absolute one. Nothing ran.")
        return arguments

    def _is_ambiguous(self, path: str, arguments: dict[str, Any]) -> bool:
        """To edit a file that is not there, Gemini CLI searches the project for one of that name."""
        searched_for = (
            "old" in arguments and not os.path.isabs(path) and not os.path.exists(os.path.join(self.cwd, path))
        )
        return searched_for or bool(_REWRITTEN_BY_GEMINI.search(path))

    def _access(self, shape: Shape, arguments: dict[str, Any]) -> Access:
        path, glob = arguments.get("path") or ".", arguments.get("glob", "")
        match shape.tool:
            case "execute_command":
                cwd = os.path.join(self.cwd, arguments["cwd"]) if arguments.get("cwd") else self.cwd
                return Access(self.workspace, cwd, command=arguments["command"])
            case "search_code":  # the hosts search with ripgrep, and the shell policy knows which secrets that reaches
                globs = [f"--glob={part}" for part in dict.fromkeys((glob, *glob.replace(",", " ").split())) if part]
                flags = ["--hidden", *globs, *(["--no-ignore"] if arguments.get("no_ignore") else [])]
                command = shlex.join(["rg", *flags, f"--regexp={arguments['query']}", "--", path])
                return Access(self.workspace, self.cwd, command=command)
            case "read_file" | "list_dir":
                leaves = os.path.isabs(glob) or ".." in glob
                return Access(self.workspace, self.cwd, reads=(os.path.join(path, glob) if leaves else path,))
        paths = [section.path for section in patches.sections(arguments["patch"])] if "patch" in arguments else [path]
        return Access(self.workspace, self.cwd, writes=tuple(paths))

    def _preview(self, **arguments: Any) -> Preview:
        from sayso.adapters.hooks.previews import preview

        return preview(arguments, self.cwd, self.workspace)


def shape_of(host: str, tool: str) -> Shape:
    """A tool that is none of ours keeps its name, and asks unless the policy says otherwise."""
    return SHAPES[host].get(tool) or Shape(tool, Effect.READ if tool in BOOKKEEPING[host] else Effect.UNCLASSIFIED)
