import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import pytest

from sayso import ToolFailed
from sayso.workspace.scaffold import project_files


def create(folder, name, kind):
    for path, text in project_files(name, kind).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def run(folder, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(("name", "package"), [("My-App", "my_app"), ("json", "json_app"), ("class", "class_app")])
def test_a_python_project_runs_and_passes_its_test(tmp_path, name, package):
    create(tmp_path, name, "python")
    assert tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]["name"] == name
    assert run(tmp_path, sys.executable, "-m", package) == "Hello, world!\n"
    assert "Ran 1 test" in run(tmp_path, sys.executable, "-m", "unittest")


def test_a_node_project_runs_and_passes_its_test(tmp_path):
    create(tmp_path, "My-App", "node")
    assert run(tmp_path, "node", "src/main.js") == "Hello, world!\n"
    assert "pass 1" in run(tmp_path, "node", "--test")


def test_a_java_project_compiles_and_runs(tmp_path):
    create(tmp_path, "my-app", "java")
    assert ElementTree.parse(tmp_path / "pom.xml").findtext("{*}artifactId") == "my-app"
    run(tmp_path, "javac", "-d", "out", "src/main/java/com/example/App.java")
    assert run(tmp_path, "java", "-cp", "out", "com.example.App") == "Hello, world!\n"


@pytest.mark.parametrize("name", ["", "../up", "a/b", "1st", "two words", 'a"b', "app\n", "end-", "é", "x" * 65])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ToolFailed, match="cannot name a project"):
        project_files(name, "python")


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(ToolFailed, match="python, node, java"):
        project_files("app", "cobol")
