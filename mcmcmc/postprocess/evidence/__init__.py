"""The log marginal likelihood and its error, from the log density ratios between adjacent stepping stones."""
