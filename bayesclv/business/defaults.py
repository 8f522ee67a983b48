"""The models behind the one-call paths. docs/backtests.md has the evidence for them."""

from bayesclv.business.ensemble import Ensemble
from bayesclv.forecast import budgets
from bayesclv.models.beta_geo_nbd import ModifiedBetaGeoNBD
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.ladder.model import PaceLadder
from bayesclv.models.purchases.model import PurchaseModel

PURCHASE_MODEL: PurchaseModel | Ensemble = Ensemble(
    [PaceLadder(calendar=True, most_repeats=6000), ModifiedBetaGeoNBD(calendar=True)], weights=[7, 1]
)
SPEND_MODEL = GammaGamma(calendar=True, by_frequency=True, free_orders=True)

# Calendar effects have no point fit.
POINT_PURCHASE_MODEL = ModifiedBetaGeoNBD()
POINT_SPEND_MODEL = GammaGamma(by_frequency=True, free_orders=True)

# With this many, the doubt about the parameters is already far below that about the months ahead.
FITTED_CUSTOMERS = 50_000


def draws_for(customers: int) -> int:
    """The draws in each of four chains, as a round number."""
    return budgets.FIT.draws(customers) // 1000 * 250


def fitted_customers(model: object, spend: object, method: str) -> int | None:
    """The most customers to fit to, or None for all, which is what a model or a method of the user's own gets."""
    is_default = model in (None, PURCHASE_MODEL) and isinstance(spend, bool) and method == "auto"
    return FITTED_CUSTOMERS if is_default else None
