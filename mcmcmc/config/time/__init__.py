"""The settings of time trees: tip dates, calibrations, the tree prior, the clock and their default priors."""
