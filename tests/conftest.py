from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_file():
    """The path of a public data set kept beside the checkout; the test is skipped where it is absent."""

    def find(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"../shared/data/{name} is not on this machine")
        return SHARED_DATA / name

    return find
