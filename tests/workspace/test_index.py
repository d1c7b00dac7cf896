import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import ToolFailed
from sayso.gate import callers
from sayso.search.embeddings import Embedder
from sayso.workspace.index import CodeIndex
from tests.search.embeddings import use_the_model
from tests.workspace.desk import Desk

MODES = ("ranked", "exact", "regex")
SHOP = {
    "billing/invoices.py": "import os\n\ndef sendInvoiceEmail(customer):\n    return smtp.deliver(customer)\n",
    "auth.py": "def check_password(user, password):\n    return bcrypt.verify(password, user.hash)\n",
    "images.py": "def shrink(photo):\n    return photo.resize(64, 64)\n",
}


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def paths(index, query):
    return [hit.path for hit in index.search(query)]


def stored(home):
    return b"".join(file.read_bytes() for file in (home / "indexes").iterdir())


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("SAYSO_EMBEDDINGS", "off")
    write(tmp_path / "shop", SHOP)
    index = CodeIndex(tmp_path / "shop")
    yield index
    index.close()


@pytest.mark.parametrize("query", ["where do we send emails", "send_invoice_email", "sendInvoiceEmail", "billing"])
def test_words_find_an_identifier_or_a_path_with_its_lines(index, query):
    [hit] = index.search(query)
    assert (hit.path, hit.start, hit.end) == ("billing/invoices.py", 1, 4)
    assert index.report(query).startswith("billing/invoices.py:1-4\n     1  import os\n     3  def sendInvoiceEmail")


@pytest.mark.parametrize("query", ["check_password", "who calls check_password()"])
def test_a_name_s_definition_comes_before_its_uses(index, query):
    write(index.root, {"check/password.py": "check_password(a)\n" * 200})
    assert paths(index, query)[:2] == ["auth.py", "check/password.py"]


def test_results_follow_each_edit_even_with_the_same_size_and_time(index):
    file = index.root / "images.py"
    then = file.stat()
    for word in ("alpha", "bravo", "delta"):
        file.write_text(f"{word} = 1\n")
        os.utime(file, ns=(then.st_atime_ns, then.st_mtime_ns))
        assert [hit.text for hit in index.search("alpha bravo delta shrink")] == [f"{word} = 1"]
    file.write_text("\n\ndelta = 1\n")
    assert index.search("delta")[0].start == 3
    file.rename(index.root / "moved.py")
    assert paths(index, "delta") == ["moved.py"]
    (index.root / ".gitignore").write_text("moved.py\n")
    assert paths(index, "delta") == []


@pytest.mark.parametrize("mode", MODES)
def test_secret_ignored_and_outside_files_are_never_shown_or_stored(index, mode, tmp_path, sayso_home):
    hidden = [
        ".env",
        "keys/server.pem",
        ".aws/config",
        "build/out.py",
        "sub/local.txt",
        ".git/config",
        "node_modules/a/b.js",
        "../outside/a",
    ]
    write(index.root, dict.fromkeys(hidden, "needle hunter2\n") | {".github/ci.yml": "needle\n"})
    write(index.root, {".gitignore": "\ufeffbuild/\r\n", "sub/.gitignore": "*.txt\n"})
    for name, target in {"file.py": tmp_path / "outside/a", "folder": tmp_path / "outside", "env.py": ".env"}.items():
        (index.root / name).symlink_to(target)
    os.mkfifo(index.root / "pipe")
    index.refresh()
    found = index.report("needle", mode)
    assert ".github/ci.yml:1" in found and "hunter2" not in found
    assert b"needle" in stored(sayso_home) and b"hunter2" not in stored(sayso_home)
    assert index.report("needle", mode, path=".env") == "No matches."
    for path in ("folder", "..", "/", "missing", "\0"):
        with pytest.raises(ToolFailed, match="inside the workspace"):
            index.report("needle", mode, path=path)


