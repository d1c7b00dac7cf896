"""What programs do that is more than reading.

A row's patterns match as `deny` rules do: options count in any place, bundled or abbreviated. The gravest row that
matches decides, and of equally grave ones the later. `{}` in a sentence stands for the operands.
"""

import itertools
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from sayso.records import Effect

Paths = Literal["named", "ignored", "written", "removed", "copied", "moved"]


class Action(Struct, frozen=True):
    patterns: str  # separated by commas; a|b stands for either word
    effect: Effect
    does: str
    paths: Paths = "named"  # what becomes of the files that its operands name
    having: str | None = None  # a regular expression that some argument must also match
    uncontainable: bool = False


def _write(patterns: str, does: str, paths: Paths = "named") -> Action:
    return Action(patterns, Effect.WRITE, does, paths)


def _lose(patterns: str, does: str, paths: Paths = "named", having: str | None = None) -> Action:
    return Action(patterns, Effect.IRREVERSIBLE, does, paths, having)


def _beyond(effect: Effect, patterns: str, does: str, having: str | None = None) -> Action:
    return Action(patterns, effect, does, having=having, uncontainable=True)


_RUN, _SEND, _FINAL = Effect.EXECUTE, Effect.SEND, Effect.IRREVERSIBLE
_NODE = "npm|pnpm|yarn|bun"
_SYSTEM_PACKAGES = "apt|apt-get|aptitude|dnf|yum|apk|zypper|brew|snap|conda|mamba|micromamba"

