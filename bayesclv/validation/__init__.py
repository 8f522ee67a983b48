"""Whether a model can be trusted: holdouts, backtests, tests of fit and comparisons."""
