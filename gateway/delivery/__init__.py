"""The way out: a sender for each destination, each with its own queue and back-off."""
