"""The models that turn text into vectors, chosen under [embeddings] in config.toml."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaultos.config import NO_TELEMETRY, Config
from vaultos.errors import ConfigError, MissingExtra, VaultosError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Matrix = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_ENGLISH_ONLY = re.compile(r"all-minilm|all-mpnet|multi-qa|e5-\w+-v2|-en\b", re.IGNORECASE)
_SPREAD = re.compile(r"minilm|mpnet", re.IGNORECASE)  # known to put unrelated texts near cosine 0
_MAX_TOKENS = 256
_HUB_SECONDS = 5
_REQUEST_TEXTS = 32  # the lowest limit among common servers


class EmbedderError(VaultosError):
    """The model cannot be used just now. Search goes on by keyword."""


class Embedder:
    """The base of the embedding models. Nothing is loaded before the first `embed`."""

    kind = ""
    is_remote = False
    libraries: tuple[str, ...] = ("lancedb", "pyarrow")  # some computers have no wheel of these

    def __init__(self, config: Config) -> None:
        self.settings = settings = config.settings.table("embeddings")
        self.model = settings.text("model", DEFAULT_MODEL if self.kind == "onnx" else "")
        if not self.model:
            raise ConfigError(f"{settings.where}: name the 'model' for {self.kind}.")
        self.multilingual = settings.flag("multilingual", not _ENGLISH_ONLY.search(self.model))
        self.is_spread = bool(_SPREAD.search(self.model))
        # The space that ends a prefix matters.
        self._query_prefix = str(settings.get("query_prefix") or "")
        self._passage_prefix = str(settings.get("passage_prefix") or "")
        self.signature = f"{self.model} ({self.kind}) {self._passage_prefix}".strip()
        self._loading = threading.Lock()
        self._loaded: Any = None

    def missing_libraries(self) -> str:
        """Why this installation cannot search by vector; empty if it can."""
        if missing := [name for name in self.libraries if not find_spec(name)]:
            return f"Search by meaning is off, since this installation lacks {', '.join(missing)}."
        return ""

    def embed(self, texts: list[str], query: bool = False) -> "Matrix":
        """One unit vector for each text, as the rows of a matrix."""
        prefix = self._query_prefix if query else self._passage_prefix
        with self._model() as loaded:
            return _normalised(self._embed(loaded, [prefix + t for t in texts], query), len(texts))

    def embed_passages(self, passages: list[list[str]]) -> list["Matrix"]:
        """A matrix for each passage, which is given as its title and then its sentences.

        The first row is for the whole passage. A model that can do so adds a row for each sentence.
        """
        return list(self.embed([_joined(parts) for parts in passages])[:, None])

    def token_count(self, word: str) -> int:
        """How many tokens the model splits the word into; 1 if that is unknown."""
        return 1

    @contextmanager
    def _model(self) -> Iterator[Any]:
        try:
            with self._loading:
                self._loaded = self._loaded or self._load()
            yield self._loaded
        except Exception as error:  # each library has its own, with no common base
            raise EmbedderError(
                f"The embedding model {self.model} cannot be used: {first_line(error)}"
            ) from error

    def _load(self) -> Any:
        raise NotImplementedError

    def _embed(self, loaded: Any, texts: list[str], query: bool) -> Any:
        raise NotImplementedError


class OnnxEmbedder(Embedder):
    """A mean-pooled model in the layout of the Xenova repositories, from the hub or a folder."""

    kind = "onnx"
    libraries = (*Embedder.libraries, "onnxruntime")

    def _load(self) -> Any:
        weights, vocabulary = map(self._file, ONNX_FILES)
        os.environ.update(NO_TELEMETRY)
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return tokenizer, onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def embed_passages(self, passages: list[list[str]]) -> list["Matrix"]:
        """Embed each passage once. A sentence's vector is the mean of its tokens, so it is free."""
        import numpy as np

        def embed_one(parts: list[str]) -> "Matrix":
            parts = [self._passage_prefix + parts[0], *parts[1:]]
            tokens, offsets = _run(loaded, _joined(parts))
            rows = [whole := tokens.mean(axis=0)]
            if len(parts) > 2:
                # The special tokens end at offset 0, so they count towards the title.
                owners = np.searchsorted(np.cumsum([len(p) + 1 for p in parts]), offsets[:, 1])
                own = (tokens[owners == number] for number in range(1, len(parts)))
                rows += [each.mean(axis=0) if len(each) else whole for each in own]
            return _normalised(rows, len(rows))

        with self._model() as loaded:
            return self._each(embed_one, passages)

    def token_count(self, word: str) -> int:
        with self._model() as (tokenizer, _):
            return len(tokenizer.encode(word, add_special_tokens=False).ids)

    def _embed(self, loaded: Any, texts: list[str], query: bool) -> Any:
        return self._each(lambda text: _run(loaded, text)[0].mean(axis=0), texts)

    def _each(self, embed_one: Callable[[Any], Any], texts: list[Any]) -> list[Any]:
        """Embed the texts one by one, in threads: no padding, and no dependence on other texts."""
        threads = self.settings.integer("threads", min(4, os.cpu_count() or 1), minimum=1)
        if len(texts) == 1 or threads == 1:
            return list(map(embed_one, texts))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(embed_one, texts))

    def _file(self, name: str) -> str:
        if (folder := Path(self.model).expanduser()).is_dir():
            return str(folder / name)
        import huggingface_hub as hub

        if isinstance(cached := hub.try_to_load_from_cache(self.model, name), str):
            return cached
        try:
            # A download retries for minutes, so first ask once whether the hub answers.
            hub.get_hf_file_metadata(hub.hf_hub_url(self.model, name), timeout=_HUB_SECONDS)
            return str(hub.hf_hub_download(self.model, name))
        except Exception as error:
            raise EmbedderError(
                f"it could not be downloaded ({first_line(error)}). "
                "Run `vaultos index` once while online."
            ) from error


