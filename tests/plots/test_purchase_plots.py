import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesclv as clv
from bayesclv import plots
from bayesclv.plots import style

PARETO = {"r": 0.6, "alpha": 10, "s": 0.7, "beta": 12}


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def log():
    orders = clv.datasets.cdnow().query("customer_id % 6 == 0")
    return orders.assign(size=orders["customer_id"] % 5, channel=np.where(orders["customer_id"] % 4, "$web", "_shop"))


@pytest.fixture(scope="module")
def table(log):
    return clv.summarize(log, end="1997-09-30", holdout_end="1998-06-30", keep=["size", "channel"])


@pytest.fixture(scope="module")
def fit():
    return clv.ParetoNBD().with_parameters(unit="week", **PARETO)


@pytest.fixture(scope="module")
def spend():
    return clv.GammaGamma().with_parameters(p=4, q=3, v=20)


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label().startswith(label))


def narrow(*names):
    return {name: clv.Prior("LogNormal", mu=1, sigma=0.2) for name in names}


@pytest.mark.parametrize(
    "model",
    [
        clv.ModifiedBetaGeoNBD(calendar=True, priors=narrow("r", "purchase_intensity")),
        clv.ParetoNBD(covariates=["size", "channel"], nonbuyers=True, priors=narrow("r", "purchase_intensity")),
        clv.BetaGeoNBD(cohort="channel", priors=narrow("r", "purchase_intensity")),
    ],
    ids=["calendar", "covariates", "pooled"],
)
def test_every_picture_of_every_kind_of_fit(model, table, log, spend):
    # Draws from the prior have a fit's whole layout, with nothing to compile.
    fit = model.sample_prior(table, draws=40, seed=1, log=log)
    worth = clv.value(fit, spend, table, "6 months", 0.1)
    pictures = [
        (plots.frequency, fit, table),
        (plots.tracking, fit, table, log, "4 weeks"),
        (plots.holdout_purchases, fit, table, "recency"),
        (plots.calibration, clv.holdout(fit, table)),
        (plots.p_alive_map, fit, table),
        (plots.purchases_map, fit, table),
        (plots.p_alive_path, fit, table, log, 6),
        (plots.purchase_rates, fit, table),
        (plots.dropout, fit, table),
        (plots.iso_value, fit, spend, table),
        (plots.concentration, worth),
        (plots.fan, worth),
    ]
    figure = Figure(figsize=(16, 12))
    for ax, (plot, *arguments) in zip(figure.subplots(3, 4).flat, pictures, strict=True):
        assert plot(*arguments, ax=ax) is ax
        assert ax.get_title()
        assert ax.get_ylabel()
        assert np.isfinite(ax.dataLim.get_points()).all()
        assert all(np.isfinite(drawn.get_ydata()).all() for drawn in ax.lines)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    path = line(figure.axes[6], "P(alive)").get_ydata()
    assert path[-1] == pytest.approx(fit.p_alive(table).mean()[0])


def test_one_heavy_buyer_does_not_stretch_the_map(ax):
    table = pd.DataFrame({"frequency": [0, 4, 900], "recency": [0, 329, 1090], "T": [364, 364, 1095]})
    fit = clv.ParetoNBD().sample_prior(table, draws=4000, seed=1)
    values = plots.p_alive_map(fit, table, ax=ax).collections[0].get_array()
    assert values.size <= 2400
    assert 0 <= values.min() < values.max() <= 1
    assert ax.get_ylim()[1] > 900


def test_the_map_holds_each_history_s_own_value(ax, fit):
    table = pd.DataFrame({"frequency": [3], "recency": 20, "T": 30})
    values = plots.purchases_map(fit, table, 26, ax=ax).collections[0].get_array()
    assert values[2, 39] == pytest.approx(1.42688922980)
    assert "weeks" in ax.get_xlabel()


def test_the_map_of_opportunities_leaves_out_impossible_histories(ax):
    fit = clv.BetaGeoBetaBinomial().with_parameters(alpha=1.2, beta=0.8, gamma=1, delta=3)
    values = plots.p_alive_map(fit, clv.datasets.donations(), ax=ax).collections[0].get_array()
    np.testing.assert_array_equal(values.mask, np.tri(6, k=-1))
    assert values[1, 3] == pytest.approx(0.482661290323)


