"""What the retention models share."""
