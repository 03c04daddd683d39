"""Time trees: ages, branch rates, the cache of their log prior, and their starting values."""
