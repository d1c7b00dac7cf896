"""`sayso hook install` and `sayso hook remove`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from sayso.adapters.hooks.hosts import HOSTS
from sayso.adapters.hooks.install import SettingsFile
from sayso.cli import usage
from sayso.cli.common import Db, PolicyFile, say
from sayso.ledger import locate
from sayso.policy import Policy
from sayso.workspace import diffs


class HostName(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    GEMINI = "gemini"


Settings = Annotated[Path | None, usage.Option(metavar="FILE", help="The host's settings file. Default: the user's.")]
DryRun = Annotated[bool, usage.Option("--dry-run", help="Show the change and leave the file alone.")]

app = usage.Group(
    help="Gate the tool calls of Claude Code, Codex or Gemini CLI.\n\n"
    "Once installed, the host itself runs `sayso hook claude|codex|gemini [--wait SECONDS]` for each call."
)


@app.command()
def install(
    host: HostName,
    wait: Annotated[
        int, usage.Option(metavar="SECONDS", min=0, max=86400, help="Hold a call this long before answering `pending`.")
    ] = 300,
    settings: Settings = None,
    dry_run: DryRun = False,
    db: Db = None,
    policy: PolicyFile = None,
) -> None:
    """Add sayso's hooks to a host's settings, and show the change."""
    if policy:
        Policy.from_file(policy)  # raises now, rather than at each of the host's calls
    options = [*(["--db", str(locate(db))] if db else []), *(["--policy", str(policy.absolute())] if policy else [])]
    file = SettingsFile(HOSTS[host], settings)
    file.install(wait, options)
    if _apply(file, dry_run):
        trust = " It skips them until you trust them in `/hooks`." if host is HostName.CODEX else ""
        say(f"Installed. Restart {file.host.title}.{trust}")
        say("Check with `sayso doctor`, and keep `sayso watch` open to decide.")


@app.command()
def remove(host: HostName, settings: Settings = None, dry_run: DryRun = False) -> None:
    """Take sayso's hooks out of a host's settings, and show the change."""
    file = SettingsFile(HOSTS[host], settings)
    file.remove()
    if _apply(file, dry_run):
        say(f"Removed. sayso no longer gates {file.host.title}.")


def _apply(file: SettingsFile, dry_run: bool) -> bool:
    if file.after == file.before:
        say(f"{file.path} needs no change.")
        return False
    say(diffs.change(str(file.path), file.before.encode() or None, file.after.encode()).diff)
    if not dry_run:
        file.save()
    return not dry_run
