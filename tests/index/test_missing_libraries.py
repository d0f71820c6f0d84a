"""Computers for which LanceDB or onnxruntime has no wheel."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

LIBRARIES = {"lancedb", "pyarrow", "onnxruntime"}
NOTES = {"Tea.md": "Oolong is best at 90 degrees.", "Shop.md": "Buy oolong and rice."}
SAID = "Search by meaning is off"


@pytest.mark.parametrize(
    ("system", "machine", "python", "wanted"),
    [
        ("linux", "x86_64", "3.11", LIBRARIES),
        ("linux", "aarch64", "3.14", LIBRARIES),
        ("darwin", "arm64", "3.14", LIBRARIES),
        ("win32", "AMD64", "3.14", LIBRARIES),
        ("linux", "x86_64", "3.15", LIBRARIES - {"onnxruntime"}),
        ("darwin", "x86_64", "3.12", set()),
        ("win32", "ARM64", "3.12", set()),
    ],
)
def test_they_are_required_only_where_they_have_wheels(system, machine, python, wanted):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    computer = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    required = {
        each.name
        for each in map(Requirement, project["project"]["dependencies"])
        if not each.marker or each.marker.evaluate(computer)
    }
    assert required & LIBRARIES == wanted


@pytest.mark.parametrize("absent", [LIBRARIES, {"onnxruntime"}], ids=len)
def test_every_command_works_by_keyword_and_says_so(make_vault, command, monkeypatch, absent):
    monkeypatch.setenv("VAULTOS_NO_SERVICE", "1")
    for name in absent:
        monkeypatch.setitem(sys.modules, name, None)
    vault = make_vault(NOTES)
    for arguments in (["oolong"], ["oolong", "--mode", "semantic"]):
        found = command(vault, "search", *arguments)
        assert "Tea" in found.stdout and found.stderr.count("warning") == 1 and SAID in found.stderr
    assert "Shop" in command(vault, "note", "related", "Tea").stdout
    indexed = command(vault, "index", "--json")
    assert SAID in indexed.stderr and json.loads(indexed.stdout)["pending"] == 0
    assert SAID in command(vault, "status").stdout


def test_vectors_that_were_made_are_kept_for_when_they_return(
    indexed, open_index, endpoint, monkeypatch
):
    vault, _ = indexed(NOTES, vectors=True)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lancedb", None)
        index = open_index(vault)
        assert SAID in index.update().warnings[0]
        assert SAID in index.related("Tea").warnings[0]
    assert not open_index(vault).update().warnings and len(endpoint.texts) == 2
