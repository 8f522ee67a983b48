"""One file for a study's two fits: the purchase fit as `Fit.save` writes it, with spend as one more group."""

import json
from pathlib import Path

import xarray as xr

from bayesclv.data.dates import day_number
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.loading import load
from bayesclv.models.purchases.fit import PurchaseFit
from bayesclv.models.spend.fit import SpendFit
from bayesclv.study import Study

_SPEND = "spend_posterior"


def save_study(study: Study, path: Path) -> None:
    fit, tree = study.fit, study.fit.idata.copy()
    if spend := study.spend:
        description = {"settings": json.dumps(spend.model.to_dict()), "facts": json.dumps(spend.facts)}
        tree[_SPEND] = spend.idata["posterior"].to_dataset().assign_attrs(description)
    type(fit)(fit.model, tree, fit.facts | {"end_day": day_number(study.end, "end", None)}).save(path)


def load_fits(path: str) -> tuple[PurchaseFit, SpendFit | None]:
    fit = load(path)
    if not isinstance(fit, PurchaseFit) or fit.model.process.discrete:
        raise ValueError(
            f"{path!r} holds a {type(fit.model).__name__}, which does not score an order log. "
            "Make a fit with `bayesclv forecast --save`."
        )
    if _SPEND not in fit.idata.children:
        return fit, None
    posterior = fit.idata[_SPEND].to_dataset()
    del fit.idata[_SPEND]
    settings, facts = (json.loads(posterior.attrs[name]) for name in ("settings", "facts"))
    return fit, SpendFit(GammaGamma.from_dict(settings), xr.DataTree.from_dict({"posterior": posterior}), facts)
