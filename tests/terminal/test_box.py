import io
from itertools import islice

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from sayso.records import Change, Effect, Origin, Preview, Principal, Request, Review, Ruling, State, Verdict
from sayso.records.text import visible
from sayso.terminal import frame, render


def request(arguments, effect=Effect.WRITE, **review):
    return Request(
        id="7k2m4x9a00000000",
        tool="tool",
        arguments=arguments,
        owner=Principal("ana"),
        verdict=Verdict(Ruling.ASK, effect, effect.risk, "Because."),
        review=Review(effect, effect.risk, "Because.", **review),
        created=0,
        deadline=0,
        digest="",
        schema="",
        state=State.PENDING,
    )


def drawn(request, width=80, *, full=False, terminal=False):
    console = Console(
        file=io.StringIO(),
        width=width,
        height=24,
        force_terminal=terminal,
        color_system="standard" if terminal else None,
    )
    console.print(render(request, full=full))
    return console.file.getvalue()


def squeezed(text):
    return "".join(text.replace("│", "").split())


@given(st.text(), st.text(max_size=30), st.integers(20, 170))
@example("한국어 👍🏽 👨‍👩‍👧 ❤️ 🇰🇷\te\u0301" * 9, "名前", 40)
@example("[bold red]:smile:[/] " + " " * 500 + "\r\x1b[1A\u202eend", "a\nb", 41)
def test_every_row_has_one_width_and_nothing_is_lost_or_obeyed(value, name, width):
    change = Change("changed", name, value[:20], diff=value)
    box = drawn(request({name: value}, Effect.SEND, preview=Preview(value, (change,), (value,))), width)
    assert {cell_len(line) for line in box.split("\n")[:-1]} == {min(width, 120)}
    assert visible(box) == box
    assert squeezed(visible(value)) in squeezed(box) or not value.strip()


@given(st.text(" \t\nab", max_size=300), st.integers(20, 60))
def test_plain_text_is_wrapped_whole_within_the_border(value, width):
    box = drawn(request({"body": f"<{value}>"}, Effect.SEND), width)
    assert {len(line) for line in box.split("\n")[:-1]} == {width}
    assert f"<{squeezed(value)}>" in squeezed(box)


def test_long_line_is_broken_between_its_words():
    assert drawn(request({"body": "seventeen " * 100}, Effect.SEND)).count("seventeen") == 100


def test_full_view_lays_out_no_more_than_is_read(monkeypatch):
    laid_out = []
    monkeypatch.setattr(frame, "_fits", lambda line, room: not laid_out.append(line))
    change = Change("created", "f", diff="+line\n" * 10_000)
    box = render(request({"content": "line\n" * 10_000}, preview=Preview(changes=(change,))), full=True)
    assert len(list(islice(Console(width=80).render(box), 200))) == 200
    assert 0 < len(laid_out) < 200


def test_write_tools_long_value_is_cut_with_its_length_but_never_a_path():
    path = "deep/" * 40 + "file.txt"
    asked = request({"path": path, "content": "x" * 120 + "TAIL", "short": "y" * 120}, paths=(path,))
    box = squeezed(drawn(asked))
    assert "x" * 120 + "…124charactersinall" in box
    assert path in box
    assert "y" * 120 + "╰" in box
    assert "TAIL" in drawn(asked, full=True)


@pytest.mark.parametrize("effect", [Effect.EXECUTE, Effect.SEND, Effect.IRREVERSIBLE, Effect.UNCLASSIFIED])
def test_graver_calls_are_never_cut(effect):
    box = squeezed(drawn(request({"body": "x" * 5000 + "TAIL", "to": [{"n": "y" * 200 + "END"}]}, effect)))
    assert "x" * 5000 + "TAIL" in box
    assert "END" in box


def test_command_that_only_writes_is_whole_and_its_culprit_stands_out():
    command = "echo \x07" + "a" * 200 + " && touch x"
    asked = request({"command": command}, command=command, culprit=(len(command) - 7, len(command)))
    assert "\x1b[1;4;33mtouch x\x1b[0m" in drawn(asked, terminal=True)


def test_box_names_the_rule_the_context_and_the_chain_of_agents():
    asked = replace(request({}, rules=("big payments",)), origin=Origin(("lead", "worker", "helper")), context={"c": 7})
    box = drawn(asked)
    assert all(part in box for part in ("MEDIUM risk", "big payments", "lead › worker › helper for ana", "c: 7"))


def test_change_set_leads_with_what_is_lost_and_fits_one_screen():
    changes = [Change("deleted", f"kept{n}", lost=False) for n in range(200)] + [Change("deleted", "mine", lost=True)]
    asked = request(
        {"command": "rm -rf ."}, Effect.IRREVERSIBLE, command="rm -rf .", preview=Preview("", tuple(changes))
    )
    box = drawn(asked, terminal=True)
    assert box.index("mine") < box.index("kept0")
    assert box.count("\n") <= 18
    assert f"and {200 - box.count('kept')} more" in box
    assert "kept199" in drawn(asked, full=True)


def test_file_change_shows_its_diff_and_says_when_there_is_more():
    def diff(lines):
        text = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n" + "+new\n" * lines
        return drawn(request({}, preview=Preview(changes=(Change("changed", "f", diff=text),))), terminal=True)

    assert "-old" in diff(1)
    assert "in all" not in diff(1)
    assert "the diff has 1,002 lines in all" in diff(1000)


def test_right_border_is_pinned_behind_emoji_whose_width_is_disputed():
    assert "\x1b[80G" in drawn(request({"to": "👨‍👩‍👧"}), terminal=True)
