import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.policy import Policy
from sayso.policy.names import is_secret
from sayso.policy.paths import resolve, secret_files
from sayso.records import Grant

EVERYTHING = "[[rule]]\nverdict = 'allow'\n"


@pytest.mark.parametrize(
    "name",
    [".env", ".ENV", "app/.env.local", "prod.env", "tls/server.key", "id_ed25519", ".ssh/config", "secrets.yaml"],
)
def test_keys_and_passwords_are_secret(name):
    assert is_secret(name)


@pytest.mark.parametrize("name", [".env.example", "id_rsa.pub", "secrets.py", "environment.ts", "certifi/cacert.pem"])
def test_their_lookalikes_are_not(name):
    assert not is_secret(name)


def test_secret_files_are_found_as_they_come_and_go(bench):
    bench.write({".env": "", "sub/.aws/config": "", "../outside/.env": "", "venv.env/readme": ""})
    bench.link("away", bench.outside)
    assert sorted(secret_files(bench.root)) == [f"{bench.root}/.env", f"{bench.root}/sub/.aws/config"]
    (bench.root / ".env").rename(bench.root / "src" / "a.pem")
    assert sorted(secret_files(bench.root)) == [f"{bench.root}/src/a.pem", f"{bench.root}/sub/.aws/config"]


def test_paths_resolve_as_the_system_resolves_them(bench):
    bench.link("up", "..")
    bench.link("sub/away", bench.outside)
    bench.link("src/twice", "../sub/away")

    @given(st.lists(st.sampled_from(["up", "sub", "src", "away", "twice", "..", ".", "workspace", "none"]), min_size=1))
    def agree(parts):
        assert resolve("/".join(parts), str(bench.root)) == os.path.realpath(bench.root.joinpath(*parts))

    agree()


@pytest.mark.parametrize("path", ["../outside/far.txt", "away/far.txt", "~/notes", ".env", "plain", "a\0b", "loop"])
def test_no_rule_lifts_the_check_of_a_read(bench, path):
    bench.rules(EVERYTHING)
    bench.write({".env": ""})
    bench.link("away", bench.outside)
    bench.link("plain", ".env")
    bench.link("loop", "loop")
    assert bench.call("read_file", "read", waived=True, reads=(path,)).ruling == "ask"
    assert bench.call("read_file", "read", reads=("sub/../a.txt",)).ruling == "allow"


def test_a_readable_folder_opens_reads_but_not_secrets_or_writes(bench):
    bench.rules(f"readable = ['{bench.outside}']\n{EVERYTHING}")
    assert bench.call("read_file", "read", reads=("../outside/far.txt",)).ruling == "allow"
    assert bench.call("read_file", "read", reads=("../outside/.env",)).ruling == "ask"
    assert bench.call("read_file", "read", reads=("../outside-too/far.txt",)).ruling == "ask"
    assert bench.call("write_file", "write", writes=("../outside/far.txt",)).ruling == "ask"


@pytest.mark.parametrize(
    "path",
    [
        ".git/config",
        ".GIT/hooks/pre-commit",
        "hooks/x",
        "~/.bashrc",
        ".claude/settings.json",
        ".mcp.json",
        ".env",
        "../x",
    ],
)
def test_a_write_that_reaches_further_is_high_risk_and_outside_every_grant(bench, path):
    bench.rules(EVERYTHING)
    bench.link("hooks", ".git/hooks")
    verdict = bench.call("write_file", "write", {}, Grant("write_file"), waived=True, writes=(path,))
    assert (verdict.ruling, verdict.risk, verdict.offer) == ("ask", "high", None)


def test_a_workspace_inside_another_agents_folder_is_ordinary(bench):
    bench.root = bench.root / ".claude" / "worktrees" / "fix"
    assert bench.call("write_file", "write", writes=("a.txt",)).risk == "medium"


def test_saysos_state_and_policy_files_are_denied_under_every_rule_and_mode(bench, sayso_home):
    bench.rules(EVERYTHING)
    bench.policy = Policy.for_workspace(bench.root, protected=[str(bench.root / "app.db")])
    bench.link("innocent", sayso_home)
    for path in (f"{sayso_home}/ledger.db", "innocent/trusted/x", "app.db", "app.db-wal"):
        assert bench.call("read_file", "read", waived=True, reads=(path,)).ruling == "deny"
        assert bench.call("write_file", "write", waived=True, writes=(path,)).ruling == "deny"
    for path in ("sayso.toml", "sub/Sayso.TOML", f"{sayso_home}/policy.toml"):
        assert bench.call("write_file", "write", waived=True, writes=(path,)).ruling == "deny"
    assert bench.call("read_file", "read", reads=("sayso.toml",)).ruling == "allow"
