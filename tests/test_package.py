import ast
import inspect
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

import sayso
from sayso import gate
from sayso.records import errors
from tests.needs import ROOT
from tests.postgres import free_port


def test_the_public_names_are_pinned():
    assert [getattr(sayso, name).__name__ for name in sayso.__all__] == [
        "Agent",
        "ApprovalPending",
        "Conflict",
        "Gate",
        "Preview",
        "Principal",
        "Reconciled",
        "SaysoError",
        "Stopped",
        "ToolContext",
        "ToolFailed",
        "Unavailable",
    ]


def test_every_refusal_is_a_sayso_error():
    assert all(issubclass(kind, sayso.SaysoError) for _, kind in inspect.getmembers(errors, inspect.isclass))


def test_aio_offers_every_method_that_can_block():
    public = {name for name, _ in inspect.getmembers(gate.Gate, inspect.isfunction) if not name.startswith("_")}
    assert public - set(dir(gate.Gate().aio)) == {"acting_as", "add", "close", "diverted", "guard", "now", "tool"}


@pytest.mark.parametrize(
    "program", ["import sayso.policy", "import sayso; sayso.Gate().tool(name='t')(lambda n: n)"], ids=["policy", "gate"]
)
def test_heavy_libraries_load_only_when_they_are_used(program, sayso_home):
    listing = f"{program}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert {"pydantic", "rich", "asyncio", "openai", "anthropic", "psycopg"}.isdisjoint(loaded)
    assert list(sayso_home.iterdir()) == []


def libraries_imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            yield from {module.partition(".")[0] for module in modules} - {"sayso", *sys.stdlib_module_names}


def test_the_declared_libraries_are_those_that_the_source_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {re.match(r"[\w-]+", requirement)[0] for group in groups for requirement in group}
    providers = {
        module: {name.lower().replace("_", "-") for name in names} for module, names in packages_distributions().items()
    }
    imported = {module for file in ROOT.glob("src/**/*.py") for module in libraries_imported_by(file)}
    assert {module for module in imported if not providers[module] & declared} == {"psycopg_pool"}  # psycopg[pool]
    assert declared - {name for module in imported for name in providers[module]} == {
        "langchain",  # pinned, since the adapter knows its middleware
        "python-multipart",  # FastAPI reads forms with it
        *("anthropic", "openai", "tree-sitter-bash"),  # loaded by name
    }


@pytest.mark.parametrize(
    ("library", "program", "extra"),
    [
        ("psycopg", "main(['pending', '--db', 'postgresql:///none'])", "postgres"),
        ("fastapi", "main(['serve'])", "server"),
        ("fastapi", "import sayso.server", "server"),
        ("mcp", "main(['mcp', '--', 'true'])", "mcp"),
        ("mcp", "main(['run', 'Hello', '--model', 'openai:any'])", "mcp"),
        ("agents", "import sayso.adapters.openai_agents", "openai-agents"),
        ("langchain_core", "import sayso.adapters.langchain", "langchain"),
        ("pydantic_ai", "import sayso.adapters.pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_extra_is_named_with_its_remedy(library, program, extra, sayso_home, tmp_path, monkeypatch):
    (sayso_home / "mcp.json").write_text('{"mcpServers": {"one": {"command": "true"}}}')
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}")
    without = f"import sys; sys.modules[{library!r}] = None; from sayso.cli import main; {program}"
    said = subprocess.run([sys.executable, "-c", without], cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"pip install '.[{extra}]'" in said.splitlines()[-1]
