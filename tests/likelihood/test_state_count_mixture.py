"""The mixture over state counts, against an enumeration of its generative process and the reference implementation."""

from itertools import combinations, product
from math import comb

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment
from scipy.special import logsumexp

from mcmcmc.characters.alphabet import make_standard_alphabet
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.config.settings import Settings
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.sampler.evaluate import LikelihoodEvaluator
from mcmcmc.simulation.replicates import fix_model_parameters, simulate_replicate

FIVE_STATES = make_standard_alphabet("01234")


def compute_site_log_likelihoods(state_sets, parents, lengths, model, exchanges=1):
    """The log probability of each column of `state_sets` [taxon, site, state] under Mk with that many states."""
    frequencies = np.full(state_sets.shape[2], 1 / state_sets.shape[2])
    rates = reference.compute_gamma_rates(0.5, 4) if "+G4" in model else (1.0,)
    matrix, pinvar = reference.make_rate_matrix(exchanges, frequencies), 0.3 * ("+I" in model)
    return reference.compute_site_log_likelihoods(state_sets, parents, lengths, matrix, frequencies, rates, pinvar)


def evaluate_mixture(codes, alphabet, model, weights, parents, lengths, **settings):
    analysis = resolve_analysis(
        make_alignment(np.ascontiguousarray(codes, np.uint8), alphabet), Settings(model=model, **settings)
    )
    (partition,) = analysis.partitions
    assert partition.model.class_state_counts == tuple(weights)
    values = {f"state_count_weight_{count}": weight for count, weight in weights.items()}
    return LikelihoodEvaluator(analysis).load_state(values, parents, lengths).log_likelihood


def is_recordable(states, model):
    counts = np.bincount(states)
    is_constant, is_informative = (counts > 0).sum() == 1, (counts > 1).sum() > 1
    if "NOSINGLETONS" in model:
        return is_constant or is_informative
    return is_informative if "ASC_INF" in model else not is_constant or "ASC" not in model


@pytest.mark.parametrize(
    "model", ["MK+ASC", "MK+ASC+G4{0.5}", "MK+ASC_INF+G4{0.5}", "MK+ASC_NOSINGLETONS", "MK", "MK+I{0.3}+G4{0.5}"]
)
def test_likelihood_equals_an_enumeration_of_renumbered_characters(model):
    """Each class evolves every pattern, whose scored states are then renumbered. The matrix has every outcome."""
    # An informative character of five taxa shows at most three states.
    weights = {2: 0.4, 3: 0.1, 5: 0.5} if "+ASC_" in model else {2: 0.4, 3: 0.1, 4: 0.2, 5: 0.3}
    generator = np.random.default_rng(1)
    parents = reference.draw_random_tree(6, generator)
    lengths, columns, expected = generator.exponential(0.3, len(parents)), [], 0.0
    for scored_taxa in ([0, 1, 2, 3, 4], [1, 3, 4, 5], [0, 2, 5], [2, 3]):
        probabilities = {}
        for state_count, weight in weights.items():
            patterns = np.array(list(product(range(state_count), repeat=len(scored_taxa))))
            state_sets = np.ones((6, len(patterns), state_count), bool)
            state_sets[scored_taxa] = np.eye(state_count, dtype=bool)[patterns.T]
            for states, value in zip(
                patterns, compute_site_log_likelihoods(state_sets, parents, lengths, model), strict=True
            ):
                if is_recordable(states, model):
                    outcome = tuple(np.unique(states, return_inverse=True)[1])
                    probabilities[outcome] = probabilities.get(outcome, 0) + weight * np.exp(value)
        for outcome, probability in probabilities.items():
            column, site_count = np.full(6, FIVE_STATES.missing_code), generator.integers(1, 3)
            column[scored_taxa] = outcome
            columns += [column] * site_count
            expected += site_count * np.log(probability / sum(probabilities.values()))
    # The highest symbol sets the largest count, and has no other effect.
    columns = np.array(columns)
    index = np.flatnonzero((columns == [0, 0, 1, 1, 1, FIVE_STATES.missing_code]).all(axis=1))[0]
    columns[index, 2:5] = 4
    actual = evaluate_mixture(columns.T, FIVE_STATES, model, weights, parents, lengths)
    assert actual == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("float_bits", "tolerance"), [(64, 1e-9), (32, 1e-5)])
