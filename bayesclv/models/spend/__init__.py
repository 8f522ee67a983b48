"""The parts of the spend model."""
