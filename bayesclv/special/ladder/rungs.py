"""The kinds of customer on the ladder of paces, and the phases that each passes through between two purchases.

A customer's usual gap is the sum of `SHAPES` exponential phases, which end at `RATES`. The kinds are, in
order: random buyers on each rung, steady buyers on each rung, yearly buyers, and those who never buy again. Every
kind has a fickle and a loyal half, which differ only in their chance of leaving.
"""

import numpy as np

RUNGS = 24
YEARLY, NEVER, KINDS = 2 * RUNGS, 2 * RUNGS + 1, 2 * RUNGS + 2
FICKLE, LOYAL, HALVES = 0, 1, 2
YEARLY_SHAPE = 30  # a standard deviation of two months
YEARLY_RATE = YEARLY_SHAPE / 365.25
RETURN_RATE = 1 / 365.25  # at which a lapse ends

# From one day to seven years. The quick rungs lie closer together, since a history tells those apart.
_LOG_GAPS = np.cumsum(np.r_[0, np.linspace(0.2, 0.48, RUNGS - 1)])

RATES = np.r_[np.exp(-_LOG_GAPS), np.exp(-_LOG_GAPS), YEARLY_RATE, RETURN_RATE]
SHAPES = np.r_[np.full(RUNGS, 1), np.full(RUNGS, 2), YEARLY_SHAPE, 1]
PACES = RATES / SHAPES * (np.arange(KINDS) != NEVER)  # purchases a day
WIDTHS = np.r_[np.gradient(_LOG_GAPS), np.gradient(_LOG_GAPS), 0, 0]  # of each rung, in the log of its pace

# A table over phases has every kind when lapsed, then every kind in its first phase, and then the later phases.
FIRST_PHASES, SECOND_PHASES = KINDS, 2 * KINDS - RUNGS  # each plus the kind
PHASE_KINDS = np.r_[:KINDS, :KINDS, RUNGS:YEARLY, [YEARLY] * (YEARLY_SHAPE - 1)]
PHASES = len(PHASE_KINDS)
