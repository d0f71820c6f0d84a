"""Turn a retrieval set into a vault.

A set is a folder with corpus.jsonl (id, title, text), queries.jsonl (id, text) and qrels.tsv
(query id, document id, grade).

    python benchmarks/sets.py SET VAULT
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple


class Question(NamedTuple):
    text: str
    grades: dict[str, int]  # by the path of the note


def write_vault(source: Path, vault: Path) -> None:
    """Each document becomes <id>.md, with its title as the first heading."""
    for document in rows(source / "corpus.jsonl"):
        file = vault / f"{document['id']}.md"
        if not file.resolve().is_relative_to(vault.resolve()):
            raise SystemExit(f"The id {document['id']!r} leads out of {vault}.")
        heading = f"# {document['title']}\n\n" if document.get("title") else ""
        data = f"{heading}{document['text']}\n".encode()
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        elif file.read_bytes() != data:
            raise SystemExit(f"{file} holds something else. Choose an empty folder.")


def read_questions(source: Path) -> list[Question]:
    """Those that have a relevant document, in the set's order."""
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    for line in (source / "qrels.tsv").read_text(encoding="utf-8").splitlines():
        query, document, grade = line.split("\t")
        if int(grade) > 0:
            grades[query][f"{document}.md"] = int(grade)
    queries = rows(source / "queries.jsonl")
    return [Question(q["text"], grades[str(q["id"])]) for q in queries if str(q["id"]) in grades]


def rows(file: Path) -> list[dict[str, Any]]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Turn a retrieval set into a vault.")
    parser.add_argument("set", type=Path)
    parser.add_argument("vault", type=Path)
    arguments = parser.parse_args()
    write_vault(arguments.set, arguments.vault)
