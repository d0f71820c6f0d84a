"""Obsidian's Bases, evaluated without Obsidian."""

from vaultos.vault.bases.definition import BaseError
from vaultos.vault.bases.query import BaseResult, evaluate_base

__all__ = ["BaseError", "BaseResult", "evaluate_base"]
