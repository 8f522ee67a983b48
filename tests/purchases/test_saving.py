import subprocess
import sys

import arviz as az
import pandas as pd
import pytest
import xarray as xr

import bayesclv as clv
from tests.purchases.cases import IN_DAYS, pareto


def test_a_file_follows_the_draws_and_holds_no_customer(tmp_path):
    sizes = []
    for copies in (1, 1000):
        table = pd.concat([IN_DAYS] * copies).assign(customer_id="a-private-name")
        fit = clv.BetaGeoNBD().fit(table, seed=1, unit="day")
        fit.save(tmp_path / "fit.nc")
        sizes.append((tmp_path / "fit.nc").stat().st_size)
        assert b"a-private-name" not in (tmp_path / "fit.nc").read_bytes()
    assert max(sizes) < min(1.02 * min(sizes), 600_000)
    loaded = clv.load(tmp_path / "fit.nc")
    assert loaded.idata.identical(fit.idata)
    assert (loaded.unit, loaded.seed, loaded.priors, loaded.diagnostics) == (fit.unit, 1, fit.priors, fit.diagnostics)
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        assert tree.attrs["bayesclv_format_version"] == 3
        assert tree.posterior.r.equals(fit.idata.posterior.r)


def test_a_new_process_scores_with_the_saved_unit_and_covariate_scale(tmp_path):
    model = clv.ParetoNBD(covariates={"purchase": "z"})
    fit = model.with_parameters(
        r=0.6, alpha=10, s=0.7, beta=12, purchase_coefficients={"z": 0.02}, centres={"z": 40}, unit="week"
    )
    fit.save(tmp_path / "fit.nc")
    program = (
        "import sys, pandas, bayesclv;"
        "table = pandas.DataFrame([dict(frequency=3, recency=140, T=210, unit='day', z=60)]);"
        "print(bayesclv.load(sys.argv[1]).purchases(table, 26).mean().item())"
    )
    printed = subprocess.run([sys.executable, "-c", program, tmp_path / "fit.nc"], capture_output=True, check=True)
    assert float(printed.stdout) == pytest.approx(1.52799537392, rel=1e-9)


def test_files_that_are_not_whole_fits_are_refused_with_the_cause(tmp_path):
    pareto().save(tmp_path / "fit.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "fit.nc").read_bytes()[:3000])
    pareto().idata.to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    newer = xr.load_datatree(tmp_path / "fit.nc")
    newer.attrs["bayesclv_format_version"] = 99
    newer.to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    for name, cause in {
        "cut": "cut off",
        "other": "another kind of model",
        "newer": "Upgrade",
        "none": "no file",
    }.items():
        with pytest.raises(ValueError, match=cause):
            clv.load(tmp_path / f"{name}.nc")
