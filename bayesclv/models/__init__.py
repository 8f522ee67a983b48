"""One short file per model, and the parts that they share: priors, covariates, pooling and calendar effects."""
