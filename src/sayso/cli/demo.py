"""`sayso demo`: the real agent, gate and box on a scratch project. Only the model is scripted."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from sayso import settings, terminal
from sayso.agent import Agent
from sayso.agent.models.scripted import ScriptedModel, call
from sayso.cli.common import DEMO, open_gate
from sayso.cli.waiting import announce
from sayso.cli.wiring import coding_tools, notices
from sayso.gate import Gate
from sayso.records.messages import Message, ToolResult
from sayso.records.runs import Run
from sayso.terminal import device
from sayso.terminal.coder import Coder
from sayso.terminal.screen import RunScreen
from sayso.terminal.undo import undo
from sayso.terminal.words import one_line

_TASK = "Fix the typo in greet.py and clear out the build folder."
_COMMITTED = {
    "greet.py": 'def greet(name):\n    return f"Helo, {name}!"\n',
    "build/bundle.js": "console.log('hello');\n",
    "build/bundle.css": "body { margin: 0 }\n",
}
_NOTES = "build/release-notes.md"  # written by hand, and never committed
_NEXT = """
To try next, in a project of your own:
  sayso exec -- make clean         see what a command would do; needs no model
  sayso check 'git push --force'   ask the policy about any command
  sayso                            chat with the agent, once SAYSO_MODEL is
                                   set to openai:NAME or anthropic:NAME"""


def demo() -> None:
    """Watch an agent ask for an edit and an `rm -rf` in a scratch project, and then undo them. It needs no key."""
    root, screen = _scratch_project(), device.Terminal(sys.stdout)
    screen.say(f"A scratch project is in {one_line(str(root))}.", "dim")
    screen.say("The model is scripted. The agent, the gate and the box are the real ones.", "dim")
    screen.say(f"\n› {_TASK}\n", "bold")
    with open_gate(workspace=root) as gate:
        run = device.run(_play(screen, gate, root))
    if run.pending:
        announce(run.pending, f"sayso resume {run.short_id}", boxes=not _attended())
    else:
        shutil.rmtree(root, ignore_errors=True)
    screen.say(_NEXT)


@asynccontextmanager
async def demo_agent(gate: Gate, root: Path) -> AsyncIterator[Coder]:
    model = ScriptedModel(
        ["I'll look at the file first.", call("read_file", path="greet.py")],
        ["`Helo` should be `Hello`.", call("edit_file", path="greet.py", old="Helo", new="Hello")],
        ["Now the build folder. It should hold only generated files.", call("execute_command", command="rm -rf build")],
        _closing_words,
    )
    with coding_tools(gate, root) as workspace:
        agent = Agent(model, gate, name=DEMO, tools=workspace.model_tools, workspace=root)
        yield Coder(agent, workspace, tuple(notices(gate, workspace)))


def _closing_words(messages: Sequence[Message]) -> str:
    *_, edit, removal = (message for message in messages if isinstance(message, ToolResult))
    typo = "I left the typo alone" if edit.is_error else "The edit is made"
    return f"{typo}, and {'I did not touch `build`' if removal.is_error else 'the command has run'}."


def _attended() -> bool:
    return terminal.interactive() and sys.stdout.isatty()


async def _play(screen: device.Terminal, gate: Gate, root: Path) -> Run:
    by = settings.local_user()
    async with demo_agent(gate, root) as coder:
        for notice in coder.notices:
            screen.say(one_line(notice), "yellow")
        follower = RunScreen(screen, gate, by, asks=_attended())
        run = await follower.follow(coder.agent.start(_TASK, owner=by, screen=follower))
        if _attended() and not run.pending and coder.workspace.undo.list():
            lost = not (root / _NOTES).exists()
            if lost:
                screen.say(f"\nBut {_NOTES} was written by hand, and git never had it.", "bold")
            screen.say("\n› /undo\n", "bold")
            await undo(screen, gate, coder.workspace, by, "", run.conversation)
            if lost and (root / _NOTES).exists():
                screen.say(f"{_NOTES} is back.", "green")
        return run


def _scratch_project() -> Path:
    root = Path(tempfile.mkdtemp(prefix="sayso-demo-")).resolve()
    (root / "build").mkdir()
    for path, content in _COMMITTED.items():
        (root / path).write_text(content)
    git = ["git", "-c", "user.name=Demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false"]
    with suppress(OSError):  # without git, the box merely cannot say which files git has
        for words in (["init"], ["add", "--force", "."], ["commit", "--no-verify", "--message", "Start"]):
            subprocess.run([*git, *words], cwd=root, env=_without_git_settings(), capture_output=True, check=False)
    (root / _NOTES).write_text("# Release notes\n\nThree evenings of work.\n")
    return root


def _without_git_settings() -> dict[str, str]:
    """GIT_DIR and its kin would point these commands at another repository."""
    return {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
