"""Each key of the box, in a real pseudo-terminal."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from sayso import Principal, settings
from sayso.gate import Gate
from sayso.records import Access
from tests.terminals import Tty

ANA = Principal("ana")
PAYMENT = {"to": "ACME", "cents": 5000}
FINANCE = '[[rule]]\ntool = "pay"\nverdict = "ask"\napprovers = ["finance"]\nquorum = 2\n'


@pytest.fixture
def ask(tmp_path):
    with ExitStack() as stack:

        def start(tool, arguments, policy=None, **options):
            words = [Path(__file__).with_name("asker.py"), tool, json.dumps(arguments)]
            if policy:
                (tmp_path / "rules.toml").write_text(policy)
                words.append("rules.toml")
            return stack.enter_context(Tty(*words, cwd=tmp_path, **options))

        yield start


@pytest.fixture
def ended(tmp_path):
    def read(tty):
        assert tty.ends() == 0
        return json.loads((tmp_path / "ended.json").read_text())

    return read


def editor(tmp_path, old, new):
    script = tmp_path / "editor.py"
    script.write_text(
        f"import pathlib, sys\nf = pathlib.Path(sys.argv[1])\nf.write_bytes(f.read_bytes().replace({old!r}, {new!r}))"
    )
    return {"VISUAL": f"{sys.executable} {script}"}


@pytest.mark.parametrize(("key", "state"), [("y", "approved"), ("", "approved"), (" S ", "skipped")])
def test_answer_decides_a_medium_risk(ask, ended, key, state):
    tty = ask("note", {"text": "hi"})
    tty.answer(key)
    assert ended(tty)["state"] == state


def test_enter_does_not_approve_above_medium_and_five_unreadable_answers_reject(ask, ended):
    tty = ask("pay", PAYMENT)
    for answer in ("", "a", "r", "yes please", "x"):  # a payment offers no `a`, `r` or `x`
        tty.answer(answer)
    outcome = ended(tty)
    assert (outcome["state"], outcome["granted"]) == ("rejected", [])
    assert "Enter alone does not approve" in tty.text


def test_korean_reason_and_enter_in_one_chunk_arrive_whole(ask, ended):
    tty = ask("pay", PAYMENT)
    tty.waits_at("Approve? ›")
    tty.send("n\r금액이 너무 큽니다\r")
    outcome = ended(tty)
    assert (outcome["state"], outcome["reason"]) == ("rejected", "금액이 너무 큽니다")


@pytest.mark.parametrize("early", ["y\r", "and then ple"])
def test_keys_typed_before_the_box_decide_nothing(ask, ended, tmp_path, early):
    (tmp_path / "hold").touch()
    tty = ask("note", {"text": "hi"})
    tty.sees("holding")
    tty.send(early)
    tty.sees(early.strip())  # echoed, so the terminal has it
    (tmp_path / "go").touch()
    tty.answer("")  # nor does the Enter that was to end that sentence
    tty.waits_at("Approve? ›")
    tty.send("\x04")
    assert ended(tty)["state"] == "pending"


def test_ctrl_c_interrupts_and_decides_nothing(ask, ended):
    tty = ask("note", {"text": "hi"})
    tty.waits_at("Approve? ›")
    tty.send("\x03")
    assert ended(tty)["state"] == "pending"
    assert "interrupted" in tty.text


def test_approve_all_shows_the_grant_before_giving_it(ask, ended):
    tty = ask("shell", {"command": "pytest -q"})
    tty.sees("a approve all: `pytest` (real runs)")
    tty.answer("a")
    outcome = ended(tty)
    assert (outcome["state"], outcome["granted"]) == ("approved", ["`pytest` (real runs)"])


def test_remember_saves_the_rule_that_was_shown(ask, ended):
    tty = ask("shell", {"command": "pytest -q"})
    tty.sees("r remember: `pytest` (real runs)")
    tty.answer("r")
    assert ended(tty)["state"] == "approved"
    assert '"pytest"' in settings.user_policy().read_text()


def test_modify_in_place_shows_the_new_request_and_a_refused_edit_keeps_the_old(ask, ended):
    tty = ask("pay", PAYMENT, '[[rule]]\ntool = "pay"\nwhen = "args.cents > 9999"\nverdict = "deny"\n')
    for keys in ("0", "x", "\x7f"):  # too much, not a number, and 500
        tty.answer("m")
        tty.answer("cents", at="(Enter for 1) ›")
        tty.answer(keys, at="cents › 5000")
    tty.answer("y")
    assert ended(tty)["arguments"] == {"to": "ACME", "cents": 500}
    _, second = tty.boxes()
    assert "ana changed cents" in second
    assert "cents takes JSON" in tty.text


@pytest.mark.parametrize("field", ["text", "e"])
def test_modify_in_the_editor_keeps_line_endings(ask, ended, tmp_path, field):
    tty = ask("note", {"text": "one\r\ntwo"}, env=editor(tmp_path, b"two", b"2"))
    tty.answer("m")
    tty.answer(field, at="(Enter for 1) ›")
    tty.answer("y")
    assert ended(tty)["arguments"]["text"] == "one\r\n2"


def test_refused_edit_reopens_in_the_editor_as_it_was_left(ask, ended, tmp_path):
    policy = '[[rule]]\ntool = "pay"\nwhen = "args.to == \'ACME!\'"\nverdict = "deny"\n'
    tty = ask("pay", PAYMENT, policy, env=editor(tmp_path, b"ACME", b"ACME!"))
    tty.answer("m")
    tty.answer("e", at="(Enter for 1) ›")
    tty.sees("would be denied")
    tty.answer("", at="or n to drop it ›")
    tty.answer("y")
    assert ended(tty)["arguments"]["to"] == "ACME!!"


def test_enter_that_ends_an_answer_to_a_replaced_request_approves_nothing(ask, ended):
    tty = ask("note", {"text": "hi"})
    tty.waits_at("Approve? ›")
    tty.send("n")
    tty.waits_at("Approve? › n")
    with Gate() as gate:
        gate.tool(effect="write", name="note", access=lambda: Access(request.workspace))(lambda text, copies: None)
        (request,) = gate.pending(by=ANA)
        gate.edit(request.id, {"text": "other", "copies": 1}, by=ANA)
    tty.sees("ana changed text")
    tty.answer("")
    tty.sees("Enter alone does not approve")
    tty.answer("s")
    assert ended(tty)["state"] == "skipped"


def test_view_pages_what_the_box_cut(ask, ended):
    tty = ask("note", {"text": "line\n" * 100 + "the end"}, env={"PAGER": "tail -n 5"})
    tty.sees("507 characters in all")
    assert "the end" not in tty.text
    tty.answer("v")
    tty.sees("the end")
    tty.answer("s")
    assert ended(tty)["state"] == "skipped"


@pytest.mark.parametrize(("pager", "last"), [("head -n 40", "line"), ("tail -n 3", "the end"), ("/nowhere", "the end")])
def test_view_of_a_large_value_takes_a_pager_that_leaves_early_or_is_missing(ask, ended, pager, last):
    tty = ask("note", {"text": "x" * 120 + "\nline" * 3000 + "\nthe end"}, columns=40, env={"PAGER": pager})
    tty.answer("v")
    tty.until(lambda: tty.raw.count("view all") == 2)
    assert tty.raw.count("Approval needed") == 1 + (pager != "tail -n 3")
    assert last in tty.raw
    tty.answer("s")
    assert ended(tty)["state"] == "skipped"


def test_all_of_a_900_character_command_is_on_screen(ask):
    command = "echo " + "harmless " * 98 + "; rm -rf docs"
    tty = ask("shell", {"command": command}, rows=24)
    tty.waits_at("Approve? ›")
    assert "".join(command.split()) in "".join("".join(tty.on_screen).replace("│", "").split())


def test_box_works_at_a_dumb_terminal(ask, ended):
    tty = ask("note", {"text": "hi"}, env={"TERM": "dumb"})
    tty.waits_at("Approve? ›")
    tty.send("y\r")
    assert ended(tty)["state"] == "approved"


def test_box_takes_decisions_made_elsewhere(ask, ended):
    tty = ask("pay", PAYMENT, FINANCE)
    tty.waits_at("Waiting for its approvers. ›")
    tty.answer("y", at="›")  # not the owner's to give
    bo, cy = (Principal(name, {"finance"}) for name in ("bo", "cy"))
    with Gate() as gate:
        (request,) = gate.pending(by=bo)
        gate.approve(request.id, by=bo)
        tty.sees("2 of finance; approved so far by bo")
        gate.approve(request.id, by=cy)
    assert ended(tty)["state"] == "approved"
    assert "was approved by bo, cy" in tty.text


def test_owner_can_withdraw_what_others_decide(ask, ended):
    tty = ask("pay", PAYMENT, FINANCE)
    tty.answer("c", at="approvers. ›")
    assert ended(tty)["state"] == "cancelled"


def test_key_pressed_before_the_changes_were_drawn_approves_nothing(ask, ended, tmp_path):
    tty = ask("clean", {})
    tty.sees("Rehearsing")
    tty.answer("y", at="s ›")
    tty.waits_at("s ›")
    tty.send("y")
    tty.waits_at("› y")
    (tmp_path / "rehearsed").touch()
    tty.answer("")  # the other half of that answer
    tty.answer("v")
    tty.sees("removed it")
    tty.waits_at("Approve? ›")
    tty.send("\x04")
    assert ended(tty)["state"] == "pending"
    assert "deleted  notes.md  not in git" in tty.boxes()[0]  # the passing box has gone


def test_real_run_can_be_chosen_during_the_rehearsal(ask, ended):
    tty = ask("clean", {})
    tty.sees("x run it for real")
    tty.answer("x", at="s ›")
    tty.sees("A real run.")
    tty.answer("y")
    outcome = ended(tty)
    assert (outcome["state"], outcome["arguments"]) == ("approved", {"real": True})


@pytest.mark.parametrize("columns", [40, 160])
def test_borders_are_straight_and_no_code_is_obeyed(ask, columns):
    tty = ask("pay", {"to": "株式会社🎉 " * 30 + "\x1b[2J\x1b]0;owned\x07\u202eend", "cents": 1}, columns=columns)
    tty.waits_at("Approve? ›")
    (box,) = tty.boxes()
    assert r"\x1b[2J\x1b]0;owned\x07\u202eend" in "".join(box.replace("│", "").split())
    assert tty.screen.title == ""
