"""The phylogenetic likelihood: the engine interface, and its implementations."""
