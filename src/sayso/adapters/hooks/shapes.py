"""Which of sayso's tools each tool of a host is, so that one rule covers them all."""

from typing import Any

from sayso.records import Effect, Record


class Shape(Record, frozen=True):
    tool: str
    effect: Effect
    names: dict[str, str] = {}  # our name for a field, and the host's
    needs: tuple[str, ...] = ()  # fields of ours that must be given
    reworded: tuple[str, ...] = ()  # fields that say nothing about what runs, and that a retry may change

    def ours(self, given: dict[str, Any]) -> dict[str, Any]:
        """A field that merely bears one of our names is dropped: the host would ignore it, so it must not be judged."""
        left_out = {*_OUR_NAMES, *self.names.values(), *self.reworded} if self.names else self.reworded
        mapped = {ours: given[theirs] for ours, theirs in self.names.items() if given.get(theirs) is not None}
        return mapped | {field: value for field, value in given.items() if field not in left_out}

    def theirs(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {self.names.get(field, field): value for field, value in arguments.items()}


_OUR_NAMES = ("command", "cwd", "path", "content", "old", "new", "replace_all", "query", "glob", "patch")


def _shell(**more: str) -> Shape:
    names = {"command": "command", **more}
    return Shape("execute_command", Effect.EXECUTE, names, ("command",), ("description", "timeout"))


def _read(path: str) -> Shape:
    return Shape("read_file", Effect.READ, {"path": path}, ("path",))


def _list(path: str) -> Shape:
    return Shape("list_dir", Effect.READ, {"path": path, "glob": "pattern"})


def _search(path: str, glob: str) -> Shape:
    return Shape("search_code", Effect.READ, {"query": "pattern", "path": path, "glob": glob}, ("query",))


def _edit(everywhere: str) -> Shape:
    names = {"path": "file_path", "old": "old_string", "new": "new_string", "replace_all": everywhere}
    return Shape("edit_file", Effect.WRITE, names, ("path", "old", "new"), ("instruction",))


_WRITE = Shape("write_file", Effect.WRITE, {"path": "file_path", "content": "content"}, ("path", "content"))

SHAPES = {
    "claude": {
        "Bash": _shell(),
        "Read": _read("file_path"),
        "Glob": _list("path"),
        "Grep": _search("path", "glob"),
        "Write": _WRITE,
        "Edit": _edit("replace_all"),
        "MultiEdit": Shape("edit_file", Effect.WRITE, {"path": "file_path"}, ("path",)),
        "NotebookEdit": Shape("edit_file", Effect.WRITE, {"path": "notebook_path"}, ("path",)),
    },
    "codex": {
        "Bash": _shell(),
        "view_image": _read("path"),
        "apply_patch": Shape("edit_file", Effect.WRITE, {"patch": "command"}, ("patch",)),
    },
    "gemini": {
        "run_shell_command": _shell(cwd="dir_path"),
        "read_file": _read("file_path"),
        "list_directory": _list("dir_path"),
        "glob": _list("dir_path"),
        "grep_search": _search("dir_path", "include_pattern"),
        "write_file": _WRITE,
        "replace": _edit("allow_multiple"),
    },
}

# Tools that touch only the conversation. The calls of a sub-agent come to the hook one by one.
BOOKKEEPING = {
    "claude": (
        *("Agent", "Task", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite"),
        *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ListAgents", "Skill", "StructuredOutput", "ToolSearch"),
    ),
    "codex": ("update_plan", "request_user_input", "tool_search", "spawn_agent", "wait_agent", "close_agent"),
    "gemini": (
        *("write_todos", "update_topic", "ask_user", "enter_plan_mode", "exit_plan_mode", "activate_skill"),
        *("invoke_agent", "complete_task", "get_internal_docs", "list_background_processes", "read_background_output"),
    ),
}
