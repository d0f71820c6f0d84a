import os
import shutil
import sys
from contextlib import closing

import pytest

from tests.index.building.test_refresh import numbered, start
from tests.index.helpers import found, hits, write
from vaultos.config import Config
from vaultos.errors import ConfigError, MissingExtra
from vaultos.index.local import ScanningIndex
from vaultos.index.types import SearchRequest
from vaultos.index.vectors import embeddings


def test_touched_moved_and_renamed_notes_are_not_embedded_again(
    indexed, open_index, endpoint, config
):
    vault, _ = indexed(numbered(20), vectors=True)
    assert len(endpoint.texts) == 20
    for path in numbered(20):
        os.utime(vault.root / path, (1e9, 1e9))
    os.renames(vault.root / "Note 1.md", vault.root / "Moved/Note 1.md")
    os.rename(vault.root / "Note 2.md", vault.root / "Renamed.md")
    index = open_index(vault)
    index.update()
    for old, new, order in (("Note 3.md", "A.md", 1), ("Note 4.md", "B.md", -1)):
        os.rename(vault.root / old, vault.root / new)
        for path in [old, new][::order]:
            index.refresh([path])
    assert index.update().pending == 0
    assert len(endpoint.texts) == 20
    assert found(index, "number2", "semantic")[0] == "Renamed"
    assert not config.index_folder(vault.root).is_relative_to(vault.root)


def test_an_edit_embeds_only_its_passage(indexed, endpoint):
    vault, index = indexed({"Log.md": "# A\nplum\n# B\npear\n"}, vectors=True)
    write(vault, "Log.md", "# A\nplum\n# B\nquince\n")
    index.update()
    assert endpoint.texts[2:] == ["Log > B\nquince"]


def test_newest_notes_come_first_and_a_stop_loses_nothing(make_vault, open_index, endpoint):
    vault = make_vault(numbered(5))
    for age, path in enumerate(numbered(5)):
        os.utime(vault.root / path, (1e9 - age, 1e9 - age))
    index = open_index(vault)
    index.refresh()
    assert index.embed_pending(2) == 3
    assert "no vectors yet" in index.search(SearchRequest("plum", mode="semantic")).warnings[0]
    reports = []
    open_index(vault).update(progress=lambda *report: reports.append(report))
    assert [text[-1] for text in endpoint.texts if "number" in text] == list("01234")
    assert reports[-1] == ("Embedding", 3, 3)
    assert len(found(index, "plum", "semantic")) == 5


def test_another_model_s_vectors_are_announced_and_rebuilt(indexed, open_index, endpoint):
    vault, _ = indexed(numbered(3), vectors=True)
    endpoint.configure("newer")
    endpoint.width = 64
    index = open_index(vault)
    assert index.status().pending == 3
    status = index.update()
    assert (status.pending, status.model) == (0, "newer")
    assert "another model, counting" in status.warnings[0]
    endpoint.width = 32
    assert "another length" in " ".join(index.search(SearchRequest("plum")).warnings)
    assert index.update().pending == 0
    assert hits(index, "plum", "hybrid")[0].similarity


@pytest.mark.parametrize("pattern", ["*/*.lance/data/*", "*/*.lance/_versions/*", "*/*.lance"])
@pytest.mark.parametrize("searches_first", [False, True])
def test_damaged_vectors_are_announced_and_rebuilt(
    indexed, open_index, endpoint, config, pattern, searches_first
):
    vault, _ = indexed(numbered(3), vectors=True)
    for file in config.index_folder(vault.root).glob(pattern):
        shutil.rmtree(file) if file.is_dir() else os.truncate(file, 10)
    index = open_index(vault)
    told = index.search(SearchRequest("plum")) if searches_first else index.update()
    assert "damaged" in told.warnings[0]
    assert index.update().pending == 0
    assert len(found(index, "plum", "semantic")) == 3


def test_unused_vectors_and_fragments_do_not_pile_up(indexed, endpoint, monkeypatch):
    monkeypatch.setattr(embeddings, "_MAX_UNUSED", 3)
    monkeypatch.setattr("vaultos.index.vectors.store._MAX_FRAGMENTS", 2)
    vault, index = indexed(numbered(2), vectors=True)
    for step in range(8):
        write(vault, "Log.md", f"pear {step}")
        index.update()
    stored = index._vector_index.vectors()
    assert len(stored.keys) <= 6
    assert stored.open_table().stats()["fragment_stats"]["num_fragments"] <= 2
    assert found(index, "pear", "semantic")[0] == "Log"


