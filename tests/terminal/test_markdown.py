import io

import pytest
from rich.console import Console

from sayso.terminal import markdown
from sayso.terminal.markdown import MarkdownStream

ANSWER = """# Title

Some **bold** text with List<String> and a [link](https://example.org).

1. one

   more of one
2. two

```python
def f():

    return 1
```

| a | b |
|---|---|
| 1 | 2 |

The end."""


def streamed(text, size, width=100):
    console = Console(file=io.StringIO(), width=width)
    stream = MarkdownStream(console.print)
    for start in range(0, len(text), size):
        stream.feed(text[start : start + size])
    stream.close()
    return "\n".join(line.rstrip() for line in console.file.getvalue().split("\n"))


def test_pieces_of_any_size_give_the_same_page():
    page = streamed(ANSWER, 1)
    assert page == streamed(ANSWER, 7) == streamed(ANSWER.replace("\n", "\r\n"), 10_000)
    assert "Some bold text with List<String> and a link (https://example.org)." in page
    assert "  def f():\n\n      return 1\n" in page
    assert "\n\n\n" not in page
    assert page.endswith("The end.\n")


def test_escape_codes_are_shown_however_they_are_spelt():
    page = streamed("a\x1b[2Jb &#x202e;c &rlm; `\x9b` [x](http://h/\x1b)\n\n```\n\x1b]0;t\x07\n```", 3)
    assert r"a\x1b[2Jb &#x202e;c" in page
    assert not set(page) & set("\x1b\x9b\x07\u202e\u200f")


def test_link_cannot_spell_an_escape_code_with_percent_signs():
    assert streamed("<http://h/%1b[2J%C2%9B%E2%80%AE>", 3).startswith(r"http://h/\x1b[2J\x9b\u202e (")


@pytest.mark.parametrize("width", [24, 100])
@pytest.mark.parametrize("depth", [9, 10, 60])
@pytest.mark.parametrize(("indent", "mark"), [("  ", "- "), ("   ", "1. "), (">", "> # ")])
def test_no_word_is_lost_however_deep_it_is_nested(indent, mark, depth, width):
    words = [f"w{level}x" for level in range(depth)]
    text = "".join(f"{indent * level}{mark}{word}\n" for level, word in enumerate(words)) + f"{mark}last"
    page = "".join(streamed(text, 50, width).split())
    assert [word for word in [*words, "last"] if word not in page] == []


def test_no_word_is_lost_from_a_row_with_more_cells_than_its_heading():
    assert "optional" in streamed("| type | note |\n|---|---|\n| `str | None` | optional |", 5)


@pytest.mark.parametrize("width", [16, 24, 40, 80])
@pytest.mark.parametrize("columns", [1, 2, 3, 7, 12, 30])
@pytest.mark.parametrize("cell", ["z" * 45, "名" * 9 + " z"])
@pytest.mark.parametrize("start", ["", "> "])
def test_no_letter_is_lost_from_a_table_wider_than_the_screen(start, cell, columns, width):
    text = "".join(f"{start}|{f' {each} |' * columns}\n" for each in (cell, "-", cell))
    page = streamed(text, 50, width)
    assert [page.count(letter) for letter in "z名"] == [text.count(letter) for letter in "z名"]


def test_table_with_a_long_word_is_still_drawn():
    page = streamed("| file | change |\n|-|-|\n| `src/sayso/terminal/a_long_module_name.py` | a test |", 5, 40)
    assert not set(page) & set("|`…")


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\n   more\n\n"])
def test_list_numbered_one_throughout_counts_on(gap):
    page = streamed(f"1. item{gap}" * 40 + "\nNext:\n\n1. item\n", 5)
    assert [int(line.split()[0]) for line in page.split("\n") if "item" in line] == [*range(1, 41), 1]


def test_item_that_counts_on_to_ten_keeps_what_is_nested_in_it():
    assert streamed("1. a\n\n" * 9 + "1. ten\n   - sub\n", 5) == streamed("1. a\n\n" * 9 + "10. ten\n    - sub\n", 5)


def test_address_is_shown_once_unless_the_link_says_something_else():
    page = streamed("<https://a.example/_x_> <b@example.org> [https://c.example](https://d.example)", 5)
    assert page == "https://a.example/_x_ b@example.org https://c.example (https://d.example)\n"


def test_image_shows_where_it_leads():
    assert "the plan (docs/plan.png)" in streamed("See ![the plan](docs/plan.png).", 5)


def test_every_kind_of_markup_is_drawn_and_not_left_as_written():
    text = "## a ##\nb\n===\n* c\n+ d\n\n  7) e\n> f\n___\n~~~py x\ng\n~~~\n| h |\n|:-:|\n| i \\| j |\n**k**"
    assert not set(streamed(text, 5)) & set("#=*+)>_~:\\")


@pytest.mark.parametrize("mark", ["- ", "1. "])
def test_code_that_opens_a_list_item_leaves_later_code_as_code(mark):
    indent = " " * len(mark)
    page = streamed(f"{mark}```sh\n{indent}ls\n{indent}```\n\nThen:\n\n```\na\n\n# b\n__init__\n```", 5)
    assert "  a\n\n  # b\n  __init__\n" in page


def test_long_code_block_is_drawn_as_it_arrives_and_joins_up():
    lines = [f"x{n} = {n}" if n % 4 else "" for n in range(1, 100)]
    drawn = []
    MarkdownStream(drawn.append).feed("```python\n" + "\n".join(lines))
    assert len(drawn) > 3
    assert [line.strip() for line in streamed("```python\n" + "\n".join(lines) + "\n```", 5).splitlines()] == lines


@pytest.mark.parametrize("piece", ["word ", "- item\n", "A paragraph.\n\n", "| a | b |\n"])
def test_work_for_each_piece_does_not_grow_with_the_answer(piece, monkeypatch):
    parsed = []
    monkeypatch.setattr(markdown, "_Block", lambda text, start=0: parsed.append(text))
    stream = MarkdownStream(lambda block: None)
    for _ in range(3000):
        stream.feed(piece)
        stream.tail()
    assert max(map(len, parsed)) <= 2000
