"""The commands that look and decide, run in this process on a real ledger."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sayso import settings
from sayso.cli import main
from sayso.cli.main import COMMANDS
from sayso.gate import Gate
from tests.needs import ROOT

APP = ("--app", "shop:agent")
FINANCE = '[[rule]]\ntool = "pay"\nverdict = "ask"\napprovers = ["finance"]\nquorum = 2\n'


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*words):
        code = main(list(words))
        sys.modules.pop("shop", None)
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=json.loads(out) if "--json" in words and out else None)

    return run


@pytest.fixture
def paused(cli):
    def start():
        started = cli("run", "Pay", "--json", *APP)
        assert (started.code, started.json["state"], started.json["answer"]) == (3, "paused", None)
        return started.json["run"], started.json["pending"][0]["id"]

    return start


def payments():
    return Path("payments").read_text().splitlines() if Path("payments").exists() else []


def test_approved_run_carries_on_with_the_printed_command_and_pays_once(cli, paused):
    run, id = paused()
    assert [(r["id"], r["risk"]) for r in cli("pending", "--json").json] == [(id, "critical")]
    assert "to=ACME cents=5000" in cli("pending").out
    assert "cannot be taken back" in cli("show", id[:4]).out
    assert f"sayso resume {run[:8]} --app MODULE:NAME" in cli("approve", id[:4]).out
    assert "--app" in cli("resume").err
    assert payments() == []
    for _ in range(2):
        resumed = cli("resume", run[:8], *APP)
        assert (resumed.code, resumed.out) == (0, "paid\n")
    assert payments() == ["ACME 5000"]


def test_empty_list_names_its_database_and_user(cli):
    assert cli("pending", "--as", "bo", "--role", "x").out == f"Nothing waits for bo (x) in {settings.database()}.\n"


@pytest.mark.parametrize(
    ("words", "heard"), [(("reject", "--reason", "너무 비싸요"), "너무 비싸요"), (("skip",), "skipped")]
)
def test_refusal_reaches_the_model_and_a_late_approval_is_refused(cli, paused, words, heard):
    _, id = paused()
    assert cli(words[0], id, *words[1:]).code == 0
    assert cli("approve", id).code == 4
    assert heard in cli("resume", id[:8], "--json", *APP).json["answer"]
    assert payments() == []


def test_edit_needs_the_tools_code_and_waits_again(cli, paused):
    _, id = paused()
    for words, complaint in [
        (("cents=5",), "--app"),
        (("cents=five", *APP), "cents takes JSON"),
        (("sum=5", *APP), "no field 'sum'"),
        (("--arguments", '{"to": "B"}', *APP), "cents"),
    ]:
        refused = cli("edit", id, *words)
        assert (refused.code, complaint in refused.err) == (1, True)
    new = cli("edit", id, "cents=5", "to=007", "--json", *APP).json
    assert (new["state"], new["arguments"]) == ("pending", {"to": "007", "cents": 5})
    assert cli("resume", *APP).code == 3
    cli("approve", new["id"])
    assert cli("resume", *APP).code == 0
    assert payments() == ["007 5"]


def test_edit_reads_a_field_as_exactly_as_the_web_form_does(cli, paused):
    _, id = paused()
    for changes, complaint in [
        (["cents=5.0000000000000000001"], "cents"),  # rounded, it would pass for a whole number
        (["cents=5", "cents=6"], "'cents' is given twice"),
    ]:
        refused = cli("edit", id, *changes, *APP)
        assert (refused.code, complaint in refused.err) == (1, True)


def test_quorum_is_met_by_other_people_and_hidden_from_strangers(cli, paused):
    settings.user_policy().write_text(FINANCE)
    _, id = paused()
    assert cli("approve", id).code == 4
    assert cli("show", id, "--as", "eve").code == 1
    assert "still waits" in cli("approve", id, "--as", "bo", "--role", "finance").out
    assert cli("approve", id, "--as", "cy", "--role", "finance", "--json").json["state"] == "approved"
    (event,) = cli("audit", "--actor", "cy", "--json").json
    assert (event["kind"], event["detail"]["os_user"]) == ("approved", settings.local_user().name)


def test_cancelling_a_run_closes_its_request(cli, paused):
    run, id = paused()
    assert cli("cancel", run[:8], "--json").json["state"] == "cancelled"
    assert cli("show", id, "--json").json["state"] == "cancelled"
    assert cli("resume", run, *APP).code == 4


@pytest.mark.parametrize(("words", "result"), [(APP, "found it"), (("--outcome", "succeeded", "--result", "ok"), "ok")])
def test_unknown_outcome_waits_until_it_is_reconciled(cli, paused, words, result):
    _, id = paused()
    id = cli("edit", id, "to=nowhere", "--json", *APP).json["id"]
    cli("approve", id)
    stuck = cli("resume", *APP)
    assert (stuck.code, f"sayso reconcile {id[:8]}" in stuck.out) == (3, True)
    assert [request["state"] for request in cli("pending", "--json").json] == ["unknown"]
    assert "sayso resume" in cli("reconcile", id, *words).out
    assert cli("resume", *APP).out.endswith(f"{result}\n")
    assert payments() == ["nowhere 5000"]


def test_halt_holds_an_approved_call_until_it_is_lifted(cli, paused):
    cli("approve", paused()[1])
    assert cli("halt", "--tool", "pa*", "--json").json == {"halted": ["pa*"]}
    assert (cli("resume", *APP).code, payments()) == (3, [])
    assert "pa*" in cli("halt", "--status").out
    assert cli("halt", "--lift").out == "Nothing is halted.\n"
    assert (cli("resume", *APP).code, payments()) == (0, ["ACME 5000"])


def test_audit_filters_and_exports_and_outlives_a_prune(cli, paused):
    run, id = paused()
    cli("approve", id)
    cli("resume", *APP)
    assert cli("prune", "--json").json == {"requests": 0, "runs": 0}
    assert cli("prune", "--older-than", "0.001s", "--json").json == {"requests": 1, "runs": 1}
    exported = [json.loads(line) for line in cli("audit", "--jsonl", "--run", run, "--since", "1h").out.splitlines()]
    assert [event["kind"] for event in exported] == ["pending", "approved", "running", "succeeded"]
    assert [event["kind"] for event in cli("audit", id[:6], "--limit", "1", "--json").json] == ["succeeded"]
    assert cli("audit", "--since", "2999-01-01", "--json").json == cli("audit", "--tool", "x*", "--json").json == []
    cli("prune", "--older-than", "99999999d")
    assert "to=ACME" in (audit := cli("audit").out)
    assert len(re.findall(r"before: \d{4}-\d\d-\d\d ", audit)) == 3


def test_trust_lets_a_workspace_loosen_and_refuses_a_wrong_file(cli):
    Path("sayso.toml").write_text('[[rule]]\ntool = "pay"\nverdcit = "allow"\n')
    assert "verdcit" in cli("trust").err
    assert "verdcit" in cli("run", "Pay", *APP).err
    assert cli("pending").code == 0
    Path("sayso.toml").write_text('[[rule]]\nname = "free"\ntool = "pay"\nverdict = "allow"\n')
    assert cli("run", "Pay", *APP).code == 3
    assert "free" in cli("trust").out
    assert cli("run", "Pay", *APP).code == 0


def test_deleted_current_folder_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert cli("trust").err == "sayso: The current folder no longer exists.\n"


def test_lists_obey_no_escape_code(cli):
    with Gate() as gate:
        gate.tool(effect="send", name="mail")(lambda to: None)
        id = gate.propose("mail", {"to": "\x1b[2J\n\u202e\x9b"}, owner=settings.local_user()).id
    for words in (("pending",), ("pending", "--json"), ("show", id), ("audit",), ("reject", id, "-r", "\x1b[2J")):
        assert not set(cli(*words).out) & set("\x1b\u202e\x9b")


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        (("aprove",), 2, "Did you mean `sayso approve`?"),
        (("approve",), 2, "ID"),
        (("approve", "nope"), 1, "no request 'nope'"),
        (("resume",), 1, "no unfinished run"),
        (("run", "hi"), 1, "Set SAYSO_MODEL"),
        (("run", " "), 2, "empty"),
        (("run", "hi", "--app", "missing:agent"), 1, "No module named 'missing'"),
        (("run", "hi", "--app", "shop:gate"), 1, "name the application's Agent"),
        (("prune", "--older-than", "soon"), 2, "length of time"),
        (("pending", "--db", "shop.py"), 1, "shop.py"),
        (("pending", "--limit", "9" * 30), 2, "--limit takes a number from 1 to"),
        (("watch",), 1, "needs a terminal"),
        ((), 1, "needs a terminal"),
    ],
)
def test_bad_input_gets_its_exit_code_and_a_plain_cause(cli, words, code, complaint):
    refused = cli(*words)
    assert (refused.code, refused.out) == (code, "")
    assert complaint in refused.err


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section if name != "hook"])
def test_command_has_help_and_is_documented(cli, name):
    assert f"Usage: sayso {name}" in cli(name, "--help").out
    assert f"`sayso {name}" in (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize(("word", "unused"), [("--help", "optparse msgspec"), ("pending", "rich pydantic asyncio")])
def test_command_imports_only_what_it_uses(word, unused):
    script = f"import sys, sayso.cli; sayso.cli.main([{word!r}]); assert not sys.modules.keys() & set({unused.split()})"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
