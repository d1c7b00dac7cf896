import pytest

PATCH = "*** Begin Patch\n{}*** End Patch\n".format


@pytest.mark.parametrize(
    ("name", "tool", "tool_input", "refusal"),
    [
        ("claude", "Read", {"file_path": "a.txt"}, None),
        ("claude", "Read", {"file_path": ".env", "path": "a.txt"}, "Pending"),
        ("claude", "Read", {"file_path": "/etc/hosts"}, "Pending"),
        ("claude", "Glob", {"pattern": "**/*.py"}, None),
        ("claude", "Glob", {"pattern": "/etc/*"}, "Pending"),
        ("claude", "Grep", {"pattern": "-x", "path": "src"}, None),
        ("claude", "Grep", {"pattern": "KEY"}, "Pending"),
        ("claude", "Bash", {"command": "cat .env"}, "Pending"),
        ("claude", "Bash", {"command": "cat ../a.txt", "cwd": "src"}, "Pending"),
        ("claude", "Bash", {"command": "sayso approve abcd"}, "denied"),
        ("claude", "Write", {"file_path": "sayso.toml", "content": ""}, "denied"),
        ("claude", "NotebookEdit", {"notebook_path": "a.ipynb", "new_source": ""}, "Pending"),
        ("claude", "TodoWrite", {"todos": []}, None),
        ("claude", "WebFetch", {"url": "https://example.com"}, "Pending"),
        ("claude", "read_file", {"path": "a.txt"}, "Pending"),
        ("codex", "apply_patch", {"command": PATCH("*** Update File: a.txt\n*** Move to: sayso.toml\n")}, "denied"),
        ("codex", "apply_patch", {"command": PATCH("*** Delete File: a\n  *** Add File: sayso.toml \r\n")}, "denied"),
        ("codex", "apply_patch", {"command": "hello"}, "names no file"),
        ("gemini", "list_directory", {"dir_path": "src"}, None),
        ("gemini", "run_shell_command", {"command": "cat ../a.txt", "dir_path": "src"}, None),
        ("gemini", "run_shell_command", {"command": "cat hosts", "dir_path": "/etc"}, "Pending"),
        ("gemini", "read_file", {"file_path": "%2eenv"}, "ambiguous"),
        ("gemini", "write_file", {"file_path": "@sayso.toml", "content": ""}, "ambiguous"),
        ("gemini", "replace", {"file_path": "config", "old_string": "a", "new_string": "b"}, "ambiguous"),
    ],
)
def test_a_hosts_tools_meet_the_checks_of_ours(replay, name, tool, tool_input, refusal):
    host = replay(name)
    (host.work / "src").mkdir()
    for file in ("a.txt", ".env"):
        (host.work / file).write_text("KEY=1\n")
    answer = host.send(host.tool(tool, **tool_input))
    assert refusal in answer.refusal if refusal else answer.silent


def test_the_model_cannot_move_the_workspace(host, tmp_path):
    (host.work / "sayso.toml").write_text('[[rule]]\ncommand = "make"\nverdict = "deny"\n')
    assert "Pending" in host.send(host.shell("cat diary.txt") | {"cwd": str(tmp_path)}).refusal
    assert "denied" in host.send(host.shell("make") | {"cwd": str(tmp_path)}).refusal


def test_the_policy_can_classify_a_tool_that_is_none_of_ours(claude, policy):
    policy('[effects]\n"mcp__docs__*" = "read"\n')
    assert claude.send(claude.tool("mcp__docs__search", query="x")).silent


def test_an_allow_rule_for_writes_does_not_cover_the_hosts_settings(claude, policy):
    policy('[[rule]]\ntool = "write_file"\nverdict = "allow"\n')
    assert claude.send(claude.tool("Write", file_path="a.txt", content="")).silent
    assert "Pending" in claude.send(claude.tool("Write", file_path=".claude/settings.json", content="")).refusal


def test_an_allow_rule_for_another_tool_covers_no_sensitive_file(claude, policy, sayso_home, monkeypatch):
    monkeypatch.setenv("HOME", str(sayso_home))
    policy('[[rule]]\ntool = "mcp__files__*"\nverdict = "allow"\n')

    def write(path):
        return claude.send(claude.tool("mcp__files__write_file", path=str(path), content=""))

    assert write("a.txt").silent
    assert all("denied" in write(path).refusal for path in (sayso_home / "policy.toml", "~/policy.toml"))
    assert all("Pending" in write(path).refusal for path in (".env", ".claude/settings.json"))


def test_an_edit_shows_its_diff_whatever_the_line_endings(claude, person):
    (claude.work / "a.txt").write_bytes(b"a\r\nb\r\na\r\nb\r\n")
    claude.send(claude.tool("Edit", file_path="a.txt", old_string="a\nb", new_string="a\nc", replace_all=True))
    (change,) = person.next().review.preview.changes
    assert (change.path, change.note) == ("a.txt", "+2 -2")


def test_a_patch_shows_each_of_its_files(replay, person):
    codex = replay("codex")
    (codex.work / "old").write_text("bye\n")
    patch = PATCH("*** Add File: new\n+hi\n*** Delete File: old\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n")
    codex.send(codex.tool("apply_patch", command=patch))
    shown = [(change.kind, change.path, change.diff[-4:]) for change in person.next().review.preview.changes]
    assert shown == [
        ("created", "new", "+hi\n"),
        ("deleted", "old", "bye\n"),
        ("changed", "a", ""),
        ("created", "b", "\n+y\n"),
    ]


@pytest.mark.parametrize(("action", "kind"), [("Delete File", "deleted"), ("Add File", "changed")])
def test_a_file_too_large_to_compare_is_shown_with_its_real_size(replay, person, action, kind):
    codex = replay("codex")
    (codex.work / "data.csv").write_text("1\n" * 5 * 2**20)
    codex.send(codex.tool("apply_patch", command=PATCH(f"*** {action}: data.csv\n")))
    (change,) = person.next().review.preview.changes
    assert (change.kind, change.note) == (kind, "10 MiB, too large to compare")


def test_a_file_that_changed_under_its_diff_is_asked_about_again(claude, person):
    write = claude.tool("Write", file_path="a.txt", content="theirs\n")
    claude.send(write)
    person.approve()
    (claude.work / "a.txt").write_text("mine\n")
    assert "Pending" in claude.send(write).refusal
    assert "-mine" in person.next().review.preview.changes[0].diff
