"""Bayesian customer-base analysis: who is still a customer, what they will buy and what they are worth."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that `bayesclv --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
