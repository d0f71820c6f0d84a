import os

from vaultos.index.types import SearchRequest


def found(index, query, **fields):
    """The paths that a keyword search gives."""
    request = SearchRequest(query, **{"mode": "keyword", "limit": 1000, **fields})
    return [hit.path for hit in index.search(request).hits]


def is_alive(pid):
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as stat:  # a container's init may leave zombies
            return stat.read().rpartition(") ")[2][0] != "Z"
    except ProcessLookupError:
        return False
    except FileNotFoundError:
        return not os.path.isdir("/proc")


def without_a_model(config):
    """For tests of keywords alone: the model's folder is empty, so nothing is embedded."""
    (config.home / "no-model").mkdir(parents=True, exist_ok=True)
    config.path.write_text(f"[embeddings]\nmodel = '{config.home / 'no-model'}'\n")
