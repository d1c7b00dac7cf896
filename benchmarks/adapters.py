"""What a hook adds to a bare Python start, the MCP proxy to an allowed read, and `wrap` to an approval."""

import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.measure import duration, interleaved, scratch
from sayso import settings
from tests.adapters.frameworks.apps import ALONE, WITH_SAYSO, LangChainAlone
from tests.adapters.frameworks.scripts import Script, call

SAYSO = [sys.executable, "-P", "-m", "sayso"]
SHOP = Path(__file__).parent.parent / "tests/adapters/mcp/shop.py"


def hooks(folder: Path) -> None:
    """The line that `sayso hook install` writes, for a user with the default folders."""
    subprocess.run([*SAYSO, "hook", "install", "claude"], stdout=subprocess.DEVNULL, check=True)
    installed = json.loads((Path.home() / ".claude/settings.json").read_text())["hooks"]

    def hook(command: str, event: str = "PreToolUse"):
        sent = {"hook_event_name": event, "session_id": "s", "cwd": str(folder), "tool_name": "Bash"}
        payload = json.dumps(sent | {"tool_input": {"command": command}}).encode()
        line = shlex.split(installed[event][0]["hooks"][0]["command"])
        return partial(subprocess.run, line, input=payload, cwd=folder, check=True)

    medians = interleaved(
        {
            "bare": partial(subprocess.run, [sys.executable, "-c", ""], check=True),
            "before a read-only command": hook("git status && ls -la | head"),
            "after it": hook("git status && ls -la | head", "PostToolUse"),
            "before a command that a rule allows": hook("npm test"),
        },
        rounds=25,
    )
    bare = medians.pop("bare")
    for name, median in medians.items():
        print(f"hook, {name}: {duration(median - bare)} more than a bare Python start of {duration(bare)}")


async def proxy(folder: Path) -> None:
    server = [sys.executable, str(SHOP), str(folder / "effects")]
    async with AsyncExitStack() as stack:
        clients = []
        for program, *words in (server, [*SAYSO, "mcp", "--", *server]):
            process = StdioServerParameters(command=program, args=words, env=dict(os.environ), cwd=folder)
            clients.append(await stack.enter_async_context(Client(process)))
        for label, size, rounds in (("100 B", 100, 500), ("1 MB", 1_000_000, 20)):
            times: tuple[list[float], ...] = ([], [])
            for _ in range(rounds):
                for client, taken in zip(clients, times, strict=True):
                    start = time.perf_counter()
                    result = await client.call_tool("stock", {"size": size})
                    taken.append(time.perf_counter() - start)
                    assert not result.is_error
            direct, gated = map(statistics.median, times)
            print(f"MCP proxy, an allowed read of {label}: {duration(gated - direct)} more than {duration(direct)}")


async def framework(name: str, folder: Path, rounds: int = 30) -> None:
    """The application of the comparison in docs/frameworks.md. Alone, a pause in a file is not synced to the disk."""
    paid = []

    async def pay(to: str, cents: int) -> str:
        """Pay an invoice."""
        paid.append(cents)
        return "paid"

    async def cycle(app) -> float:
        if isinstance(app, LangChainAlone):
            app.agent = app.agent.with_config(configurable={"thread_id": str(len(paid))})
        start = time.perf_counter()
        await app.start()
        pausing = time.perf_counter() - start
        shown, start = await app.shown(), time.perf_counter()
        await app.click(shown)
        return pausing + time.perf_counter() - start

    async with AsyncExitStack() as stack:
        apps = []
        for kind in (ALONE[name], WITH_SAYSO[name]):
            (home := folder / kind.__name__).mkdir()
            apps.append(kind(home, Script(call("pay", to="ACME", cents=5000)), [pay], stack))
            await apps[-1].open()
        times = [[await cycle(app) for app in apps] for _ in range(rounds)]
    assert len(paid) == 2 * rounds
    alone, gated = map(statistics.median, zip(*times, strict=True))
    print(f"{name}, start, pause, approve, resume and answer: {duration(gated)} with sayso, {duration(alone)} alone")


if __name__ == "__main__":
    with scratch() as folder:
        for name in [name for name in os.environ if name.startswith(("SAYSO_", "XDG_", "CLAUDE_"))]:
            del os.environ[name]
        os.environ["HOME"] = str(folder / "home")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        subprocess.run(["git", "init", "-q", folder / "work"], check=True)
        settings.private_dir(settings.config_dir())
        settings.user_policy().write_text(
            'trusted_servers = ["shop"]\n[[rule]]\ncommand = "npm test"\nverdict = "allow"'
        )
        hooks(folder / "work")
        asyncio.run(proxy(folder / "work"))
        for name in ALONE:
            asyncio.run(framework(name, folder))
