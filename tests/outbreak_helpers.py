"""Stores of a dated analysis with given sequences and trees, written without sampling."""

import numpy as np

from mcmcmc import __version__
from mcmcmc.config.loading import load_analysis
from mcmcmc.sampler.plan import make_plan
from mcmcmc.samples import Draws, Trees
from mcmcmc.store.records import JobMetadata, Progress
from mcmcmc.store.writer import StoreWriter

SAMPLE_COUNT = 10


def write_time_tree_store(directory, sequences, parents, ages=None, clock_rate=1e-3, **options):
    """Write a store of copies of the tree `parents` to `directory`, for the `sequences` of the taxa t0, t1, ...

    `ages` is [node]. By default the internal nodes have the ages 1, 2, ...
    """
    data_file, taxon_count, parents = directory / "data.fasta", len(sequences), np.array(parents, np.int32)
    data_file.write_text("".join(f">t{taxon}\n{sequence}\n" for taxon, sequence in enumerate(sequences)))
    ages = np.maximum(0, np.arange(len(parents) + 1) - taxon_count + 1) if ages is None else np.array(ages)
    loaded = load_analysis(
        data_file, data_type="dna", model="JC", tree_prior="constant", clock_rate=str(clock_rate), seed=1, **options
    )
    columns = make_plan(loaded.analysis).columns
    values = np.random.default_rng(0).uniform(1, 2, (SAMPLE_COUNT, len(columns)))
    values[:, [column.name for column in columns].index("root_age")] = ages[-1]
    lengths = (ages[parents] - ages[:-1]).astype(np.float32)
    trees = Trees(np.tile(parents, (SAMPLE_COUNT, 1)), np.tile(lengths, (SAMPLE_COUNT, 1)))
    metadata = JobMetadata("test", __version__, "mcmcmc run data.fasta -o out", "data.fasta", 1, 1, 1, 0, [], True)
    writer = StoreWriter(directory, metadata, loaded.alignment, loaded.alignment.taxa, columns, loaded.settings)
    writer.create_store(Progress(1))
    draws = Draws(1 + np.arange(SAMPLE_COUNT), values, trees)
    writer.append_segment([[draws]], Progress(1, "not-converged", SAMPLE_COUNT), {})
    return directory
