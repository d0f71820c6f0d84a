"""Seeded tests that are slow by nature run briefly in `make test`, and at length as `full`."""

import pytest


def sizes(name, ordinary, full):
    """Parametrizes `name` with both numbers."""
    return pytest.mark.parametrize(name, [ordinary, pytest.param(full, marks=pytest.mark.full)])
