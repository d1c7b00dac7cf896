"""Language models. A provider's SDK is imported at first use, or by `warm()`."""

import os

from sayso.agent.models.base import Delta, Model, ToolSpec
from sayso.records.errors import SetupError

__all__ = ["Delta", "Model", "ToolSpec", "load"]

_CHOICES = (
    "Set SAYSO_MODEL to anthropic:NAME, with ANTHROPIC_API_KEY, or to openai:NAME, with OPENAI_API_KEY. "
    "For another OpenAI-compatible server, also set OPENAI_BASE_URL (for Ollama, http://localhost:11434/v1)."
)


def load(spec: str | None = None) -> Model:
    """The model named `openai:NAME` or `anthropic:NAME`, by default in SAYSO_MODEL. Raises `SetupError`."""
    spec = (spec or os.environ.get("SAYSO_MODEL", "")).strip()
    if not spec:
        raise SetupError(f"No model is set. {_CHOICES}")
    provider, _, name = (part.strip() for part in spec.partition(":"))
    if name and provider.lower() == "openai":
        from sayso.agent.models.openai import OpenAIModel

        return OpenAIModel(name)
    if name and provider.lower() == "anthropic":
        from sayso.agent.models.anthropic import AnthropicModel

        return AnthropicModel(name)
    raise SetupError(f"{spec!r} does not name a provider and a model. {_CHOICES}")
