"""What the models of repeat purchases share."""
