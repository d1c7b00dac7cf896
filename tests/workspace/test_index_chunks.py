from hypothesis import given
from hypothesis import strategies as st

from sayso.workspace.index.chunks import chunks


def steps(count, indent):
    return "".join(f"{' ' * indent}step({n})\n" for n in range(count))


def test_a_function_keeps_its_comment_decorator_and_signature():
    one = f"def one():\n{steps(10, 4)}"
    two = f"# Why.\n@cache\nasync def two(\n    a,\n):\n{steps(10, 4)}\n{steps(10, 4)}"
    found = [(chunk.start, chunk.text + "\n", chunk.names) for chunk in chunks(f"{one}\n\n{two}")]
    assert found == [(1, one, ["one"]), (14, two, ["two"])]


def test_a_long_class_is_cut_between_its_methods_and_they_know_its_name():
    text = "class Shop:\n" + "".join(f"    def {name}(self):\n{steps(30, 8)}" for name in ("buy", "sell"))
    assert [(chunk.start, chunk.names) for chunk in chunks(text)] == [(1, ["Shop", "buy"]), (33, ["Shop", "sell"])]


def test_braces_stay_with_their_block():
    parts = [f"/**\n * Doc.\n */\nexport function {name}()\n{{\n{steps(9, 2)}}}" for name in ("a", "b")]
    assert [chunk.text for chunk in chunks("\n".join(parts))] == parts


def test_prose_that_mentions_a_keyword_defines_nothing():
    assert next(chunks("# the class of all things\nx = 1")).names == []


line = st.builds(lambda n, code: " " * n + code, st.integers(0, 12), st.sampled_from(["", "def f():", "}", "# c", "x"]))


@given(st.lists(st.tuples(line, st.integers(1, 70)), max_size=30))
def test_every_line_is_in_one_bounded_chunk_under_its_own_number(runs):
    lines = [text for text, count in runs for _ in range(count)]
    found = [list(enumerate(chunk.text.split("\n"), chunk.start)) for chunk in chunks("\n".join(lines))]
    filled = [[pair for pair in chunk if pair[1].strip()] for chunk in found]
    assert [pair for chunk in filled for pair in chunk] == [pair for pair in enumerate(lines, 1) if pair[1].strip()]
    assert all(0 < len(chunk) < 60 for chunk in filled)
