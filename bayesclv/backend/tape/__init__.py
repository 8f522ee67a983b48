"""A log density and its gradient as a list of steps on arrays, which one compiled loop runs for every model."""
