"""The chat in a real pseudo-terminal, with a scripted provider behind the real SDK."""

import os
import re
import select
import shutil
import signal
from contextlib import ExitStack

import pytest

from sayso.records.messages import ToolResult, UserMessage
from sayso.testing import call
from tests.needs import require
from tests.providers import Provider
from tests.terminals import PATIENCE, Tty, sayso


class Chat(Tty):
    def says(self, line):
        cursor = self.screen.cursor
        self.until(lambda: self.on_screen[cursor.y] in ("›", "hitl off ›") and cursor.x, "the chat's prompt")
        self.answer(line, at="›")


@pytest.fixture
def chat(tmp_path):
    with ExitStack() as stack:

        def start(*replies):
            provider = stack.enter_context(Provider("openai", *replies))
            tty = stack.enter_context(Chat("-m", "sayso", cwd=tmp_path, env=provider.env, columns=100))
            tty.provider = provider
            return tty

        yield start


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def test_commands_that_need_no_model(chat, tmp_path):
    (tmp_path / "sayso.toml").write_text('[[rule]]\nname = "no push"\ncommand = "git push"\nverdict = "deny"\n')
    (tmp_path / "shop.py").write_text("def refund_invoice():\n    pass\n")
    tty = chat()
    for line, reply in [
        ("/help", "Start a new conversation"),
        ("/polcy", "Did you mean /policy?"),
        ("/policy", "deny  no push  `git push`"),
        ("/plan", "Usage: /plan TASK"),
        ("/model nonsense", "does not name a provider"),
        ("/model openai:other", "The model is openai:other."),
        ("/save We use tabs", "Saved as"),
        ("/memory", "  We use tabs"),
        ("/memory forget nothing", "No fact has the id"),
        ("/memory clear", "Forgot 1 fact."),
        ("/search refund invoice", "shop.py:1-2"),
        ("/undo", "nothing to undo"),
        ("/resume", "nothing to resume"),
        ("/compact", "Nothing to summarise."),
        ("!echo $((6 * 7)); exit 3", "42\nexit status 3"),
    ]:
        tty.says(line)
        tty.sees(reply)
    tty.waits_at("›")
    tty.send("/au")
    tty.sees("List the latest events", times=2)
    tty.send("\t\r")
    tty.sees("Nothing has happened yet.")
    tty.waits_at("›")
    tty.send("\x1b[A\r")
    tty.sees("Nothing has happened yet.", times=2)
    tty.says("/exit")
    assert (tty.ends(), tty.provider.requests) == (0, [])


def test_text_precedes_the_box_a_stale_diff_asks_again_and_undo_tells_the_model(chat, tmp_path):
    file = tmp_path / "a.txt"
    file.write_text("one\n")
    edit = call("edit_file", path="a.txt", old="one", new="two")
    tty = chat(["I **will** edit\x1b[2J", edit], "Done.", lambda messages: f"Heard: {messages[-1].text}")
    tty.says("Edit it")
    tty.waits_at("Approve? ›")
    assert "I will edit\\x1b[2J\n╭" in tty.text
    file.write_text("one\nmine\n")
    tty.answer("")
    tty.answer("y")
    tty.sees("tokens in")
    assert "mine" in tty.boxes()[1]
    assert file.read_text() == "two\nmine\n"
    tty.says("/undo list")
    tty.says("/undo 1")
    tty.answer("y")
    tty.says("And now?")
    tty.sees("Heard: [The user ran undo.")
    assert file.read_text() == "one\nmine\n"


def test_approve_all_runs_an_ordinary_call_and_visibly_refuses_a_denied_one_until_clear(chat, tmp_path):
    (tmp_path / "sayso.toml").write_text(
        '[[rule]]\ntool = "write_file"\nwhen = "args.path == \'c\'"\nverdict = "deny"\nreason = "Not c."\n'
    )
    tty = chat(write("a"), write("b"), write("c"), "Done.")
    tty.says("Go")
    tty.answer("a")
    tty.sees("Done.")
    assert re.search(r"✓ write_file b\n✗ write_file c  denied\n.*Not c\.", tty.text, re.DOTALL)
    assert len(tty.boxes()) == 1
    (tmp_path / "a").unlink()
    tty.says("/clear")
    tty.says("Again")
    tty.waits_at("Approve? ›")
    assert [(tmp_path / name).exists() for name in "abc"] == [False, True, False]


def test_hitl_off_shows_in_the_prompt_and_the_audit_and_still_asks_before_deleting(chat, tmp_path):
    tty = chat(write("a"), call("execute_command", command="rm a"), "Kept.")
    tty.says("/hitl off")
    tty.waits_at("hitl off ›")
    tty.says("Go")
    tty.answer("s")
    tty.says("/hitl on")
    tty.says("/audit")
    tty.sees("waiver")
    assert "\n› /audit" in tty.text
    assert (tmp_path / "a").exists()
    assert ["rm a" in box for box in tty.boxes()] == [True]


