"""Array-based trees, with their edits, constraints, splits and parsimony scores."""
