import io
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import pytest

import bayesclv as clv
from bayesclv.cli import main

ODD_IDS = ["=1+1", "<img src=x onerror=alert(1)>", "\x1b[2Jwipe", "007", "@SUM(A1)", "Zoë; -2"]


def run_in(folder, *arguments):
    with chdir(folder), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue(), folder=folder)


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: run_in(tmp_path, *arguments)


@pytest.fixture(scope="session")
def odd_ids():
    return ODD_IDS


@pytest.fixture(scope="session")
def orders():
    """300 CDNOW customers, of whom the best late in 1997 have awkward ids."""
    log = clv.datasets.cdnow().query("customer_id <= 300").astype({"customer_id": str})
    best = log.query("'1997-06-30' < date < '1998'").groupby("customer_id")["amount"].sum().nlargest(len(ODD_IDS)).index
    return log.replace({"customer_id": dict(zip(best, ODD_IDS, strict=False))})


@pytest.fixture(scope="session")
def forecast(tmp_path_factory, orders):
    """One whole run, on the orders of 1997."""
    folder = tmp_path_factory.mktemp("forecast")
    orders.to_csv(folder / "orders.csv", index=False)
    options = "--end 1997-12-31 --draws 150 --discount 10% --margin 0.3 --save fit.nc --report page.html"
    done = run_in(folder, "forecast", "orders.csv", *options.split())
    assert done.status == 0, done.err
    return done
