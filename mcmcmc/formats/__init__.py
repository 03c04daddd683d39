"""Readers and writers of file formats: alignments, trees, partitions, tip dates and other programs' logs."""
