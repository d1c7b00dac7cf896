import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.records import Origin
from sayso.records.errors import ApprovalPending, InvalidInput, Superseded
from sayso.workspace import diffs
from tests.workspace.desk import ANA, lines, picture, warnings

BOM = b"\xef\xbb\xbf"


def test_a_read_inside_the_workspace_passes_and_pages(desk):
    (desk.root / "a.txt").write_bytes(BOM + b"one\r\ntwo\r\nthree\r\n")
    assert desk.unasked("read_file", path="a.txt").result == "one\ntwo\nthree\n"
    assert desk.unasked("read_file", path="a.txt", start=2, lines=1).result == "two\n[Read on with start=3.]"
    assert desk.unasked("read_file", path="a.txt", start=9).result == "[The file ends before line 9.]"


def test_a_huge_line_is_cut(desk):
    (desk.root / "a.js").write_text("x" * 300_000)
    assert desk.unasked("read_file", path="a.js").result == "x" * 100_000 + "\n[Line 1 is cut: it is too long.]"


def test_a_listing_marks_folders_and_links(desk):
    desk.shell("mkdir sub; touch a; ln -s sub to")
    assert desk.unasked("list_dir").result == "a\nsub/\nto@"


@pytest.mark.parametrize("path", [".env", "../outside.txt", "link"])
def test_a_read_of_a_secret_or_outside_asks(desk, path):
    desk.shell("echo a > .env; echo b > ../outside.txt; ln -s ../outside.txt link")
    with pytest.raises(ApprovalPending):
        desk.unasked("read_file", path=path)


@pytest.mark.parametrize(
    ("path", "cause"), [("none", "No such file"), ("pipe", "not a regular file"), (".", "folder"), ("bin", "binary")]
)
def test_what_cannot_be_read_is_named(desk, path, cause):
    desk.shell(r"mkfifo pipe; printf 'a\0b' > bin")
    assert cause in desk.unasked("read_file", path=path).error


def test_a_write_shows_its_diff_and_keeps_the_mode_and_the_link(desk):
    desk.shell("echo old > run.sh; chmod 751 run.sh; ln -s run.sh link")
    request = desk.propose("write_file", path="link", content="new\n")
    assert request.review.preview.changes[0].diff == "--- run.sh\n+++ run.sh\n@@ -1,1 +1,1 @@\n-old\n+new\n"
    desk.approve(request)
    assert picture(desk.root) == {"run.sh": ("-rwxr-x--x", b"new\n"), "link": ("lrwxrwxrwx", "run.sh")}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit_file", {"old": "one\ntwo\nthree\n", "new": "one\nTWO\nthree\n"}),
        ("edit_file", {"old": "two", "new": "TWO"}),
        ("write_file", {"content": "one\nTWO\nthree\nfour"}),
    ],
)
def test_one_line_changes_in_a_crlf_file_with_a_byte_order_mark(desk, tool, arguments):
    (desk.root / "a").write_bytes(BOM + b"one\r\ntwo\r\nthree\nfour")
    desk.do(tool, path="a", **arguments)
    assert (desk.root / "a").read_bytes() == BOM + b"one\r\nTWO\r\nthree\nfour"


def test_an_edit_keeps_bytes_that_are_not_utf8(desk):
    (desk.root / "a").write_bytes(b"caf\xe9 x x\n")
    desk.do("edit_file", path="a", old="x", new=r"\1", replace_all=True)
    assert (desk.root / "a").read_bytes() == b"caf\xe9 \\1 \\1\n"


@pytest.mark.parametrize(
    ("old", "cause"), [("z", "does not occur"), ("x\tx", "other spaces"), ("x", "occurs 2 times"), ("", "is empty")]
)
def test_an_edit_that_cannot_work_goes_back_with_no_prompt(desk, old, cause):
    (desk.root / "a").write_text("x x")
    with pytest.raises(InvalidInput, match=cause):
        desk.propose("edit_file", path="a", old=old, new="y")
    assert desk.gate.pending(by=ANA) == []


@pytest.mark.parametrize("path", [".env", "../outside", "../missing"])
def test_a_failing_edit_tells_the_model_nothing_of_a_file_that_it_may_not_read(desk, path):
    desk.shell("echo KEY=abc | tee .env ../outside")
    request = desk.propose("edit_file", path=path, old="KEY=b", new="y")
    assert request.state == "pending"
    assert "This will fail" in warnings(request)
    assert desk.approve(request).state == "failed"


