import duckdb
import polars as pl
import pyarrow as pa
import pytest

import bayesclv as clv


@pytest.fixture(scope="session")
def cdnow():
    return clv.datasets.cdnow()


@pytest.fixture(scope="session")
def customers(cdnow):
    return clv.summarize(cdnow, end="1997-09-30", holdout_end="1998-06-30")


@pytest.fixture(scope="session")
def published():
    """The maximum-likelihood fits of Fader, Hardie and Lee (2005), section 7, to one more digit."""
    return {
        "BG/NBD": clv.BetaGeoNBD().with_parameters(unit="week", r=0.2426, alpha=4.4136, a=0.7929, b=2.4259),
        "Pareto/NBD": clv.ParetoNBD().with_parameters(unit="week", r=0.5533, alpha=10.5777, s=0.6062, beta=11.6687),
    }


@pytest.fixture(scope="session")
def spend():
    return clv.GammaGamma(first_purchase=False).with_parameters(p=6.25, q=3.74, v=15.44)


@pytest.fixture(params=["polars", "lazy polars", "duckdb"])
def elsewhere(request):
    """Moves a pandas table into another engine."""
    return {
        "polars": pl.from_pandas,
        "lazy polars": lambda table: pl.from_pandas(table).lazy(),
        "duckdb": lambda table: duckdb.connect().from_arrow(pa.table(table)),
    }[request.param]
