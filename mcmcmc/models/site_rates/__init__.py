"""Models of rate variation among sites: one module for each, listed in `catalogue.py`."""
