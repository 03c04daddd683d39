"""The Newick format."""
