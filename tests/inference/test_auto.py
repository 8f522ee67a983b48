"""The quick sampler, the search for the mode that it starts from, and its falling back on NUTS."""

import numpy as np
import pytest
from scipy import stats

import bayesclv as clv
from bayesclv.inference import sampling
from bayesclv.inference.diagnostics import Diagnostics
from bayesclv.inference.mode import climb, differences, find_mode
from bayesclv.inference.split_hmc import run_split_hmc
from bayesclv.inference.target import Target

SHAPES = np.array([2.0, 5.0, 50.0])


def log_gammas(point):
    """The logs of gamma variables, which are skewed, whitened at their mode."""
    logs = np.log(SHAPES) + point / np.sqrt(SHAPES)
    return (SHAPES * logs - np.exp(logs)).sum(), (SHAPES - np.exp(logs)) / np.sqrt(SHAPES)


def test_split_hmc_is_exact_where_the_normal_approximation_is_not():
    run = run_split_hmc(log_gammas, np.zeros((4, 3)), draws=2500, steps=2, rng=np.random.default_rng(1))
    assert run.statistics["acceptance_rate"].mean() < 0.95
    levels = stats.gamma(SHAPES).cdf(SHAPES * np.exp(run.points / np.sqrt(SHAPES))).reshape(-1, 3)
    wanted = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    np.testing.assert_allclose(np.quantile(levels, wanted, axis=0).T, [wanted] * 3, atol=0.02)
    assert stats.gamma(SHAPES[0]).cdf(SHAPES[0]) > 0.59  # where the approximation would put the median


def test_split_hmc_never_enters_where_there_is_no_density():
    def half_normal(point):
        return (-point @ point / 2, -point) if point[0] > 0 else (-np.inf, 0 * point)

    run = run_split_hmc(half_normal, np.ones((2, 1)), draws=100, steps=3, rng=np.random.default_rng(1))
    assert run.points.min() > 0
    assert run.statistics["diverging"].any()


@pytest.mark.parametrize("exact", [True, False])
def test_the_mode_may_lie_far_out(exact):
    top, widths = np.array([90.0, -0.5, 2.0]), np.array([1.0, 1e-3, 0.1])

    def density(position):
        height, slope = log_gammas((position - top) / widths)
        return height, slope / widths

    with np.errstate(over="ignore"):
        mode = find_mode(density, top - [90, 0.01, 1], exact=exact)
    assert mode.converged
    np.testing.assert_allclose((mode.position - top) / widths, 0, atol=1e-4 if exact else 0.1)
    np.testing.assert_allclose(np.linalg.norm(mode.root, axis=1), widths, rtol=2e-3 if exact else 0.2)


def test_a_formula_with_no_gradient_is_climbed_within_its_bounds():
    position, height = climb(
        lambda point: differences(lambda x: 1 - np.cos(x[0]) + x[1], point), np.ones(2), -4, 4, rise=1e-12
    )
    np.testing.assert_allclose([*position, height], [np.pi, 4, 6], atol=1e-5)


def test_a_short_warm_up_finds_a_normal_from_its_gradients():
    class Normal:
        size, centre, whitening = 3, np.zeros(3), np.eye(3)
        mean, covariance = np.array([2.0, 0, -1]), np.array([[3, 1, 0], [1, 1, 0], [0, 0, 0.5]])

        def __call__(self, point):
            slope = np.linalg.solve(self.covariance, self.mean - point)
            return slope @ (point - self.mean) / 2, slope

        def whiten(self, centre, whitening):
            self.centre, self.whitening = centre, whitening

    target = Normal()
    run = run_split_hmc(target, np.zeros((4, 3)), draws=25, steps=4, rng=np.random.default_rng(1))
    ends = sampling._adapt(target, run)
    np.testing.assert_allclose(target.centre, target.mean, atol=0.1)
    np.testing.assert_allclose(target.whitening @ target.whitening.T, target.covariance, rtol=0.2, atol=0.05)
    np.testing.assert_allclose(target.centre + ends @ target.whitening.T, run.points[:, -1])


def test_auto_agrees_with_nuts_at_a_few_gradients_a_draw(cdnow, monkeypatch):
    exact = clv.BetaGeoNBD().fit(cdnow, seed=1).summary()
    calls, evaluate = [], Target.__call__
    monkeypatch.setattr(Target, "__call__", lambda *arguments: calls.append(1) or evaluate(*arguments))
    monkeypatch.setattr(sampling, "run_nuts", None)
    fit = clv.BetaGeoNBD().fit(cdnow, method="auto", seed=1)
    assert len(calls) < 4.5 * 4000
    assert not fit.notices
    assert not fit.is_point
    for figure in ("mean", "sd", "lower", "upper"):
        np.testing.assert_allclose((fit.summary()[figure] - exact[figure]) / exact["sd"], 0, atol=0.2)
    assert fit.idata.equals(clv.BetaGeoNBD().fit(cdnow, method="auto", seed=1).idata)


def test_three_runs_that_fail_their_checks_give_way_to_nuts(cdnow, monkeypatch):
    failures = [Diagnostics(0, 1.3, 9, 40), Diagnostics(1, 1.0, 300, 40), Diagnostics(0, 1.0, 9, 40)]
    verdicts = iter([*failures, Diagnostics(0, 1.0, 300, 40)])
    monkeypatch.setattr(Diagnostics, "of", lambda *_: next(verdicts))
    fit = clv.BetaGeoNBD().fit(cdnow, method="auto", draws=100, seed=1)
    assert "tree_depth" in fit.idata["sample_stats"]
    assert fit.diagnostics.ess == 300


@pytest.mark.parametrize("draws", [1, 20, 100])
def test_a_small_share_of_draws_is_checked_as_a_share(cdnow, draws):
    fit = clv.BetaGeoNBD().fit(cdnow, method="auto", draws=draws, seed=1)
    assert fit.idata["posterior"].r.shape == fit.idata["sample_stats"].lp.shape == (4, draws)
    assert not fit.diagnostics.problems


def test_a_foothill_is_left_for_the_peak(shared_file):
    # From the start, the search on this log ends with no season and with monthly swings of 90%.
    log = clv.read_log(shared_file("logs/gifts.csv.gz"))
    customers = clv.summarize(log, end="2012-12-31")
    fit = clv.ModifiedBetaGeoNBD(calendar=True).fit(customers, log=log, method="laplace", draws=50, seed=2)
    assert fit.idata["posterior"].season_sd.median() > 0.2


@pytest.mark.parametrize(("rhat", "ess", "healthy"), [(1.05, 500, False), (1.005, 90, False), (1.005, 500, True)])
def test_a_short_run_is_called_healthy_only_by_the_usual_standard(rhat, ess, healthy):
    found = Diagnostics(0, rhat, ess, needed=40)
    assert not found.problems
    assert ("healthy" in str(found)) == healthy


def test_the_default_is_nuts_until_a_table_has_many_distinct_rows(cdnow):
    model = clv.BetaGeoNBD()
    assert "tree_depth" in model.fit(cdnow.assign(count=100), seed=1).idata["sample_stats"]
    table = model.simulate(12_000, np.linspace(20, 60, 12_000), r=0.5, alpha=5, a=1, b=3, seed=1)
    fit, exact = model.fit(table, seed=1), model.fit(table, method="nuts", draws=500, seed=1).summary()
    assert fit.idata["sample_stats"].n_steps.max() == 1
    for figure in ("mean", "sd", "lower", "upper"):
        np.testing.assert_allclose((fit.summary()[figure] - exact[figure]) / exact["sd"], 0, atol=0.2)
