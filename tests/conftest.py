from pathlib import Path

import pandas as pd
import pytest

import bayesclv as clv

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_file():
    """The path of a public data set kept beside the checkout; the test is skipped where it is absent."""

    def find(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"../shared/data/{name} is not on this machine")
        return SHARED_DATA / name

    return find


@pytest.fixture(scope="session")
def cdnow():
    """The papers' customer table: the CDNOW sample, with 39 weeks of calibration and 39 of holdout."""
    return clv.summarize(clv.datasets.cdnow(), end="1997-09-30", holdout_end="1998-06-30")


@pytest.fixture(scope="session")
def shared_table(shared_file):
    """The grocery or the (simulated) apparel customers, split where the published fits split them."""

    def summarize(name):
        file, holdout_end = {
            "grocery": ("grocery.csv", "2007-12-30"),
            "apparel": ("apparel_transactions.csv", "2010-12-20"),
        }[name]
        log = pd.read_csv(shared_file(file))
        log.columns = ["customer_id", "date", "amount"][: log.shape[1]]
        return clv.summarize(log, end="2006-12-31", holdout_end=holdout_end)

    return summarize
