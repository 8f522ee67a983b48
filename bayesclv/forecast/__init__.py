"""From a formula to a streamed answer. Nothing here knows any model."""
