import pytest


@pytest.fixture(scope="session")
def world(simulated):
    from clicklift.simulator.world import World

    return World.load(simulated)
