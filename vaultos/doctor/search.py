"""Checks of the index and the embedding model. Nothing is built or downloaded."""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from filelock import Timeout

from vaultos.doctor.checks import Setup, counted, first_few
from vaultos.errors import MissingExtra
from vaultos.findings import Finding, failure, ok, warning
from vaultos.index.build.backlog import describe_waiting
from vaultos.index.build.refresh import DELIBERATE_SKIPS
from vaultos.index.build.store import FORMAT, FolderPointer, IndexDamaged, Store, storage_errors
from vaultos.index.local import LocalIndex
from vaultos.index.vectors.embedders import ONNX_FILES, EmbedderError, choose_embedder

_BUILD = "Run `vaultos index`."


def index(setup: Setup) -> Iterator[Finding]:
    slot = FolderPointer(setup.real_config.index_folder(setup.vault.root), "keywords", FORMAT)
    if not (folder := slot.current()):
        why = "is of another version, or damaged" if slot.made_by() else "is not built yet"
        yield warning(f"The index {why}, so the next search will be slow.", _BUILD)
        return
    try:  # first, because the index itself would replace a damaged store
        with slot.lock.acquire(timeout=1), storage_errors():
            Store(folder).check()
    except Timeout:
        yield ok("It is being updated just now.")
        return
    except IndexDamaged as damage:
        yield failure(f"The index is damaged: {damage}.", f"{_BUILD} It is rebuilt from the notes.")
        return
    with closing(LocalIndex(setup.vault, setup.real_config)) as opened:
        state = opened.status()
    yield ok(f"{counted(state.notes, 'note')}, last scanned {state.last_scan or 'in part'}.")
    if state.pending:
        yield warning(f"{counted(state.pending, 'passage')} can be found by keyword only.", _BUILD)
    if left_out := sorted(
        path for path, why in state.skipped.items() if why not in DELIBERATE_SKIPS
    ):
        yield warning(f"Left out: {first_few(left_out)}.", "`vaultos status` says why.")
    for unread in describe_waiting(state.skipped):
        yield warning(*unread)


def embeddings(setup: Setup) -> Iterator[Finding]:
    embedder = choose_embedder(setup.config)
    model = embedder.model
    if missing := embedder.missing_libraries():
        yield warning(
            missing,
            "Keywords still work. 'Computers' in docs/start/install.md says where all of it does.",
        )
    elif embedder.kind == "openai":
        variable = embedder.settings.text("key_env")
        if variable and not setup.config.secret(variable):
            yield failure(f"{variable} is not set.", f"Add it to {setup.config.env_path}.")
        else:
            yield ok(f"{model} is set up. Its server was not asked, since that may cost money.")
    elif embedder.kind == "sentence-transformers":
        if not find_spec("sentence_transformers"):
            raise MissingExtra(model, "sentence-transformers")
        yield ok(f"{model} is set up. It was not loaded.")
    elif not _is_on_device(model):
        yield warning(
            f"{model} is not on this device, so search is by keyword only.",
            "Run `vaultos index` once while online.",
        )
    else:
        try:
            yield ok(f"{model} works, with {embedder.embed(['tea']).shape[1]} dimensions.")
        except EmbedderError as error:
            yield failure(str(error), "Check [embeddings], or delete the model's cached folder.")


def _is_on_device(model: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    if Path(model).expanduser().is_dir():
        return True
    try:
        return all(isinstance(try_to_load_from_cache(model, name), str) for name in ONNX_FILES)
    except ValueError:  # it is no name on the hub
        return False