def test_ctrl_c_stops_the_turn_and_nothing_of_it_runs_later(chat, tmp_path):
    slow = call("execute_command", command="touch started; sleep 600", real=True)
    tty = chat([write("a"), write("b")], [slow, write("b")], "Hello again.")
    tty.says("Go")
    tty.waits_at("Approve? ›")
    tty.send("\x03")
    tty.says("Go on")
    tty.answer("y")
    tty.until((tmp_path / "started").exists)
    tty.send("\x03")
    tty.sees("Stopped.", times=2)
    tty.says("/resume")
    tty.says("Hello")
    tty.sees("Hello again.")
    assert sayso("pending", "--json").json == []
    assert [path.name for path in tmp_path.iterdir()] == ["started"]


def test_sigterm_in_a_turn_ends_its_commands_and_gives_the_cursor_back(chat, tmp_path):
    os.mkfifo(tmp_path / "alive")  # which reads as ended once no command holds it open
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    tty = chat(
        call("execute_command", command="exec 3>alive; sleep 600", background=True),
        call("execute_command", command="exec 3>alive; touch started; sleep 600", real=True),
    )
    tty.says("Go")
    tty.answer("y")
    tty.answer("y")
    tty.until((tmp_path / "started").exists)
    tty.child.kill(signal.SIGTERM)
    tty.ends()
    assert (tty.child.signalstatus, tty.screen.cursor.hidden) == (signal.SIGTERM, False)
    assert select.select([alive], [], [], PATIENCE)[0]
    assert os.read(alive, 1) == b""
    os.close(alive)


@pytest.mark.parametrize("leaving", ["ctrl-d", "closed window", "killed"])
def test_request_outlives_its_chat(chat, tmp_path, monkeypatch, leaving):
    monkeypatch.setenv("SAYSO_LEASE_SECONDS", "4")
    first = chat(write("a"), "Done.")
    first.says("Go")
    first.waits_at("Approve? ›")
    if leaving == "ctrl-d":
        first.send("\x04")
        first.sees("/resume carries on")
        first.says("/exit")
    elif leaving == "killed":
        first.child.kill(signal.SIGKILL)
    else:
        first.child.ptyproc.fileobj.close()
    assert first.child.wait() == (None if leaving == "killed" else 0)
    second = chat(write("a"), "Done.")
    second.says("/resume")
    second.answer("y")
    second.sees("Done.")
    assert ((tmp_path / "a").exists(), len(second.provider.requests)) == (True, 1)


@pytest.mark.parametrize("mode", ["team", "plan"])
def test_four_workers_asking_at_once_give_four_clean_boxes(chat, tmp_path, mode):
    def reply(messages):
        task = next(message.text for message in messages if isinstance(message, UserMessage))
        if isinstance(messages[-1], ToolResult) or task.startswith("The task:"):
            return "All written."
        if mine := re.findall(r"Write (\w)\b", task):
            return ["Chatter. " * 50, write(mine[-1])]
        return call("run_plan", steps=[{"id": name, "task": f"Write {name}"} for name in "wxyz"])

    tty = chat(reply, reply)
    tty.says(f"/{mode} Four files")
    if mode == "plan":
        tty.answer("y")
    for _ in range(4):
        tty.answer("y")
    tty.sees("tokens in")
    callers = [re.search(r"Caller +sayso › \w+ (\w)", box)[1] for box in tty.boxes()[mode == "plan" :]]
    assert sorted(callers) == sorted(path.name for path in tmp_path.iterdir()) == list("wxyz")
    assert all(f"✓ {name}: Write {name}" in tty.text for name in "wxyz")


def test_ten_rounds_of_edit_and_test_cost_two_prompts_and_none_the_next_day(chat, tmp_path):
    require(shutil.which("make"), "make")
    (tmp_path / "Makefile").write_text("test:\n\t@cat count\n")
    (tmp_path / "count").write_text("0\n")

    def rounds(first, last):
        for n in range(first, last):
            yield [
                call("edit_file", path="count", old=str(n), new=str(n + 1)),
                call("execute_command", command="make test"),
            ]

    today = chat(*rounds(0, 10), "Done.")
    today.says("Go")
    today.answer("r")
    today.answer("r")
    today.sees("Done.")
    tomorrow = chat(*rounds(10, 12), "Done.")
    tomorrow.says("Go")
    tomorrow.sees("Done.")
    assert (len(today.boxes()), len(tomorrow.boxes())) == (2, 0)
    assert (today.text.count("exit status 0"), (tmp_path / "count").read_text()) == (10, "12\n")
