import pytest

from sayso import Principal, settings
from sayso.records.errors import InvalidInput, SetupError


def test_each_limit_is_a_setting(monkeypatch):
    monkeypatch.setenv("SAYSO_MAX_PENDING", " 20\r")
    assert settings.Limits.from_environment() == settings.Limits(max_pending=20)


@pytest.mark.parametrize("text", ["0", "-1", "many", "nan", "inf"])
def test_a_wrong_limit_is_named(monkeypatch, text):
    monkeypatch.setenv("SAYSO_LEASE_SECONDS", text)
    with pytest.raises(SetupError, match="SAYSO_LEASE_SECONDS"):
        settings.Limits.from_environment()


def test_the_workspace_is_the_enclosing_repository(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/src").mkdir()
    assert settings.workspace(tmp_path / "repo/src") == tmp_path / "repo"
    assert settings.workspace(tmp_path) == tmp_path


def test_trust_ends_when_the_content_changes(tmp_path):
    settings.trust(tmp_path / "sayso.toml", b"one")
    assert settings.is_trusted(tmp_path / "sayso.toml", b"one")
    assert not settings.is_trusted(tmp_path / "sayso.toml", b"two")
    assert not settings.is_trusted(tmp_path / "other/sayso.toml", b"one")


@pytest.mark.parametrize("arguments", [("",), ("a\0",), ("a\nb",), ("ana", "finance")])
def test_a_principal_that_could_mislead_is_refused(arguments):
    with pytest.raises(InvalidInput):
        Principal(*arguments)
