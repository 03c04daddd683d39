"""The sparse engine, for nucleotide sequences that differ at few sites. Its cost follows those differences."""
