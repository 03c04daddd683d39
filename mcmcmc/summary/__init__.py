"""Summary trees, clade probabilities and parameter tables, computed from samples alone."""