_ACTIONS = (
    _write("mkdir", "creates the folder {}", "written"),
    _write("touch", "creates or touches {}", "written"),
    _write("tee", "writes {}", "written"),
    _write("mktemp", "creates a temporary file"),
    _write("cp|install", "copies {}", "copied"),
    _write("mv", "moves {}", "moved"),
    _write("ln", "links {}", "moved"),
    _write("gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd", "compresses or unpacks {}", "written"),
    Action("tar|unzip|zip|cpio|patch|rsync", _RUN, "writes files that it does not name"),
    Action("vi|vim|nvim|nano|emacs|ed|ex|code|sponge|rename|sqlite3", _RUN, "can change {}", "written"),
    _lose("rm|unlink|rmdir|shred|trash|rimraf", "deletes {}", "removed"),
    _lose("rm -r|-R|--recursive", "deletes {} recursively", "removed"),
    _lose("truncate", "cuts {} short", "written"),
    _lose("dd", "overwrites raw data", "written"),
    _lose("cp --remove-destination", "deletes and replaces {}", "copied"),
    _lose("rsync", "deletes files while it copies", having=r"--del.*|--remove-s.*"),
    _lose("chmod|chown|chgrp|chattr|setfacl", "changes who may use {}", "written"),
    # git
    _write("git add", "stages changes", "ignored"),
    _write("git commit", "makes a commit"),
    _write("git stash", "puts changes aside, or brings them back"),
    _write("git checkout|switch", "switches branches"),
    _write("git branch|tag|notes", "changes a branch or a tag"),
    _write("git merge|cherry-pick|revert|am|apply", "applies changes to the repository"),
    _write("git init|reset|worktree|remote", "changes the repository"),
    _write("git mv", "moves {}", "moved"),
    _write("git restore", "unstages changes", "written"),
    _beyond(Effect.WRITE, "git commit -S|--gpg-sign, git tag -s|-u|--sign", "signs with your key"),
    _lose("git rm", "deletes {}", "removed"),
    _lose("git clean", "deletes files that git does not track"),
    _lose("git reset --hard|--merge|--keep, git switch -f|--force|--discard-changes", "discards uncommitted changes"),
    _lose("git checkout -f|-p|--force|--patch|--ours|--theirs|--pathspec-from-file", "discards uncommitted changes"),
    _lose("git checkout", "discards uncommitted changes", "written", having=r"--|\.|.*[*?:].*"),
    _lose("git restore -W|--worktree", "discards uncommitted changes", "written"),
    _lose("git merge|cherry-pick|revert|am --abort", "discards uncommitted changes"),
    _lose("git stash drop|clear", "deletes stashed changes"),
    _lose("git branch -d|-D|--delete, git tag -d|--delete", "deletes a branch or a tag"),
    _lose(
        "git branch -f|-M|-C|--force, git tag -f|--force, git checkout -B, git switch -C", "overwrites a branch or tag"
    ),
    _lose("git worktree remove|prune, git submodule deinit", "deletes a working folder"),
    _lose(
        "git commit --amend, git rebase|filter-branch|filter-repo|update-ref|replace, git reset --soft",
        "rewrites history",
    ),
    _lose("git reset", "rewrites history", having=r".*[~^@].*|[0-9a-f]{7,}|(origin|upstream)/.*"),
    _lose("git gc|prune, git reflog expire|delete", "deletes history that nothing refers to"),
    _beyond(_SEND, "git fetch|pull|clone|ls-remote|send-email|svn", "contacts the network"),
    _beyond(
        _SEND, "git remote update|show|prune, git submodule update|add, git lfs pull|push|fetch", "contacts the network"
    ),
    _beyond(_SEND, "git push", "pushes to another repository"),
    _beyond(_FINAL, "git push -f|--force|--force-with-lease|--mirror", "pushes with force"),
    _beyond(_FINAL, "git push", "pushes with force", having=r"\+.+"),
    _beyond(_FINAL, "git push -d|--delete|--prune", "deletes a branch in another repository"),
    _beyond(_FINAL, "git push", "deletes a branch in another repository", having=":.+"),
    # packages
    _beyond(
        _RUN,
        f"""{_NODE} install|i|add|ci|update|upgrade|create|dlx|audit, npx -y|--yes, uvx|pipx, uv add|sync|lock,
        pip|pip3 install|download, uv pip|tool|python install, poetry|pdm|pipenv install|add|update|lock|sync,
        cargo install|add|fetch|update, go get|install, go mod download|tidy, gem|bundle|composer install|update,
        {_SYSTEM_PACKAGES} install|add|update|upgrade|create, pacman|rustup, dotnet restore|add, playwright install""",
        "installs packages from the network",
    ),
    _beyond(_RUN, "npx", "installs packages from the network", having=r".+@(latest|next|[0-9].*)|create-.*"),
    _beyond(_RUN, "pip|pip3 uninstall, make install", "changes what is installed"),
    _beyond(_FINAL, f"{_SYSTEM_PACKAGES} remove|purge|uninstall|autoremove|del", "removes packages from this machine"),
    _beyond(_FINAL, f"{_NODE}|cargo|uv|poetry publish|unpublish, twine upload, gem push", "publishes a package"),
    # the network
    _beyond(
        _SEND,
        """curl|wget|http|https|ssh|scp|sftp|ftp|telnet|nc|ncat|netcat|socat, ping|traceroute|dig|nslookup|host|whois,
        gh|glab|aws|gcloud|gsutil|az|kubectl|helm|terraform|tofu|pulumi|heroku|vercel|netlify|fly|flyctl|wrangler,
        rclone|nmap|mail|sendmail|mutt, docker|podman push|pull|login""",
        "contacts the network",
    ),
    _beyond(_SEND, "rsync", "contacts the network", having=r"[^/-][^/]*:.*"),
    _beyond(
        _FINAL,
        "kubectl delete, helm uninstall|delete, terraform|tofu|pulumi destroy|apply|up",
        "changes or deletes servers",
    ),
    _beyond(
        _FINAL,
        "gh|aws|gcloud|gsutil|az|rclone",
        "deletes something on another host",
        having=r"rm|rb|purge|(delete|terminate).*",
    ),
    # the rest of the machine
    _beyond(
        _RUN,
        "ps|top|htop|pgrep|pstree|lsof|ss|netstat|ifconfig|ip|df|free|uptime|who|dmesg|journalctl",
        "looks at this machine",
    ),
    _beyond(
        _RUN,
        "docker|podman|docker-compose|systemctl|service|launchctl|screen|tmux|open|xdg-open",
        "reaches other programs on this machine",
    ),
    _beyond(_RUN, "psql|mysql|mongosh|redis-cli|pg_dump|pg_restore|createdb", "reaches a database"),
    _beyond(
        _FINAL,
        "psql|mysql|mongosh|redis-cli",
        "deletes data in a database",
        having=r"(?i).*\b(drop|truncate|delete|flush)\w*\b.*",
    ),
    _beyond(_FINAL, "dropdb", "deletes a database"),
    _beyond(
        _FINAL,
        "docker|podman|docker-compose",
        "removes or stops containers or their data",
        having="rm|rmi|prune|kill|stop|down",
    ),
    _beyond(_FINAL, "kill|pkill|killall, fuser -k, tmux kill-server|kill-session, screen -X", "stops other processes"),
    _beyond(
        _FINAL,
        "systemctl|service|launchctl",
        "starts or stops a service",
        having="start|stop|restart|enable|disable|(un)?load",
    ),
    _beyond(_FINAL, "shutdown|reboot|halt|poweroff", "shuts this machine down"),
    _beyond(
        _FINAL, "mkfs|mkfs.ext4|mkfs.vfat|mkfs.xfs|mkswap|fdisk|parted|wipefs|diskutil|mount|umount", "changes disks"
    ),
    _beyond(
        _FINAL,
        "useradd|userdel|usermod|groupadd|groupdel|passwd|visudo|iptables|nft|ufw",
        "changes who may use this machine",
    ),
    _beyond(_FINAL, "crontab|at", "changes the commands that run later by themselves"),
    _beyond(_FINAL, "sudo|doas|su|pkexec|runuser|chroot|nsenter", "runs a command with another user's rights"),
)


@lru_cache(1024)
def actions_of(program: str) -> list[tuple[tuple[str, ...], Action]]:
    """Each pattern that starts with this program, spelled out as words, with its row."""
    found = []
    for action in _ACTIONS:
        for pattern in action.patterns.split(",") if program in action.patterns else ():
            first, *rest = (word.split("|") for word in pattern.split())
            if program in first:
                found += [((program, *words), action) for words in itertools.product(*rest)]
    return found
