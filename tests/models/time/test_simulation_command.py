"""`simulate` with a tree prior."""

import numpy as np
import pytest
from scipy import stats

from mcmcmc import api
from mcmcmc.config.loading import load_analysis
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES


@pytest.mark.parametrize("tree_prior", TREE_PRIOR_NAMES)
def test_simulated_files_load_with_the_true_ages(tree_prior, tmp_path):
    data, tree, dates = (tmp_path / name for name in ("data.fasta", "true.nwk", "ages.csv"))
    options = {"tree_prior": tree_prior, "clock_rate": 0.05, "taxa": 12, "sites": 100, "seed": 1}
    result = api.simulate(data, tree_output=tree, dates_output=dates, **options)
    assert result.tree.lengths == pytest.approx(0.05 * result.time_tree.lengths)
    assert read_tree(tree).lengths.sum() == pytest.approx(result.time_tree.lengths.sum())
    assert api.simulate(**options).parameters == result.parameters
    time = load_analysis(data, tree_prior=tree_prior, dates=dates).analysis.time
    assert [age.arguments[0] for age in time.tip_ages] == pytest.approx(list(result.tip_ages.values()))


@pytest.mark.parametrize("header", ["", "name,date\n"])
def test_taxa_and_ages_come_from_the_table_of_dates(header, tmp_path):
    (dates := tmp_path / "dates.csv").write_text(header + "a,2001.5\nb,2003.25\nc,2010.5\n")
    result = api.simulate(tree_prior="skygrid", dates=dates, sites=10)
    assert result.tip_ages == pytest.approx({"a": 9, "b": 7.25, "c": 0})
    with pytest.raises(InputError, match="generates the tips' ages"):
        api.simulate(tree_prior="fossilized-birth-death", dates=dates)


def test_mean_root_age_of_constant_coalescent(tmp_path):
    (config := tmp_path / "time.toml").write_text('[time]\ntree_prior = "constant"\npriors.population_size = 3\n')
    ages = [api.simulate(config=config, taxa=4, sites=1, seed=seed).parameters["root_age"] for seed in range(200)]
    # Kingman (1982): the mean is 2 N (1 - 1 / n).
    assert abs(np.mean(ages) - 2 * 3 * (1 - 1 / 4)) < stats.norm.isf(5e-6) * stats.sem(ages)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('tree_prior = "constant"\nroot_age = 3', "generates the root's age"),
        ('tree_prior = "constant"\npriors.population_size = "1/x"', "improper"),
        ('tree_prior = "fbd"\nstrategy = "diversity"', "cannot be simulated"),
    ],
)
def test_models_without_a_simulation_are_refused(table, message, tmp_path):
    (config := tmp_path / "time.toml").write_text(f"[time]\n{table}\n")
    with pytest.raises(InputError, match=message):
        api.simulate(config=config, taxa=5)
