"""One short file per model. The folders hold the parts that they share."""
