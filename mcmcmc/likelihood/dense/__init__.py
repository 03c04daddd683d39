"""The dense engine: Felsenstein's pruning algorithm over all site patterns, in SIMD lanes."""
