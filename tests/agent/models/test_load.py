import os
import subprocess
import sys

import pytest

from sayso.agent.models import load
from sayso.records.errors import SetupError
from sayso.records.messages import UserMessage
from tests.providers import KINDS, Provider


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("spec", [None, " ", "gpt-5", "openai:", "gemini:flash"])
def test_without_a_model_it_says_what_to_set(spec):
    with pytest.raises(SetupError, match=r"SAYSO_MODEL.*ANTHROPIC_API_KEY.*OPENAI_API_KEY.*OPENAI_BASE_URL"):
        load(spec)


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_key_is_named_at_once(kind):
    with pytest.raises(SetupError, match=f"{kind.upper()}_API_KEY"):
        load(f"{kind}:any")


def test_a_local_server_needs_no_key_and_a_name_may_hold_colons(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:11434/v1")
    assert load("OpenAI:qwen3:8b").name == "openai:qwen3:8b"


@pytest.mark.parametrize(
    ("name", "value"),
    [("SAYSO_CONTEXT_TOKENS", "8k"), ("SAYSO_REPLY_TOKENS", "0"), ("OPENAI_BASE_URL", "localhost:80")],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv("OPENAI_API_KEY", "any")
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=name):
        load("openai:any")


@pytest.mark.parametrize("key", ["sk-first\nsecond", "sk-first\u200bsecond"])
def test_a_badly_pasted_key_is_named_and_never_quoted(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(SetupError, match="OPENAI_API_KEY") as refusal:
        load("openai:any")
    assert "first" not in str(refusal.value)


@pytest.mark.parametrize("kind", KINDS)
async def test_the_environment_chooses_the_model_and_its_limits(kind, monkeypatch):
    with Provider(kind, "Hi.") as provider:
        for name, value in (provider.env | {"SAYSO_CONTEXT_TOKENS": "8192", "SAYSO_REPLY_TOKENS": "500"}).items():
            monkeypatch.setenv(name, f"{value}\r\n")
        model = load()
        assert [item async for item in model.stream("", [UserMessage("Hello")], [])][-1].text == "Hi."
    assert (model.context_tokens, provider.requests[0]["max_tokens"]) == (8192, 500)


def test_loading_imports_no_sdk():
    code = "import sys; from sayso.agent.models import load; load('openai:a'); print('openai' in sys.modules)"
    environment = os.environ | {"OPENAI_API_KEY": "any"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False\n"
