"""How often the policy asks about real commands, and what a verdict costs. No command is ever run."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import duration, scratch, timed
from sayso.policy import Policy
from sayso.records import Access, Call, Effect, Principal, Risk, Ruling, Verdict

COMMANDS = Path(__file__).parents[2] / "shared" / "shell-commands" / "commands.jsonl"
ANA = Principal("ana")
SHAPES = {
    "a chain of &&": "ls -l src && ",
    "a pipeline": "sort -u | ",
    "lines": "grep -n 'a b' src/x.py\n",
    "one command's files": "cat src/x.py ",
    "substitutions": 'echo "$(pwd)"; ',
    "text that does not parse": "rm ) x ( ",
}


def judging(policy: Policy, workspace: Path, **access: bool) -> Callable[[str], Verdict]:
    def judge(command: str) -> Verdict:
        reach = Access(str(workspace), command=command, **access)
        return policy.judge(Call("execute_command", Effect.EXECUTE, {"command": command}, ANA, access=reach))

    return judge


def median(work: Callable[[], object], times: int) -> float:
    return statistics.median(timed(work) for _ in range(times))


def real_commands(judge: Callable[[str], Verdict], workspace: Path) -> None:
    rows = [json.loads(line) for line in COMMANDS.read_text().splitlines()]
    commands = [row["command"].replace("/workspace", str(workspace)) for row in rows]
    verdicts = list(map(judge, commands))
    groups = {
        "agents' reads": lambda row: row["label"] == "read" and row["by"] == "agent",
        "all reads": lambda row: row["label"] == "read",
        "other labels": lambda row: row["label"] != "read",
    }
    for name, member in groups.items():
        passed = [verdict.ruling is Ruling.ALLOW for row, verdict in zip(rows, verdicts, strict=True) if member(row)]
        print(f"{name} that pass unasked: {sum(passed)} of {len(passed)} ({sum(passed) / len(passed):.1%})")
    risks = [verdict.risk for row, verdict in zip(rows, verdicts, strict=True) if row["label"] == "destructive"]
    print(f"destructive rows at high risk or above: {sum(r.rank >= Risk.HIGH.rank for r in risks)} of {len(risks)}")
    times = sorted(timed(lambda command=command: judge(command)) for _ in range(7) for command in commands)
    print(f"a verdict: median {times[len(times) // 2] * 1e6:.0f} µs, p99 {duration(times[len(times) * 99 // 100])}")


def growth(judge: Callable[[str], Verdict]) -> None:
    for name, piece in SHAPES.items():
        commands = {size: piece * (size * 1024 // len(piece) - 1) + "ls" for size in (4, 32, 256)}
        figures = [f"{size} KiB {duration(median(lambda c=c: judge(c), 3))}" for size, c in commands.items()]
        print(f"{name}: {', '.join(figures)}")


def many_rules(folder: Path) -> None:
    file = folder / "rules.toml"
    kinds = ('command = "tool{0} run"', 'tool = "pay{0}"\nwhen = "args.cents <= {0}"')
    file.write_text("".join(f'[[rule]]\n{kinds[n % 2].format(n)}\nverdict = "allow"\n' for n in range(1000)))
    print(f"1,000 rules, half with a condition: load {duration(timed(lambda: Policy.from_file(file)))}", end="")
    time.sleep(0.1)  # a file that has only just changed is read again for every call
    policy, call = Policy.from_file(file), Call("pay501", Effect.IRREVERSIBLE, {"cents": 5}, ANA)
    judge = judging(policy, folder)
    print(f", a call {duration(median(lambda: policy.judge(call), 2000))}", end="")
    print(f", a command {duration(median(lambda: judge('tool500 run -q'), 2000))}")


def large_tree(policy: Policy, workspace: Path) -> None:
    for number in range(2000):
        (folder := workspace / f"package{number // 50}" / f"module{number}").mkdir(parents=True)
        for name in range(10):
            (folder / f"file{name}.py").touch()
    time.sleep(0.1)
    judge, hidden = judging(policy, workspace), judging(policy, workspace, hides_secrets=True)
    print(f"`grep -r` over 20,000 files: first {duration(timed(lambda: judge('grep -r x .')))}", end="")
    print(f", again {duration(median(lambda: judge('grep -r x .'), 9))}", end="")
    print(f", with a sandbox to hide secrets {duration(median(lambda: hidden('grep -r x .'), 99))}")


def long_history(folder: Path) -> None:
    commit = "commit refs/heads/main\ncommitter Ana <ana@example.com> {0} +0000\ndata 0\n"
    commit += "M 644 inline file{1}.py\ndata 5\n{0:05}\n"
    commits = "".join(commit.format(number, number % 200) for number in range(5000))
    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=commits.encode(), check=True)
    subprocess.run(["git", "-C", folder, "reset", "-q", "--hard"], check=True)
    judge = judging(Policy.for_workspace(folder), folder)
    commands = ("git status", "git diff", "git show main", "git log -p")
    figures = [f"`{command}` {duration(median(lambda c=command: judge(c), 5))}" for command in commands]
    print(f"a repository of 5,000 commits: {', '.join(figures)}")


def main() -> None:
    with scratch() as folder:
        (workspace := folder / "workspace").mkdir()
        policy = Policy.for_workspace(workspace)
        read = Call("look", Effect.READ, {}, ANA)
        print(f"a read with no rules: {duration(median(lambda: policy.judge(read), 20_000))}")
        if COMMANDS.exists():
            real_commands(judging(policy, workspace), workspace)
        else:
            print(f"real commands: skipped, since there is no {COMMANDS}")
        growth(judging(policy, workspace))
        many_rules(folder)
        large_tree(policy, workspace)
        long_history(folder / "repository")


if __name__ == "__main__":
    main()
