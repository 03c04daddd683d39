"""Random trees, and sequences evolved on trees."""