def test_large_trees_polymorphisms_and_arbitrary_symbols_match_the_reference(float_bits, tolerance):
    """On 1,200 taxa, the classes' likelihoods underflow and differ by more than the range of a float."""
    generator, weights, model = np.random.default_rng(2), {2: 0.5, 3: 0.2, 5: 0.3}, "MK+G4{0.5}"
    alphabet, (polymorphism,) = FIVE_STATES.add_state_sets([[1, 4]])
    cell_codes = [[3], [0, 1], [2, 4], [1, polymorphism], [0, 1, polymorphism], [4, 0, 2], [0, 1, 2, 3, 4]]
    shown_states = [[3], [0, 1], [2, 4], [1, 4], [0, 1, 4], [0, 2, 4], [0, 1, 2, 3, 4]]
    codes = np.array([generator.choice([*choices, alphabet.missing_code], 1200) for choices in cell_codes]).T
    parents = reference.draw_random_tree(1200, generator)
    lengths, by_class = generator.exponential(0.05, len(parents)), []
    for state_count, weight in weights.items():
        orders = [[*shown, *sorted({0, 1, 2, 3, 4} - {*shown})][:state_count] for shown in shown_states]
        labeling_counts = np.array([comb(state_count, len(shown)) for shown in shown_states])
        state_sets = np.take_along_axis(alphabet.state_sets[codes], np.array([orders]), axis=2)
        values, is_possible = np.full(len(orders), -np.inf), labeling_counts > 0
        values[is_possible] = compute_site_log_likelihoods(state_sets[:, is_possible], parents, lengths, model)
        by_class.append(values + np.log(weight * np.maximum(labeling_counts, 1)))
    actual = evaluate_mixture(codes, alphabet, model, weights, parents, lengths, float_bits=float_bits)
    assert actual == pytest.approx(logsumexp(by_class, axis=0).sum(), rel=tolerance)


def compute_class_log_likelihoods(state_sets, parents, lengths, model, is_ordered):
    """Like `compute_site_log_likelihoods`. With `is_ordered`, only adjacent states exchange."""
    state_count = state_sets.shape[2]
    exchanges = [second - first == 1 or not is_ordered for first, second in combinations(range(state_count), 2)]
    return compute_site_log_likelihoods(state_sets, parents, lengths, model, np.array(exchanges, float))


def evaluate_ordered_mixture(columns, is_ordered, alphabet, model, weights, parents, lengths, **settings):
    """`weights` are keyed by (whether the class is ordered, state count), in the order of the classes."""
    ordered = " ".join(map(str, np.flatnonzero(is_ordered) + 1))
    analysis = resolve_analysis(
        make_alignment(np.ascontiguousarray(np.transpose(columns), np.uint8), alphabet),
        Settings(model=model, ordered=ordered, **settings),
    )
    (partition,) = analysis.partitions
    values = {f"{'ordered' if flag else 'state'}_count_weight_{count}": w for (flag, count), w in weights.items()}
    assert partition.model.class_weights.labels == tuple(values) and len(partition.columns) == len(columns)
    return LikelihoodEvaluator(analysis).load_state(values, parents, lengths).log_likelihood


@pytest.mark.parametrize("is_consecutive", [False, True])
@pytest.mark.parametrize("model", ["MK+ASC+G4{0.5}", "MK+ASC_INF+G4{0.5}", "MK+ASC_NOSINGLETONS", "MK+I{0.3}"])
def test_ordered_classes_equal_an_enumeration_of_coded_characters(model, is_consecutive):
    """A coder renumbers every pattern of every class, and declares an order only if it shows more than two states."""
    weights = {(False, 2): 0.3, (False, 3): 0.1, (True, 3): 0.2, (True, 4): 0.4}
    generator = np.random.default_rng(3)
    parents = reference.draw_random_tree(6, generator)
    lengths, columns, declarations, expected = generator.exponential(0.3, len(parents)), [], [], 0.0
    for scored_taxa in ([0, 1, 2, 3, 4], [1, 3, 4, 5], [0, 2, 5], [2, 3]):
        probabilities = {}
        for (is_ordered, state_count), weight in weights.items():
            patterns = np.array(list(product(range(state_count), repeat=len(scored_taxa))))
            state_sets = np.ones((6, len(patterns), state_count), bool)
            state_sets[scored_taxa] = np.eye(state_count, dtype=bool)[patterns.T]
            values = compute_class_log_likelihoods(state_sets, parents, lengths, model, is_ordered)
            for states, value in zip(patterns, values, strict=True):
                ranks = np.unique(states, return_inverse=True)[1]
                is_declared = is_ordered and ranks.max() > 1
                # An ordered character is informative if some threshold divides the taxa into two groups of two or more.
                binary_codings = [ranks > rank for rank in range(ranks.max())] if is_declared else [ranks]
                if any(is_recordable(coding.astype(int), model) for coding in binary_codings):
                    outcome = is_declared, tuple(states - states.min() if is_declared and not is_consecutive else ranks)
                    probabilities[outcome] = probabilities.get(outcome, 0) + weight * np.exp(value)
        for (is_declared, symbols), probability in probabilities.items():
            column, site_count = np.full(6, FIVE_STATES.missing_code), generator.integers(1, 3)
            column[scored_taxa] = symbols
            columns += [column] * site_count
            # The declaration of a binary character has no effect.
            declarations += [is_declared or (max(symbols) < 2 and generator.random() < 0.5)] * site_count
            expected += site_count * np.log(probability / sum(probabilities.values()))
    actual = evaluate_ordered_mixture(columns, declarations, FIVE_STATES, model, weights, parents, lengths)
    assert actual == pytest.approx(expected, rel=1e-9)


