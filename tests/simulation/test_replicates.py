from dataclasses import replace

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from posterior_helpers import get_split_lengths

from mcmcmc import api
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.postprocess.draws import subsample_draws
from mcmcmc.sampler.evaluate import compute_log_likelihood
from mcmcmc.simulation.replicates import AscertainmentError, fix_model_parameters, prune_tree, simulate_replicate
from mcmcmc.simulation.trees import draw_random_tree
from mcmcmc.spec.analysis import Distribution
from mcmcmc.store.reader import open_store

PARTITIONS = {"a": {"sites": "1-12", "model": "GTRMIX+I+G4"}, "b": {"sites": "13-40", "model": "HKY"}}


@pytest.mark.parametrize(
    "options",
    [{}, {"branch_lengths": "unlinked"}, {"time": {"tree_prior": "yule", "clock": "lognormal", "clock_rate": 0.3}}],
)
def test_fixed_model_reproduces_stored_log_likelihood(tmp_path, options):
    data = write_alignment(tmp_path / "data.nex", "ABCDE")
    with open_store(run_job(data, tmp_path / "out", 5, chains=1, partitions=PARTITIONS, **options)) as store:
        draws = list(subsample_draws(store.analysis, store.posterior, [1, 1], 4))
        assert len(draws) == 4
        for values, parents, lengths in draws:
            partitions = tuple(
                replace(partition, model=fix_model_parameters(partition.model, values))
                for partition in store.analysis.partitions
            )
            log_likelihood = compute_log_likelihood(replace(store.analysis, partitions=partitions), parents, lengths)
            assert log_likelihood == pytest.approx(values["log_likelihood"], abs=0.005)


def test_fixing_matrix_choice_selects_that_matrix(tmp_path):
    (tmp_path / "data").write_text(">a\nLEFW\n>b\nLEPW\n>c\nIEFW\n")
    mixed, wag = (api.check(tmp_path / "data", model=name).analysis.partitions[0].model for name in ("AAMIX", "WAG"))
    fixed = fix_model_parameters(mixed, {"matrix": mixed.matrix_choice.levels.index("WAG")})
    assert (fixed.exchangeabilities[0].prior, fixed.frequencies.prior) == (
        wag.exchangeabilities[0].prior,
        wag.frequencies.prior,
    )


@pytest.mark.parametrize("seed", range(5))
def test_pruning_preserves_pairwise_distances(seed):
    generator = np.random.default_rng(seed)
    tree, taxon_indices = (
        draw_random_tree(12, Distribution("exponential", (1,)), generator),
        generator.choice(12, 4, replace=False),
    )

    def compute_distances(tree, taxa):
        splits = get_split_lengths(tree.parents, tree.lengths, len(tree.taxa)).items()
        return [
            sum(length for side, length in splits if (first in side) != (second in side))
            for first in taxa
            for second in taxa
        ]

    assert compute_distances(prune_tree(tree, taxon_indices), range(4)) == pytest.approx(
        compute_distances(tree, taxon_indices)
    )


def test_ascertainment_applies_to_scored_cells(tmp_path):
    """With the third taxon missing, the first two must differ. With it scored, they differ with probability 2/3."""
    (tmp_path / "data").write_text(">a\n01\n>b\n10\n>c\n11\n")
    (partition,) = api.check(tmp_path / "data", model="MK+ASC").analysis.partitions
    is_missing = np.zeros((3, 8000), np.bool_)
    is_missing[2, :4000] = True
    arguments = (
        partition.model,
        is_missing,
        partition.patterns.alphabet,
        {"NOABSENCE", "NOPRESENCE"},
        np.random.default_rng(1),
    )
    codes = simulate_replicate(parse_newick("(a:0.1,b:0.1,c:0.1);"), *arguments)
    is_different = codes[0] != codes[1]
    assert ((codes == partition.patterns.alphabet.missing_code) == is_missing).all() and is_different[:4000].all()
    assert is_different[4000:].mean() == pytest.approx(2 / 3, abs=4 * np.sqrt(2 / 9 / 4000))
    with pytest.raises(AscertainmentError):
        simulate_replicate(parse_newick("(a:0,b:0,c:0);"), *arguments)
