"""The models behind the one-call paths. docs/backtests.md has the evidence for them."""

from bayesclv.models.beta_geo_nbd import ModifiedBetaGeoNBD
from bayesclv.models.gamma_gamma import GammaGamma

PURCHASE_MODEL = ModifiedBetaGeoNBD(calendar=True)
SPEND_MODEL = GammaGamma(calendar=True)
