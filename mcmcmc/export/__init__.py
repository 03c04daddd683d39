"""Export of a run's samples and summaries in other programs' formats. Trees are streamed from the store."""
