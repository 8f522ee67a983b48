import arviz as az
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

import bayesclv as clv
from bayesclv.inference.smoothing import smoothed_elpd
from bayesclv.notices import recorded

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz_stats")


def fitted(model, table, **options):
    with recorded(silent=True):
        return model.fit(table, chains=2, draws=300, seed=1, **options)


@pytest.fixture(scope="module")
def weighted(customers):
    return customers[::8][["frequency", "recency", "T", "unit"]].value_counts().reset_index()


@pytest.fixture(scope="module")
def fits(weighted):
    return {"BG/NBD": fitted(clv.BetaGeoNBD(), weighted), "MBG/NBD": fitted(clv.ModifiedBetaGeoNBD(), weighted)}


@pytest.fixture(scope="module")
def expanded(fits, weighted):
    """ArviZ's own LOO, from a row for every customer."""
    table = weighted.loc[weighted.index.repeat(weighted["count"])].drop(columns="count")
    trees = {name: fit.idata.copy() for name, fit in fits.items()}
    for name, tree in trees.items():
        tree["log_likelihood"] = fits[name].log_likelihood(table).to_dataset()
    return {name: az.loo(tree, pointwise=True) for name, tree in trees.items()}


def test_loo_of_weighted_rows_is_arviz_on_every_customer(fits, weighted, expanded):
    ours, theirs = fits["BG/NBD"].loo(weighted), expanded["BG/NBD"]
    assert weighted["count"].max() > 3
    assert ours.n_data_points == theirs.n_data_points
    assert [ours.elpd, ours.se, ours.p] == pytest.approx([theirs.elpd, theirs.se, theirs.p], abs=0.005)
    np.testing.assert_allclose(np.repeat(ours.pareto_k.to_numpy(), weighted["count"]), theirs.pareto_k)
    assert "elpd_loo" in repr(ours)


def test_even_weights_need_no_smoothing(customers, monkeypatch):
    monkeypatch.setattr("bayesclv.models.base.loo.SMOOTHED_ROWS", 0)
    fit = fitted(clv.BetaGeoNBD(), customers)
    ours, theirs = fit.loo(customers), az.loo(fit.to_arviz(customers), pointwise=True)
    unsmoothed = np.isnan(ours.pareto_k.to_numpy())
    assert unsmoothed.mean() > 0.5
    assert theirs.pareto_k[unsmoothed].max() < theirs.good_k
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=5e-5)


def test_compare_is_arviz_on_every_customer(fits, weighted, expanded):
    ours, theirs = clv.compare(fits, weighted), az.compare(expanded, round_to="none")
    columns = ["rank", "elpd", "se", "p", "elpd_diff", "dse", "p_worse", "weight"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns], atol=0.02, check_names=False)


def test_compare_in_any_engine(fits, weighted, elsewhere):
    pd.testing.assert_frame_equal(clv.compare(fits, weighted), clv.compare(fits, elsewhere(weighted)), atol=1e-4)


def test_an_influential_customer_is_reported(fits, weighted):
    outlier = pd.DataFrame({"frequency": [10**5], "recency": 1090 / 7, "T": 1095 / 7, "unit": "week", "count": 2})
    with pytest.warns(clv.Notice, match="2 of .* unreliable"):
        assert fits["BG/NBD"].thin(300).loo(pd.concat([weighted, outlier])).unreliable == 2


def test_only_like_likelihoods_are_compared(fits, weighted, published):
    in_days = fitted(clv.BetaGeoNBD(), weighted, unit="day", method="laplace")
    with pytest.raises(ValueError, match=r"in weeks.*in days"):
        clv.compare(fits | {"days": in_days}, weighted)
    with pytest.raises(ValueError, match="at least 100 draws"):
        clv.compare(published, weighted)
    with pytest.raises(ValueError, match="two or more fits"):
        clv.compare(list(fits.values()), weighted)


def test_arviz_reads_the_whole_tree(fits, weighted, expanded):
    tree = fits["BG/NBD"].to_arviz(weighted)
    assert az.loo(tree).elpd == pytest.approx(expanded["BG/NBD"].elpd)
    observed = tree["observed_data"]["frequency"]
    assert observed.sum() == weighted["count"] @ weighted["frequency"]
    assert tree["posterior_predictive"]["frequency"].mean().item() == pytest.approx(observed.mean().item(), rel=0.1)
    assert (
        tree["prior_predictive"]["frequency"].mean("row").std()
        > 10 * tree["posterior_predictive"]["frequency"].mean("row").std()
    )
    assert np.log(tree["prior"]["r"]).std() == pytest.approx(1.25, rel=0.15)
    assert "log_likelihood" not in fits["BG/NBD"].idata
    thinned = fits["BG/NBD"].thin(300).to_arviz(weighted)
    assert (az.psense_summary(thinned)[["prior", "likelihood"]] > 0).all(axis=None)


def test_a_tree_too_large_is_refused(fits, weighted):
    with pytest.raises(ValueError, match="past the limit"):
        fits["BG/NBD"].to_arviz(weighted.assign(count=10**9))


OTHERS = {
    "monetary_value": lambda: (clv.GammaGamma(), clv.GammaGamma().simulate([0, 1, 4] * 50, seed=1, p=6, q=4, v=15)),
    "renewals": lambda: (model := clv.ShiftedBetaGeometric(), model.simulate(300, 6, seed=1, alpha=1, beta=3)),
    "buyers": lambda: (clv.TrialRepeat(), clv.weekly_units(clv.datasets.cdnow(), weeks=12)),
}


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore::bayesclv.Notice")
@pytest.mark.parametrize("observed", OTHERS)
def test_every_kind_of_model_has_a_tree_and_a_loo(observed):
    model, table = OTHERS[observed]()
    fit = fitted(model, table)
    tree = fit.to_arviz(table)
    assert fit.loo(table).elpd == pytest.approx(az.loo(tree).elpd, abs=0.01)
    replicates, actual = tree["posterior_predictive"][observed], tree["observed_data"][observed]
    assert replicates.mean().item() == pytest.approx(actual.mean().item(), rel=0.1)
    assert tree["prior_predictive"][observed].sizes["row"] == actual.size


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1.0), (1000, 0.6)])
def test_smoothing_many_rows_at_once_is_arviz_on_each(draws, efficiency):
    rng = np.random.default_rng(1)
    values = -(rng.standard_t(5, (40, draws)) ** 2) * np.geomspace(1e-3, 3, 40)[:, None] - 700
    values[0, 3:] = values[0].max()  # most of its tail is level, and cannot be fitted
    with np.errstate(all="ignore"):
        ours, theirs = smoothed_elpd(values, efficiency), array_stats.loo(values[:, None], r_eff=efficiency)
    np.testing.assert_allclose(ours, theirs[:2], rtol=1e-8)
    assert np.isnan(ours[1][0])
    assert np.nanmin(ours[1]) < 0.5 < 1 < np.nanmax(ours[1])
