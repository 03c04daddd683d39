"""Small analyses for tests, loaded from a data file and options as a user's are."""

import tempfile
from pathlib import Path

import numpy as np
import reference
from scipy.special import logsumexp

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.config.loading import load_analysis, load_user_sources
from mcmcmc.config.merging import merge_settings
from mcmcmc.config.settings_file import attach_error_location, validate_settings
from mcmcmc.sampler.evaluate import LikelihoodEvaluator


def make_alignment(codes, alphabet=DNA):
    """An alignment of `codes` [taxon, site], with taxa named t0, t1, and so on."""
    return Alignment(tuple(f"t{index}" for index in range(len(codes))), codes, alphabet)


def simulate_dna(taxon_count, site_count, mean_length=0.1, seed=0):
    """An alignment from the Jukes-Cantor model, on a random tree with exponential branch lengths."""
    generator = np.random.default_rng(seed)
    parents, frequencies = reference.draw_random_tree(taxon_count, generator), np.full(4, 0.25)
    lengths, matrix = generator.exponential(mean_length, len(parents)), reference.make_rate_matrix(1, frequencies)
    codes = reference.simulate_sites(parents, lengths, matrix, frequencies, np.ones(site_count), generator)
    return make_alignment(codes)


def write_fasta(path, alignment):
    """Write `alignment`, whose symbols must be single letters, and return `path`."""
    symbols = np.frombuffer(alignment.alphabet.symbols.encode(), np.uint8)
    rows = zip(alignment.taxa, symbols[alignment.codes], strict=True)
    path.write_text("".join(f">{taxon}\n{row.tobytes().decode()}\n" for taxon, row in rows))
    return path


def make_analysis(alignment, model, **options):
    """The analysis that a user gets from `alignment` in a FASTA file, with `model` and the `options`."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_fasta(Path(directory, "data.fasta"), alignment)
        return load_analysis(path, model=model, data_type=alignment.alphabet.name, **options).analysis


def make_settings(config=None, **options):
    """The settings in the TOML file `config` and the `options`, by the steps of `load_analysis` that need no data."""
    sources = load_user_sources(config, options)
    with attach_error_location(sources):
        return validate_settings(merge_settings(sources[0].values, sources[1].values, []))


def compute_pattern_log_likelihoods(analysis, parents, lengths):
    """For each partition, the engine's log likelihood of each pattern. Every parameter must be fixed."""
    return [logsumexp(by_class, axis=0) for by_class in LikelihoodEvaluator(analysis)({}, parents, lengths)]
