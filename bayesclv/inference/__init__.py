"""From a `pm.Model` to a posterior and its diagnostics. Nothing here knows any model."""