@pytest.mark.parametrize("folder", ["", "sub/"])
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("latin-1"),
        lambda text: text.replace("\n", "\r\n").encode("latin-1"),
    ],
)
def test_a_gitignore_counts_in_full_however_it_was_saved(index, folder, save):
    shown, hidden = ["a/build/b", "keep.log", "plain"], ["first", "build/b", "a/b.log", "x y"]
    write(index.root, {folder + path: "needle" for path in shown + hidden})
    write(index.root, {f"{folder}.gitignore": save("first\n# café\n\n[z-a]\n/build/\n*.log \n!keep.log\nx y\n")})
    assert sorted(paths(index, "needle")) == [folder + path for path in shown]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("verdict", ["deny", "ask"])
@pytest.mark.parametrize("tool", ["read_file", "search_code", "*"])
def test_a_rule_on_reading_a_file_keeps_it_out_of_a_search(index, mode, verdict, tool):
    rule = f'[[rule]]\ntool = "{tool}"\nwhen = "args.path.startsWith(\'hr\')"\nverdict = "{verdict}"\n'
    write(index.root, {"sayso.toml": rule, "hr/pay.txt": "needle hunter2\n", "z.txt": "a needle among other words\n"})
    with Desk(index.root) as desk:
        found = desk.do("search_code", query="needle", mode=mode, limit=1)
        assert found.startswith("z.txt:1") and "hr" not in found and "more" not in found
        assert desk.do("search_code", query="hunter2", mode=mode) == desk.do("search_code", query="qqq", mode=mode)


def test_approving_a_search_shows_the_files_of_the_rule_that_asked_and_no_others(index):
    rules = '[[rule]]\nverdict = "ask"\n[[rule]]\ntool = "read_file"\nwhen = "args.path == \'b\'"\nverdict = "ask"\n'
    write(index.root, {"sayso.toml": rules, "a": "needle\n", "b": "needle\n"})
    with Desk(index.root) as desk:
        assert desk.do("search_code", query="needle", mode="exact") == "a:1: needle"


def test_sayso_s_own_state_is_not_searched_when_it_lies_in_the_workspace(index, monkeypatch):
    monkeypatch.setenv("SAYSO_HOME", str(index.root / "state"))
    write(index.root, {"state/undo/copy": "needle"})
    assert index.report("needle") == index.report("needle", "exact") == "No matches."


def test_binary_huge_and_undecodable_files_are_left_out_and_counted(index):
    write(index.root, {"a.png": b"needle\0", "big.txt": "needle\n" * 200_000, "old.txt": b"needle caf\xe9\n"})
    assert str(index.refresh()) == (
        "Indexed 3 files by keyword. Left out: 1 binary, 1 huge, 1 undecodable. SAYSO_EMBEDDINGS is off."
    )
    assert paths(index, "needle") == []
    assert index.report("needle caf", "exact") == "old.txt:1: needle caf\ufffd"


def test_a_file_whose_name_is_not_text_does_not_stop_a_search(index):
    write(index.root, {os.fsdecode(b"caf\xe9.py"): "needle\n"})
    assert paths(index, "shrink") == ["images.py"]
    assert index.report("shrink", "exact").startswith("images.py:1")


@pytest.mark.parametrize(
    ("mode", "query"), [("ranked", "shrink"), ("exact", "photo):\n  "), ("regex", r"^def shr.*:$")]
)
def test_crlf_and_a_byte_order_mark_change_nothing(index, mode, query):
    clean = index.report(query, mode)
    write(index.root, {"images.py": "\ufeff" + SHOP["images.py"].replace("\n", "\r\n")})
    assert index.report(query, mode) == clean != "No matches."


@pytest.mark.parametrize("mode", MODES)
def test_a_path_narrows_the_search(index, mode):
    write(index.root, {"billing2/more.py": "import sys\n"})
    found = index.report("import", mode, path="billing/")
    assert "billing/invoices.py" in found and "billing2" not in found


def test_exact_search_takes_text_as_it_is_and_says_when_there_is_more(index):
    assert index.report("resize(64", "exact") == "images.py:2:     return photo.resize(64, 64)"
    assert index.report("re.ize", "exact") == "No matches."
    assert index.report("^", "regex", path="auth.py").count("auth.py") == 2
    *lines, last = index.report("return", "exact", limit=2).split("\n")
    assert [line.split(": ")[0] for line in lines] == ["auth.py:2", "billing/invoices.py:4"] and "more" in last


