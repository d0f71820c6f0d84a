from tests.index.conftest import endpoint, indexed, open_index
from tests.tools.desk import desk

__all__ = ["desk", "endpoint", "indexed", "open_index"]
