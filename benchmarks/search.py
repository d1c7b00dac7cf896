"""Code search on the installed mypy package: its speed, and how often the right file is among the first five results.

The questions are model-labelled, and were written before the search was. The ranking was tuned on those about pip.
`--embed` also measures search by meaning, which first spends some minutes making vectors.
"""

import argparse
import os
import shutil
import statistics
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import duration, scratch, timed
from sayso.workspace.index import CodeIndex


def questions(package: str) -> list[list[str]]:
    lines = (Path(__file__).parent / "questions" / f"{package}.tsv").read_text().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def ask(index: CodeIndex, package: str, kind: str) -> None:
    asked = questions(package)
    if gone := [path for _, path in asked if not (index.root / path).is_file()]:
        print(f"search: this version of {package} has no {', '.join(gone)}, which count as misses")
    found = [(path, [hit.path for hit in index.search(question, 5)]) for question, path in asked]
    in_five, first = sum(path in hits for path, hits in found), sum([path] == hits[:1] for path, hits in found)
    print(f"search, {kind}: right file in the first five for {in_five} of {len(asked)} questions, first for {first}")
    times = [timed(partial(index.search, question)) for question, _ in asked]
    median, most = duration(statistics.median(times)), duration(max(times))
    print(f"search, {kind}: a query, which checks every file for changes: {median}, at most {most}")


def edit(index: CodeIndex, kind: str) -> None:
    """A new function at the top of the longest file, which moves all of that file's chunks."""
    file = max(index.root.rglob("*.py"), key=lambda file: file.stat().st_size)
    original, times = file.read_bytes(), []
    for number in range(9):
        file.write_bytes(b"def added_%d():\n    pass\n" % number + b"\n" * number + original)
        times.append(timed(index.refresh))
    file.write_bytes(original)
    lines = original.count(b"\n")
    print(f"search, {kind}: a refresh after one edit of a {lines:,}-line file: {duration(statistics.median(times))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", nargs="?", default="mypy", choices=["mypy", "pip"])
    parser.add_argument("--embed", action="store_true")
    options = parser.parse_args()
    with scratch() as folder:
        root = shutil.copytree(Path(find_spec(options.package).origin).parent, folder / options.package)
        lines = sum(file.read_bytes().count(b"\n") for pattern in ("*.py", "*.pyi") for file in root.rglob(pattern))
        index = CodeIndex(root)
        os.environ["SAYSO_EMBEDDINGS"] = "off"
        built = timed(index.refresh)
        summary = index.refresh()
        print(f"search: {options.package} {version(options.package)}, {lines:,} lines, {summary.files:,} files")
        print(f"search, keywords: building the index of {summary.chunks:,} chunks: {duration(built)}")
        ask(index, options.package, "keywords")
        edit(index, "keywords")
        scan = timed(partial(index.report, "no such text", "exact"))
        print(f"search, exact: text that is nowhere: {duration(scan)}")
        if options.embed:
            del os.environ["SAYSO_EMBEDDINGS"]
            built = timed(index.refresh)
            if notice := index.refresh().notice:
                raise SystemExit(notice)
            print(f"search, with meaning: building the index: {duration(built)}")
            ask(index, options.package, "with meaning")
            edit(index, "with meaning")


if __name__ == "__main__":
    main()
