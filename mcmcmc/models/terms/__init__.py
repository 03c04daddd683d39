"""The terms of the target density other than the likelihood: their interface, and the catalogue that lists them."""
