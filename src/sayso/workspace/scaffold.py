"""The files of a new project: small, with one passing test, and nothing to download but the build tool's own parts."""

import keyword
import re
import sys
from string import Template

from sayso.records.errors import ToolFailed

_PYTHON = {
    "pyproject.toml": """\
[build-system]
requires = ["setuptools>=64"]
build-backend = "setuptools.build_meta"

[project]
name = "$name"
version = "0.1.0"
requires-python = ">=3.10"

[tool.setuptools.packages.find]
include = ["$package*"]
""",
    "$package/__init__.py": """\
def greet(name: str) -> str:
    return f"Hello, {name}!"
""",
    "$package/__main__.py": """\
from $package import greet

print(greet("world"))
""",
    "tests/__init__.py": "",
    "tests/test_greet.py": """\
import unittest

from $package import greet


class GreetTest(unittest.TestCase):
    def test_greets_by_name(self):
        self.assertEqual(greet("Ada"), "Hello, Ada!")
""",
    ".gitignore": "__pycache__/\n*.egg-info/\n.venv/\nbuild/\ndist/\n",
    "README.md": "# $name\n\nRun it with `python -m $package`, and test it with `python -m unittest`.\n",
}

_NODE = {
    "package.json": """\
{
  "name": "$lower",
  "version": "0.1.0",
  "private": true,
  "type": "module",
  "scripts": {
    "start": "node src/main.js",
    "test": "node --test"
  }
}
""",
    "src/greet.js": """\
export function greet(name) {
  return `Hello, $${name}!`;
}
""",
    "src/main.js": """\
import { greet } from "./greet.js";

console.log(greet("world"));
""",
    "test/greet.test.js": """\
import assert from "node:assert/strict";
import test from "node:test";

import { greet } from "../src/greet.js";

test("greets by name", () => {
  assert.equal(greet("Ada"), "Hello, Ada!");
});
""",
    ".gitignore": "node_modules/\n",
    "README.md": "# $name\n\nRun it with `npm start`, and test it with `npm test`.\n",
}

_JAVA = {
    "pom.xml": """\
<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId>
  <artifactId>$name</artifactId>
  <version>0.1.0</version>

  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
""",
    "src/main/java/com/example/App.java": """\
package com.example;

public class App {
    static String greet(String name) {
        return "Hello, " + name + "!";
    }

    public static void main(String[] args) {
        System.out.println(greet("world"));
    }
}
""",
    "src/test/java/com/example/AppTest.java": """\
package com.example;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class AppTest {
    @Test
    public void greetsByName() {
        assertEquals("Hello, Ada!", App.greet("Ada"));
    }
}
""",
    ".gitignore": "target/\n",
    "README.md": "# $name\n\nBuild and test with `mvn package`, then run `java -cp target/classes com.example.App`.\n",
}

_KINDS = {"python": _PYTHON, "node": _NODE, "java": _JAVA}


def project_files(name: str, kind: str) -> dict[str, str]:
    """Each file's text by its path inside the project's folder. Raises `ToolFailed` for a bad name or kind."""
    if kind not in _KINDS:
        raise ToolFailed(f"There is no {kind!r} project. The kinds are {', '.join(_KINDS)}.")
    if not re.fullmatch(r"[A-Za-z]([\w-]{0,62}[A-Za-z0-9])?", name, re.ASCII):
        raise ToolFailed(
            f"{name!r} cannot name a project. Use up to 64 letters, digits, hyphens and underscores, "
            "starting with a letter and ending with a letter or digit."
        )
    package = name.lower().replace("-", "_")
    if kind == "python" and (keyword.iskeyword(package) or package in {*sys.stdlib_module_names, "test", "tests"}):
        package += "_app"
    names = {"name": name, "lower": name.lower(), "package": package}
    return {Template(path).substitute(names): Template(text).substitute(names) for path, text in _KINDS[kind].items()}
