"""Load command-line options, TOML files and MrBayes blocks, and resolve them to an `Analysis`."""