def test_ordered_classes_match_the_reference_on_a_large_tree_with_polymorphisms():
    """No class is unordered, and no character has the lowest symbol."""
    generator, weights, model = np.random.default_rng(4), {(True, 3): 0.5, (True, 4): 0.2, (True, 7): 0.3}, "MK"
    alphabet, (polymorphism,) = make_standard_alphabet("0123456").add_state_sets([[2, 4]])
    cell_codes, shown_ranges = [[1, 2, 3], [1, 2, polymorphism], [3, 5, 6]], [(1, 3), (1, 4), (3, 6)]
    columns = [generator.choice([*choices, alphabet.missing_code], 400) for choices in cell_codes]
    parents = reference.draw_random_tree(400, generator)
    lengths, expected = generator.exponential(0.3, len(parents)) + 0.05, 0.0
    for column, (lowest, highest) in zip(columns, shown_ranges, strict=True):
        terms, span = [], highest - lowest + 1
        for (_, state_count), weight in weights.items():
            for offset in range(state_count - span + 1):
                state_sets = np.repeat(column[:, None, None] == alphabet.missing_code, state_count, axis=2)
                state_sets[:, 0, offset : offset + span] = alphabet.state_sets[column, lowest : highest + 1]
                terms += [*compute_class_log_likelihoods(state_sets, parents, lengths, model, True) + np.log(weight)]
        expected += logsumexp(terms)
    actual = evaluate_ordered_mixture(columns, [True] * 3, alphabet, model, weights, parents, lengths, float_bits=64)
    assert actual == pytest.approx(expected, rel=1e-9)


def test_replicates_follow_the_ordered_classes_and_their_coding():
    """An informative character of four taxa can show three states only if it is ordered."""
    generator, site_count = np.random.default_rng(5), 20_000
    alignment = make_alignment(np.array([[0, 0, 1, 1], [0, 0, 1, 2], [0, 1, 2, 3]], np.uint8).T, FIVE_STATES)
    (partition,) = resolve_analysis(alignment, Settings(model="MK+ASC_INF", ordered="2-3")).partitions
    values = {"state_count_weight_2": 0.3, "ordered_count_weight_3": 0.5, "ordered_count_weight_4": 0.2}
    parents = reference.draw_random_tree(4, generator)
    lengths, probabilities = np.full(len(parents), 0.4), np.zeros(5)
    for state_count, weight in zip((2, 3, 4), values.values(), strict=True):
        patterns = np.array([states for states in product(range(state_count), repeat=4) if np.diff(sorted(states))[1]])
        state_sets = np.eye(state_count, dtype=bool)[patterns.T]
        likelihoods = np.exp(compute_class_log_likelihoods(state_sets, parents, lengths, "MK", True))
        np.add.at(probabilities, [len(set(states)) for states in patterns], weight * likelihoods)
    codes = simulate_replicate(
        Tree(alignment.taxa, parents, lengths),
        fix_model_parameters(partition.model, values),
        np.zeros((4, site_count), bool),
        partition.patterns.alphabet,
        parse_model("MK+ASC_INF").codings,
        generator,
    )
    expected = site_count * probabilities / probabilities.sum()
    actual = np.bincount([len(set(column)) for column in codes.T.tolist()], minlength=5)
    assert (np.abs(actual - expected) <= 4 * np.sqrt(expected)).all()
