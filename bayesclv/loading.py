"""Opening a saved file."""

import os
from typing import Any

import bayesclv
from bayesclv.models.base.files import read_fit
from bayesclv.models.base.saving import restored
from bayesclv.models.format_1 import from_format_1
from bayesclv.models.format_2 import add_ladder_factors
from bayesclv.records import UnknownClass


def load(path: str | os.PathLike[str]) -> Any:
    """The fit or the study that `save(path)` wrote. Nothing in the file is run as code."""
    for name in dir(bayesclv):  # a file names its classes, which are known only once they are imported
        if name[0].isupper():
            getattr(bayesclv, name)
    tree, description = read_fit(path)
    add_ladder_factors(tree)
    try:
        return from_format_1(tree, description) if "facts" in description else restored(tree, description)
    except UnknownClass as error:
        raise ValueError(
            f"{str(path)!r} holds a kind of model that this bayesclv does not have: {error}. "
            "If it is a model of your own, define it before you load the file."
        ) from None