def test_a_long_line_is_cut_round_its_match(index):
    write(index.root, {"min.js": "x" * 90_000 + " needle " + "y" * 90_000})
    found = index.report("needle", "exact")
    assert "x needle y" in found and len(found) < 400
    assert len(index.report("needle")) < 400


def test_a_bad_pattern_is_explained_and_a_hard_one_ends(index):
    with pytest.raises(ToolFailed, match=r"missing \): \(a"):
        index.report("(a", "regex")
    write(index.root, {"a.txt": "a" * 5000 + "!"})
    assert index.report("^(a+)+$", "regex") == "No matches."


def test_interrupted_indexing_keeps_its_work(index):
    write(index.root, {f"many/{n}.py": f"value{n} = 1" for n in range(120)})
    time.sleep(0.05)  # so that the files' stamps can be trusted

    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.refresh(interrupt)
    seen = []
    assert CodeIndex(index.root).refresh(lambda *step: seen.append(step)).files == 123
    assert seen[:2] == [("Indexing files", 50, 73), ("Indexing files", 73, 73)]


def test_a_search_that_cannot_wait_for_the_whole_index_says_so_and_shows_nothing_stale(index, monkeypatch):
    write(index.root, {f"many/{n:03}.py": "before" for n in range(60)})
    index.refresh()
    write(index.root, {f"many/{n:03}.py": "after" for n in range(60)})
    monkeypatch.setattr("sayso.workspace.index.index._PATIENCE_SECONDS", 0)
    found = index.report("before")
    assert found.startswith("No matches.") and "not indexed yet" in found


@pytest.mark.parametrize("mode", MODES)
def test_a_search_ends_when_the_gate_asks_its_tool_to_stop(index, mode):
    caller = callers.Caller()
    caller.stop()
    with pytest.raises(ToolFailed, match="stopped"):
        callers.in_thread(lambda: index.report("password", mode), caller).result()


def test_searches_from_many_threads_and_indexes_agree(index):
    indexes = [index, index, *(CodeIndex(index.root) for _ in range(6))]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda each: paths(each, "password"), indexes)) == [["auth.py"]] * 8


def test_a_damaged_index_is_rebuilt(index, sayso_home):
    index.refresh()
    next((sayso_home / "indexes").glob("*.db")).write_bytes(b"not a database" * 999)
    with pytest.raises(ToolFailed, match="damaged"):
        index.search("password")
    assert paths(index, "password") == ["auth.py"]


def test_a_model_that_cannot_be_loaded_leaves_keyword_search_working(index, monkeypatch, tmp_path):
    monkeypatch.setenv("SAYSO_EMBEDDINGS", str(tmp_path / "no-model"))
    assert index.refresh().notice
    assert paths(index, "password") == ["auth.py"]


def test_meaning_finds_code_that_shares_no_word_and_only_new_chunks_are_embedded(index, monkeypatch):
    assert paths(index, "make a picture smaller") == []
    use_the_model(monkeypatch)
    assert str(index.refresh()) == "Indexed 3 files by keyword and meaning."
    assert paths(index, "make a picture smaller")[0] == "images.py"
    assert paths(index, "=>") == []
    write(index.root, {"images.py": "\n\n" + SHOP["images.py"], "auth.py": "def log_in(): ..."})
    seen = []
    index.refresh(lambda *step: seen.append(step))
    assert seen[-1] == ("Embedding chunks", 1, 1)


def test_a_search_does_not_wait_for_vectors_and_gains_them_later(index, monkeypatch):
    use_the_model(monkeypatch)
    go, embed = threading.Event(), Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, text: go.wait() and embed(self, text))
    try:
        assert paths(index, "password") == ["auth.py"]
    finally:
        go.set()
    while not (found := paths(index, "make a picture smaller")):
        time.sleep(0.01)
    assert found[0] == "images.py"


def test_a_process_ends_cleanly_while_vectors_are_being_made(index, monkeypatch):
    use_the_model(monkeypatch)
    write(index.root, {f"many/{n}.py": "some words here " * 50 for n in range(300)})
    code = "import sys; from sayso.workspace.index import CodeIndex; CodeIndex(sys.argv[1]).search('words')"
    done = subprocess.run([sys.executable, "-c", code, index.root], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
