"""Installed the way a user installs it, and run far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent

pytestmark = pytest.mark.full


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_a_wheel_and_a_git_url_both_run_init_search_and_ask(tmp_path, make_vault, model):
    # The wheel is built from the sdist, so this tries both.
    run(sys.executable, "-m", "build", "--outdir", tmp_path, PROJECT, cwd=tmp_path)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    sources = [*tmp_path.glob("*.whl")]
    if (PROJECT / ".git").exists():
        sources.append(f"git+{PROJECT.as_uri()}")
    for number, source in enumerate(sources):
        run(scripts / "pip", "install", "-q", source, cwd=tmp_path)
        vault = make_vault({f"{number}/Tea.md": "Oolong steeps for three minutes."})
        folder = vault.root / str(number)
        model.script("Three minutes: [[Tea]].")
        assert "personal/SOUL.md" in run(scripts / "vaultos", "init", cwd=folder)
        assert "Tea.md" in run(scripts / "vaultos", "search", "oolong", cwd=folder)
        assert "Three minutes" in run(scripts / "vaultos", "ask", "Oolong?", cwd=folder)
        assert "steeps" in model.requests[-1].raw
        run(scripts / "vaultos", "obsidian", "install", cwd=folder)
        installed = folder / ".obsidian/plugins/vaultos/main.js"
        assert "vaultos-chat" in installed.read_text(encoding="utf-8")
        assert "torch" not in run(scripts / "pip", "list", cwd=tmp_path)
        run(scripts / "pip", "uninstall", "-qy", "vaultos", cwd=tmp_path)
