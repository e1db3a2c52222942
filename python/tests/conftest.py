"""What all the tests share."""

import os

import pytest


@pytest.fixture(params=os.environ.get("KERNWELD_TEST_DEVICES", "cpu").split(","))
def device(request: pytest.FixtureRequest) -> str:
    """Each device that `KERNWELD_TEST_DEVICES` names, with commas between them."""
    return str(request.param).strip()
