import pytest

from tests.gateway.platforms.telegram.conftest import api  # noqa: F401
from tests.simulation.simulation import Simulation


@pytest.fixture
def sim(example_vault, model, api, tmp_path):  # noqa: F811
    """A Simulation of the example vault, early on a Monday. The test starts it."""
    simulation = Simulation(example_vault, model, api, tmp_path / "simulation", "2027-01-04 06:00")
    yield simulation
    simulation.close()
    assert not simulation.heard("UNSCRIPTED")
