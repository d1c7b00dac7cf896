"""Sentence vectors from a small local model, which `sayso[semantic]` runs on onnxruntime."""

import os
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from sayso.records.errors import SetupError

_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MOST_TOKENS = 128  # the length on which the default model was trained


def model_name() -> str:
    """A model on the Hugging Face hub, a folder with the same layout, or `off`."""
    return os.environ.get("SAYSO_EMBEDDINGS", "").strip() or "Xenova/all-MiniLM-L6-v2"


class Embedder:
    """Turns text into vectors of one byte a dimension. Safe to share between threads."""

    def __init__(self, tokenizer: str, model: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or the import itself starts to report to Microsoft
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()  # Windows has a second channel
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(1, (os.cpu_count() or 1) // 2)  # it works beside the user, not instead
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        settings = Tokenizer.from_file(tokenizer)
        settings.padding, settings.truncation = None, Truncation(_MOST_TOKENS)
        self._tokenizer = settings.compile()

    def embed(self, text: str) -> bytes:
        # One text a run: a batch is no faster on a CPU, and a quantised model's result would depend on its company.
        import numpy as np

        ids = np.array([self._tokenizer.encode(text[: 16 * _MOST_TOKENS].encode(errors="replace").decode()).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, {name: given[name] for name in self._inputs})[0][0].mean(axis=0)
        return bytes(np.rint(mean * (127 / np.abs(mean).max())).astype(np.int8))

    def similarities(self, query: str, vectors: Sequence[bytes]) -> list[float]:
        """The cosine between the query and each vector."""
        import numpy as np

        rows = np.frombuffer(b"".join([self.embed(query), *vectors]), np.int8).reshape(len(vectors) + 1, -1)
        matrix = rows.astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
        cosines: list[float] = (np.einsum("ij,j->i", matrix[1:], matrix[0]) / (lengths[1:] * lengths[0])).tolist()
        return cosines


def embedder(*, download: bool = False) -> Embedder:
    """The model. Only `download` reaches the network. Raises `SetupError` with the reason why there is none."""
    name = model_name()
    if name.lower() == "off":
        raise SetupError("SAYSO_EMBEDDINGS is off.")
    if not all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers"))):
        raise SetupError("Install sayso's `semantic` extra to search by meaning too.")
    try:
        return _load(*(_fetch(name, file, download) for file in _FILES))
    except Exception as error:  # the hub, the tokenizer and the runtime share no narrower base
        reason = " ".join(str(error).split())[:200]
        raise SetupError(f"Cannot load the embedding model {name}: {reason}") from error


_load = cache(Embedder)


def _fetch(name: str, file: str, download: bool) -> str:
    if (folder := Path(name).expanduser()).is_absolute():  # a relative name could be a folder that a repository plants
        return str(folder / file)
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, file), str):
        return cached
    if not download:
        raise FileNotFoundError("it is not downloaded yet")
    return huggingface_hub.hf_hub_download(name, file)