def test_a_large_table_is_searched_through_its_index(indexed, endpoint, monkeypatch):
    monkeypatch.setattr("vaultos.index.vectors.store.MAX_IN_MEMORY", 100)
    monkeypatch.setattr("vaultos.index.vectors.store._MAX_FETCHED", 50)
    notes = {f"{'Plum' if n < 300 else 'Pear'}/{n}.md": n for n in range(400)}
    vault, index = indexed({path: f"{path[:4]} w{n} x{n}" for path, n in notes.items()}, True)
    assert len(list(index._vector_index.vectors().open_table().list_indices())) == 1
    assert found(index, "plum w7 x7", "semantic")[0] == "7"
    pears = hits(index, "plum plum plum pear", "semantic", within=("Pear",))
    assert [hit.path[:4] for hit in pears] == ["Pear"] * 10
    assert found(index, "plum pear", "semantic", within=("Pear/399",)) == ["399"]
    monkeypatch.setattr(embeddings, "_MAX_UNUSED", 3)
    for n in range(100, 200):
        (vault.root / f"Plum/{n}.md").unlink()
    write(vault, "New.md", "quince jelly")
    index.update()
    assert len(index._vector_index.vectors().keys) == 301
    assert all(found(index, f"w{n} x{n}", "semantic")[0] == str(n) for n in (9, 250, 390))
    assert found(index, "quince jelly", "semantic")[0] == "New"
    assert index.related("7").hits[0].similarity


def test_a_failing_endpoint_leaves_keyword_search(indexed, endpoint, monkeypatch):
    endpoint.configure(more='key_env = "LAB_KEY"\nquery_prefix = "query: "')
    monkeypatch.setenv("LAB_KEY", "a-long-secret")
    vault, index = indexed(numbered(2), vectors=True)
    endpoint.status = 500
    for mode in ("hybrid", "semantic"):
        results = index.search(SearchRequest("plum", mode=mode))
        assert len(results.hits) == 2 and "500" in results.warnings[0]
    assert endpoint.texts[2:] == ["query: plum"]
    assert set(endpoint.keys) == {"Bearer a-long-secret"}
    write(vault, "New.md", "pear")
    status = index.update()
    assert (status.pending, index.embed_pending(5)) == (1, 0)
    assert "500" in status.warnings[0]
    endpoint.status = 200
    assert index.update().pending == 0


def test_without_the_model_search_says_so_and_answers_by_keyword(make_vault, endpoint, config):
    config.path.unlink()
    script = """
assert "could not be downloaded" in index.update().warnings[0]
results = index.search(SearchRequest("plum"))
assert len(results.hits) == 2 and "could not be downloaded" in results.warnings[0]
"""
    cache = str(config.folder / "empty")
    hub = f"http://127.0.0.1:{endpoint.server_port}"  # it serves no files
    child = start(make_vault(numbered(2)), script, HF_HUB_CACHE=cache, HF_ENDPOINT=hub)
    assert child.wait(120) == 0


def test_once_the_model_is_cached_the_hub_is_not_asked(indexed, open_index, monkeypatch):
    vault, _ = indexed(numbered(2), vectors=True)
    for name in ("get_hf_file_metadata", "hf_hub_download"):
        monkeypatch.setattr(f"huggingface_hub.{name}", None)
    assert open_index(vault).search(SearchRequest("plum")).warnings == []


def test_bad_settings_and_a_missing_extra_are_named(indexed, config, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    config.path.write_text('[embeddings]\nkind = "sentence-transformers"\nmodel = "any"')
    _, index = indexed(numbered(2))
    assert "sentence-transformers]" in index.update().warnings[0]
    with pytest.raises(MissingExtra, match="Reranking"):
        found(index, "plum", rerank=True)
    config.path.write_text('[embeddings]\nkind = "openai"\nmodel = "any"')
    with pytest.raises(ConfigError, match="base_url"):
        indexed({})


@pytest.mark.full
def test_the_multilingual_model_finds_across_languages(indexed, config):
    config.path.write_text(
        '[embeddings]\nkind = "sentence-transformers"\n'
        'model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"'
    )
    notes = {
        "1.md": "明天下午修理自行车",
        "2.md": "Linsensuppe mit Zwiebeln",
        "3.md": "File the tax.",
    }
    _, index = indexed(notes, vectors=True)
    assert index.status().warnings == []
    assert found(index, "fixing my bike", "hybrid")[0] == "1"
    assert found(index, "扁豆汤", "hybrid")[0] == "2"


@pytest.mark.full
def test_reranking_lifts_the_passage_that_answers(indexed):
    _, index = indexed(
        {
            "1.md": "People live well in Berlin.",
            "2.md": "About 3.7 million people live in Berlin.",
            "3.md": "People like soup.",
        }
    )
    question = "how many people live in Berlin?"
    assert found(index, question) == ["1", "2", "3"]
    before, after = (hits(index, question, rerank=rerank) for rerank in (False, True))
    assert after[0].title == "2"
    assert after[0].score > before[1].score


def test_missing_vectors_are_warned_of_once(make_vault, endpoint):
    endpoint.status = 500
    with closing(ScanningIndex(make_vault({"Tea.md": "green"}), Config())) as index:
        results = index.search(SearchRequest("green"))
    assert results.warns_of_vectors
    assert len(results.warnings) == 1
