"""The migration of files of format 2, whose ladders had four parameters fewer."""

import xarray as xr

_IN_EVERY_LADDER = "steady_pace"
_FACTORS = ("fickleness", "daily_return", "steady_dropout", "steady_lapse")


def add_ladder_factors(tree: xr.DataTree) -> None:
    """Give each ladder that lacks them the factors of 1 that it was fitted with. An ensemble prefixes the names."""
    for group in tree.subtree:
        for name in [str(name) for name in group.data_vars if str(name).endswith(_IN_EVERY_LADDER)]:
            for added in (name.removesuffix(_IN_EVERY_LADDER) + factor for factor in _FACTORS):
                if added not in group:
                    group[added] = xr.ones_like(group.dataset[name])