def test_the_person_edits_a_file_while_its_diff_waits(desk):
    (desk.root / "a").write_text("first\n")
    request = desk.propose("write_file", path="a", content="model\n")
    (desk.root / "a").write_text("mine!\n")
    with pytest.raises(Superseded) as refusal:
        desk.approve(request)
    assert (desk.root / "a").read_text() == "mine!\n"
    assert "-mine!" in desk.gate.get(refusal.value.request.successor, by=ANA).review.preview.changes[0].diff


def test_workers_that_edit_one_file_at_once_lose_no_update(desk):
    (desk.root / "a").write_text("".join(f"<{n}>\n" for n in range(16)))
    desk.waive()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: desk.unasked("edit_file", path="a", old=f"<{n}>", new=f"done {n}"), range(16)))
    assert (desk.root / "a").read_text() == "".join(f"done {n}\n" for n in range(16))


def test_of_writes_approved_on_the_same_file_only_one_applies(desk):
    (desk.root / "a").write_text("first")
    requests = [desk.propose("write_file", path="a", content=f"by {n}") for n in range(8)]

    def applies(request):
        try:
            return desk.approve(request).state == "succeeded"
        except Superseded:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(applies, requests)) == 1


def test_a_worker_must_read_what_another_wrote_before_it_replaces_the_file(desk):
    one, two = (Origin(("team", name), "run", "chat") for name in ("one", "two"))
    desk.waive()
    desk.unasked("write_file", one, path="a", content="one")
    assert "Another agent" in desk.unasked("write_file", two, path="a", content="two").error
    desk.unasked("read_file", two, path="a")
    desk.unasked("write_file", two, path="a", content="one two")
    assert (desk.root / "a").read_text() == "one two"


def test_a_project_is_created_once_and_overwrites_nothing(desk):
    request = desk.propose("create_project", name="shop", kind="python")
    desk.approve(request)
    files = {str(path.relative_to(desk.root)) for path in desk.root.rglob("*") if path.is_file()}
    assert files == {path for _, path, _ in lines(request)} >= {"shop/pyproject.toml"}
    with pytest.raises(InvalidInput, match="overwrites nothing"):
        desk.propose("create_project", name="shop", kind="python")


@pytest.mark.parametrize("path", ["file/below", "folder", "new/", "x" * 5000, "new/" + "x" * 300, "nul\0"])
def test_a_path_that_cannot_be_written_changes_nothing(desk, path):
    desk.shell("touch file; mkdir folder")
    before = picture(desk.root)
    desk.waive()
    try:
        assert desk.approve(desk.propose("write_file", path=path, content="x")).state == "failed"
    except InvalidInput as refusal:
        assert "raised" not in str(refusal)
    assert picture(desk.root) == before


@pytest.mark.parametrize("length", [5, 60, 3000])
def test_git_accepts_each_diff_and_arrives_at_the_new_text(tmp_path, length):
    chance = random.Random(length)
    for _ in range(8):
        old = [f"{chance.randrange(chance.choice([3, 10**6]))}\n" for _ in range(length)]
        new = old.copy()
        for _ in range(chance.randint(1, 9)):
            at, to = chance.randrange(length), chance.randrange(length)
            new[at : at + chance.randrange(4)] = [*old[to : to + chance.randrange(4)], "new\n"]
        before, after = "".join(old).encode(), "".join(new).encode()[: chance.choice([None, -1])]
        (tmp_path / "a").write_bytes(before)
        change = diffs.change("a", before, after)
        environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
        subprocess.run(["git", "apply", "-p0"], input=change.diff.encode(), cwd=tmp_path, env=environment, check=True)
        assert (tmp_path / "a").read_bytes() == after
        assert change.diff.count("\n") < 200


def test_a_file_that_is_not_utf8_says_so_and_is_not_garbled(desk):
    (desk.root / "a").write_bytes(b"caf\xe9 x\n")
    assert desk.unasked("read_file", path="a").result.startswith("caf\ufffd x\n[This file is not UTF-8")
    for tool, arguments in [
        ("edit_file", {"old": "x", "new": "thé"}),
        ("edit_file", {"old": "caf\ufffd", "new": "tea"}),
        ("write_file", {"content": "caf\ufffd y\n"}),
    ]:
        with pytest.raises(InvalidInput, match="not UTF-8"):
            desk.propose(tool, path="a", **arguments)
