"""Substitution models, site rates, parameters and their priors."""
