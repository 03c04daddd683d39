"""The dense engine's layout and kernels for Mk characters whose number of states is unknown.

Each site class has its own number of states, K. A pattern that shows j states stands for the comb(K, j) patterns that
become it when the states that they show are renumbered in order, and all of these are equally probable. Its likelihood
is therefore the sum over classes of weight * comb(K, j) * P_K(pattern). Under a coding, this is divided by the sum over
classes of weight * P_K(recordable), as for rate categories.

A transition matrix is `decay` * I + `spread`, where `spread` = (1 - `decay`) / K is added to every element. The states
that a pattern does not show have equal partial likelihoods, so they share one row. A class thus costs O(j), not O(K²).

The states of an ordered class are not interchangeable, so each of the patterns that become the observed one is pruned
separately, with full matrices. `embeddings` lists them.
"""
