"""The migration of files of format 2, whose ladders had no fickle and loyal halves, and no odds for steady buyers."""

import xarray as xr

_IN_EVERY_LADDER = "steady_pace"
_ODDS = ("fickleness", "steady_dropout", "steady_lapse")


def add_even_odds(tree: xr.DataTree) -> None:
    """Give each ladder that lacks them the odds of 1 that it was fitted with. In an ensemble, names have a prefix."""
    for group in tree.subtree:
        for name in [str(name) for name in group.data_vars if str(name).endswith(_IN_EVERY_LADDER)]:
            for added in (name.removesuffix(_IN_EVERY_LADDER) + odds for odds in _ODDS):
                if added not in group:
                    group[added] = xr.ones_like(group.dataset[name])