class SentenceTransformersEmbedder(Embedder):
    """Any model that the sentence-transformers library can load."""

    kind = "sentence-transformers"

    def _load(self) -> Any:
        return load_torch_model("SentenceTransformer", self.model, self.settings.text("device"))

    def _embed(self, loaded: Any, texts: list[str], query: bool) -> Any:
        encode = loaded.encode_query if query else loaded.encode_document
        with self._loading:  # its tokenizer cannot be shared between threads
            return encode(texts, show_progress_bar=False)


class EndpointEmbedder(Embedder):
    """A model behind any server that offers OpenAI's /embeddings."""

    kind = "openai"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._config = config
        self._url = self.settings.text("base_url").rstrip("/")
        if not self._url.startswith(("http://", "https://")):
            self.settings.refuse("base_url", "an address such as http://127.0.0.1:11434/v1")
        # An address on this machine may be a proxy, so only the person can say that it is local.
        self.is_remote = not self.settings.flag("local")

    def _load(self) -> Any:
        import httpx2

        return httpx2.Client()

    def _embed(self, loaded: Any, texts: list[str], query: bool) -> Any:
        variable = self.settings.text("key_env")
        key = self._config.secret(variable) if variable else ""
        if variable and not key:
            raise EmbedderError(f"set {variable} in the environment or in {self._config.env_path}.")
        batches = (texts[at : at + _REQUEST_TEXTS] for at in range(0, len(texts), _REQUEST_TEXTS))
        return [row for batch in batches for row in self._request(loaded, batch, key, query)]

    def _request(self, client: Any, texts: list[str], key: str, query: bool) -> list[Any]:
        response = client.post(
            f"{self._url}/embeddings",
            json={"model": self.model, "input": texts},
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=5 if query else 120,
        )
        if not response.is_success:  # its body may repeat the key
            raise EmbedderError(f"its server answered {response.status_code}. Check [embeddings].")
        rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
        return [row["embedding"] for row in rows]


def choose_embedder(config: Config) -> Embedder:
    kinds = {
        each.kind: each for each in (OnnxEmbedder, SentenceTransformersEmbedder, EndpointEmbedder)
    }
    return kinds[config.settings.table("embeddings").choice("kind", kinds, "onnx")](config)


def load_torch_model(class_name: str, model: str, device: str) -> Any:
    """Load a sentence-transformers model, from the cache if possible, to stay off the network."""
    try:
        import sentence_transformers
    except ImportError as error:
        raise MissingExtra(model, "sentence-transformers") from error
    import_module("transformers.utils.logging").disable_progress_bar()
    make = getattr(sentence_transformers, class_name)
    try:
        return make(model, device=device or None, local_files_only=True)
    except (OSError, ValueError):
        return make(model, device=device or None)


def _run(loaded: Any, text: str) -> tuple[Any, Any]:
    """Each token's vector, and where it starts and ends in the text."""
    import numpy as np

    tokenizer, session = loaded
    encoded = tokenizer.encode(text)
    ids = np.array([encoded.ids], dtype=np.int64)
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    feed = {each.name: given.get(each.name, np.zeros_like(ids)) for each in session.get_inputs()}
    return session.run(None, feed)[0][0], np.array(encoded.offsets)


def _joined(parts: list[str]) -> str:
    return "\n".join(parts)


def _normalised(rows: Any, count: int) -> "Matrix":
    import numpy as np

    vectors = np.asarray(rows, dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
        raise ValueError("it did not give one vector for each text")
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return vectors


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
