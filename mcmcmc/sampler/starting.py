"""Starting values for a chain, which fit the data and are dispersed between chains."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.jit.arrays import Bytes2, Floats
from mcmcmc.jit.lanes import VECTOR_BYTES
from mcmcmc.jit.random import RandomStream
from mcmcmc.models.parameters import choose_starting_coordinates
from mcmcmc.models.time.starting import make_time_start
from mcmcmc.models.time.starting_outbreak import make_outbreak_start
from mcmcmc.sampler.build import Checkpoint, StateBuilder, get_tree_variables
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.constraints import assign_unrooted_constraints, list_clades
from mcmcmc.tree.parents import build_tree_from_parents, root_at_last_taxon
from mcmcmc.tree.starting import build_starting_tree
from mcmcmc.tree.tree import Tree, make_tree

_MIN_BRANCH_LENGTH = 1e-6
_JITTER_SCALE = 0.3
_MASKED_FRACTION = 0.25
_ROOT_CANDIDATE_COUNT = 8


def choose_starting_variables(builder: StateBuilder, stream: RandomStream, is_perturbed: bool = False) -> Checkpoint:
    """Draw a starting tree and parameters from `stream`, in the form that `builder.build_state` takes.

    With `is_perturbed`, the tree is built from a random subset of the sites, and a time tree's root is drawn from
    several that fit a clock. Such starts reach peaks that parsimony and the best root do not lead to. The sparse engine
    has a start of its own, which is always random in both respects.
    """
    analysis = builder.analysis
    clades = _list_required_clades(analysis)
    guesses: dict[str, Floats | float] = dict(builder.state_counts)
    if not analysis.time:
        tree = _make_unrooted_start(builder, _build_parsimony_tree(builder, clades, stream, is_perturbed))
        return get_tree_variables(tree) | {"coordinates": _draw_coordinates(builder, guesses, stream)}

    if analysis.engine == "sparse":
        start = make_outbreak_start(analysis, clades, stream.generator)
    else:
        tree = _build_parsimony_tree(builder, clades, stream, is_perturbed)
        parents, parent_half_edges = root_at_last_taxon(tree)
        root_rank = int(stream.generator.integers(_ROOT_CANDIDATE_COUNT)) if is_perturbed else 0
        lengths = tree.length[0, parent_half_edges[:-1] >> 1]
        start = make_time_start(analysis, parents, lengths, analysis.start_tree is None, root_rank)
    variables = get_tree_variables(start.tree) | {
        "age": start.age,
        "log_rate": np.zeros_like(start.age),
        "group_ends": start.group_ends,
    }
    if analysis.time.clock != "strict":
        # With all rates equal, the clock's variance parameter would immediately collapse to zero.
        variables["log_rate"] = stream.generator.normal(0, _JITTER_SCALE / 3, len(start.age))
    fitted_names = start.initial_values.keys() if analysis.engine == "sparse" else ()
    return variables | {"coordinates": _draw_coordinates(builder, guesses | start.initial_values, stream, fitted_names)}


def _list_required_clades(analysis: Analysis) -> list[frozenset[int]]:
    """Return the clades of the constraints and of the user's starting tree. Raise InputError if they conflict."""
    constrained_clades = [clade.taxa for clade in analysis.constraints]
    user_clades = list_clades(analysis.start_tree.parents) if analysis.start_tree else []
    all_taxa = frozenset(range(len(analysis.alignment.taxa)))
    if any(
        _are_incompatible(constrained_clade, user_clade, all_taxa, is_rooted=analysis.time is not None)
        for constrained_clade in set(constrained_clades) - set(user_clades)
        for user_clade in user_clades
    ):
        raise InputError("the starting tree breaks a constraint.")
    return constrained_clades + user_clades


def _build_parsimony_tree(
    builder: StateBuilder, clades: list[frozenset[int]], stream: RandomStream, is_perturbed: bool
) -> Tree:
    """Return an unrooted tree with `clades`. A time tree has a dummy taxon at the root, so its clades are splits."""
    fitch_sets, site_count = builder.fitch_sets, builder.analysis.alignment.total_site_count
    if is_perturbed:
        fitch_sets, site_count = _mask_random_sites(fitch_sets, stream), math.ceil(site_count * (1 - _MASKED_FRACTION))
    return build_starting_tree(
        fitch_sets, clades, builder.taxon_count + bool(builder.analysis.time), site_count, stream
    )


def _mask_random_sites(fitch_sets: Bytes2, stream: RandomStream) -> Bytes2:
    """Return `fitch_sets` with each site missing in all taxa with probability `_MASKED_FRACTION`."""
    # A row is [vector, state, byte], with four states and a bit for each site.
    vectors = fitch_sets.reshape(len(fitch_sets), -1, 4, VECTOR_BYTES)
    is_masked = stream.generator.random((vectors.shape[1], 1, 8 * VECTOR_BYTES)) < _MASKED_FRACTION
    return np.asarray(vectors | np.packbits(is_masked, axis=2)).reshape(fitch_sets.shape)


def _are_incompatible(first: frozenset[int], second: frozenset[int], all_taxa: frozenset[int], is_rooted: bool) -> bool:
    """Whether no tree has both clades. On an unrooted tree, either may be replaced by its complement in `all_taxa`."""
    return all((first & second, first - second, second - first)) and (is_rooted or first | second != all_taxa)


def _make_unrooted_start(builder: StateBuilder, tree: Tree) -> Tree:
    """The user's starting tree if it has lengths and meets the constraints, or else `tree`, with all length sets."""
    analysis, user_tree = builder.analysis, builder.analysis.start_tree
    clades = [clade.taxa for clade in analysis.constraints]
    length = tree.length
    if user_tree and user_tree.lengths is not None:
        user_start = build_tree_from_parents(builder.taxon_count, user_tree.parents, user_tree.lengths[np.newaxis])
        if assign_unrooted_constraints(user_start, clades) is not None:
            tree, length = (
                user_start,
                user_start.length
                if analysis.branch_prior.family == "fixed"
                else np.maximum(user_start.length, _MIN_BRANCH_LENGTH),
            )
    constraint_index = assign_unrooted_constraints(tree, clades)
    if constraint_index is None:
        raise InputError("no tree has all of the constrained groups.")
    return make_tree(tree.node, tree.next, np.repeat(length, analysis.length_set_count, axis=0), constraint_index)


def _draw_coordinates(
    builder: StateBuilder, guesses: dict[str, Floats | float], stream: RandomStream, fitted_names: Collection[str] = ()
) -> Floats:
    """The parameters' coordinates, near the `guesses` of their values by name. Start values get no noise.

    Nor do the guesses for `fitted_names`, which suit the starting tree and replace any default start values.
    """
    coordinates = np.zeros(builder.parameter_layout.coordinate_count)
    for parameter in builder.analysis.free_parameters:
        guess = guesses.get(parameter.name, 1 / np.array(parameter.scales) if parameter.scales else np.nan)
        is_fitted = parameter.name in fitted_names
        coordinates[builder.parameter_layout.coordinates[parameter.name]] = choose_starting_coordinates(
            replace(parameter, start=()) if is_fitted else parameter, guess
        )
        if not (parameter.start or is_fitted) and parameter.support != "real":
            # A long vector gets less noise in each coordinate, so that its burn-in stays short.
            indices = builder.parameter_layout.continuous[parameter.name]
            coordinates[indices] += stream.generator.normal(
                0, _JITTER_SCALE * min(1, 2 / (len(indices) + 1) ** 0.5), len(indices)
            )
    return coordinates