@pytest.mark.parametrize("kind", [clv.PaceLadder, clv.ModifiedBetaGeoNBD, clv.ParetoNBD])
def test_a_path_of_p_alive_is_what_a_table_would_have_said_on_each_day(kind, ax, table, log):
    fit = kind(calendar=True).sample_prior(table, draws=40, seed=1, log=log)
    days, alive = line(plots.p_alive_path(fit, table, log, 6, ax=ax), "P(alive)").get_data()
    own = log[log["customer_id"] == 6]
    for position in (len(days) // 2, -1):
        then = clv.summarize(own, end=str(days[position]))
        assert alive[position] == pytest.approx(fit.p_alive(then).mean().item(), rel=1e-4)


def test_a_path_finds_an_address_as_the_log_has_it(ax):
    log = pd.DataFrame({"customer_id": "Buyer@Example.com", "date": pd.to_datetime(["2024-01-01", "2024-02-01"])})
    fit, table = clv.ParetoNBD().with_parameters(unit="week", **PARETO), clv.summarize(log, end="2024-06-30")
    alive = line(plots.p_alive_path(fit, table, log, "Buyer@Example.com", ax=ax), "P(alive)").get_ydata()
    assert alive[-1] == pytest.approx(fit.p_alive(table).mean().item())


def test_a_covariate_can_be_set(table):
    effects = {"dropout_coefficients": {"size": 1.0}}
    fit = clv.ParetoNBD(covariates={"dropout": "size"}).with_parameters(unit="week", **PARETO, **effects)
    low, high = (plots.p_alive_map(fit, table, size=size, ax=Figure().subplots()).collections[0] for size in (0, 4))
    oldest = table.assign(frequency=1, recency=table["T"].max() / 2, T=table["T"].max())[:2].assign(size=[0, 4])
    np.testing.assert_allclose([low.get_array()[0, 29], high.get_array()[0, 29]], fit.p_alive(oldest).mean())
    with pytest.raises(ValueError, match="not among"):
        plots.p_alive_map(fit, table, colour=1)


def test_p_alive_falls_in_silence_and_returns_with_a_purchase(ax, fit):
    log = pd.DataFrame({"customer_id": "$a^$", "date": ["2023-01-02", "2023-01-09", "2023-01-16"]})
    plots.p_alive_path(fit, clv.summarize(log, unit="day", end="2024-01-01"), log, "$a^$", ax=ax)
    days, alive = line(ax, "P(alive)").get_data()
    assert alive[-1] == pytest.approx(0.0245332914975)
    before, after = alive[days == np.datetime64("2023-01-16")]
    assert before < after == pytest.approx(1)
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)  # as mathtext, the id would not parse
    with pytest.raises(ValueError, match="both the table and the log"):
        plots.p_alive_path(fit, clv.summarize(log), log, "nobody")


def test_the_purchase_rates_are_the_gamma_s(ax, fit, table):
    bars = plots.purchase_rates(fit, table, ax=ax).containers[0]
    edges = np.linspace(*ax.get_xlim(), len(bars) + 1)
    np.testing.assert_allclose(bars.datavalues, np.diff(stats.gamma(0.6, scale=0.1).cdf(edges)))


def test_holdout_purchases_by_frequency(ax, fit, table):
    plots.holdout_purchases(fit, table, top=3, ax=ax)
    groups = table.assign(mean=fit.purchases(table, 39).mean()).groupby(table["frequency"].clip(upper=3))
    np.testing.assert_allclose(line(ax, "Actual").get_ydata(), groups["holdout_frequency"].mean())
    np.testing.assert_allclose(line(ax, "Forecast").get_ydata(), groups["mean"].mean(), rtol=0.03)
    assert ax.get_xticklabels()[-1].get_text() == "3+"


def test_iso_value_curves_bend_back(ax, fit, spend, table):
    curves = plots.iso_value(fit, spend, table, np.inf, 0.1, ax=ax).collections[1].get_paths()
    recencies = [curve.vertices[np.argsort(curve.vertices[:, 1]), 0] for curve in curves if len(curve)]
    assert any(recency.min() < min(recency[0], recency[-1]) - 1 for recency in recencies)


def test_concentration_is_the_share_of_the_best(ax, fit, spend, table):
    worth = clv.value(fit, spend, table[:100], "12 months")
    means = np.sort(worth.mean())
    assert line(plots.concentration(worth, ax=ax), "The best").get_ydata() == pytest.approx(
        means[-20:].sum() / means.sum()
    )


def test_the_fan_adds_up_to_the_forecast(ax, fit, spend, table):
    worth = clv.value(fit, spend, table, "12 months")
    months, total = line(plots.fan(worth, cumulative=True, ax=ax), "Mean").get_data()
    assert months[-1] == pytest.approx(12)
    assert total[-1] == pytest.approx(worth.mean().sum().item(), rel=0.03)
    assert ax.get_xlabel().startswith("Months")


def test_a_backtest_is_drawn_as_errors(ax):
    scores = pd.DataFrame({"end": [1, 2], "model": "_$x^$", "target": "active", "actual": [100, 0], "forecast": 110})
    plots.backtest(scores.assign(lower=90, upper=130, naive=150), ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.1, np.nan])
    assert ax.get_legend().get_texts()[0].get_text() == style.plain("_$x^$")
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
