"""Compare mcmcmc's posterior for one benchmark case with longer runs of MrBayes.

Run `benchmark` on WORK first. `--from-mcmcmc` starts MrBayes from mcmcmc's last samples, to see whether it stays there.
Use it for cases in which MrBayes does not reach mcmcmc's likelihood from a random start.
"""

import argparse
from pathlib import Path

from analysis.benchmarks.cases import CASES_BY_NAME
from analysis.benchmarks.replicates import (
    AGREEMENT_HEADER,
    REPLICATES_FILE,
    format_agreement,
    load_replicates,
    measure_mrbayes_replicate,
)
from analysis.peers import mrbayes
from mcmcmc.store.reader import open_store

MRBAYES_PARAMETER_NAMES = {"rates": "Revmat", "frequencies": "Pi", "gamma_shape": "Alpha", "omega": "Omega"}


def format_last_sample(output_directory: Path, run_index: int) -> tuple[str, str]:
    """Return the last sample of run `run_index` as a TREES block and a `startvals` command."""
    with open_store(output_directory) as store:
        samples, analysis = store.posterior.runs[run_index], store.analysis
        values = dict(zip((column.name for column in store.posterior.columns), samples.values[-1], strict=True))
        (trees,) = samples.trees(len(samples.values) - 1)
    subtrees = [[] for _ in range(trees.parents.shape[1] + 1)]
    for node, (parent, length) in enumerate(zip(trees.parents[0], trees.lengths[0], strict=True)):
        newick = f"({','.join(subtrees[node])})" if subtrees[node] else node + 1
        subtrees[parent].append(f"{newick}:{length:.8f}")
    partition_names = [partition.name for partition in analysis.partitions]
    linked_suffix = "{all}" if len(partition_names) > 1 else ""
    assignments = [f"Tau{linked_suffix}=start V{linked_suffix}=start"]
    for parameter in analysis.free_parameters:
        base_name, _, partition_name = parameter.name.partition(".")
        suffix = f"{{{partition_names.index(partition_name) + 1}}}" if partition_name else linked_suffix
        numbers = ",".join(f"{values[label]:.10f}" for label in parameter.labels)
        assignments.append(f"{MRBAYES_PARAMETER_NAMES.get(base_name, 'Ratemultiplier')}{suffix}=({numbers})")
    return f"begin trees;\ntree start = [&U] ({','.join(subtrees[-1])});\nend;\n", f"startvals {' '.join(assignments)};"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("case", choices=CASES_BY_NAME)
    parser.add_argument("--seconds", type=int, required=True, help="the CPU time of each run of MrBayes")
    parser.add_argument("--chains", type=int, default=1)
    parser.add_argument("--from-mcmcmc", action="store_true")


def main(arguments: argparse.Namespace) -> bool:
    case, case_directory, mrbayes_replicates = CASES_BY_NAME[arguments.case], arguments.work / arguments.case, []
    for index in range(case.replicate_count):
        job_index, run_index = divmod(index, case.runs_per_job)
        directory = case_directory / "longer" / str(index)
        directory.mkdir(parents=True, exist_ok=True)
        output_directory = case_directory / "mcmcmc" / str(job_index + 1) / "out"
        trees_block, startvals = format_last_sample(output_directory, run_index) if arguments.from_mcmcmc else ("", "")
        run_command = mrbayes.format_unlimited_run(arguments.chains, case.sample_interval)
        # The benchmark's seeds would repeat its runs.
        seed, commands = case.replicate_count + index + 1, f"{case.commands}\n{startvals}"
        mrbayes.write_input(directory, arguments.data / case.data_file, commands, seed, run_command, trees_block)
        cpu_seconds = mrbayes.run_until_cpu_limit(directory, arguments.seconds)
        mrbayes_replicates.append(measure_mrbayes_replicate(mrbayes.read_posterior(directory), cpu_seconds))
        print(f"MrBayes' mean log likelihood: {mrbayes_replicates[-1].means['log_likelihood']:.1f}", flush=True)
    replicate_files = sorted(case_directory.glob(f"mcmcmc/*/{REPLICATES_FILE}"))
    mcmcmc_replicates = [replicate for path in replicate_files for replicate in load_replicates(path.parent)]
    print(AGREEMENT_HEADER, format_agreement(mcmcmc_replicates, mrbayes_replicates), sep="\n")
    return True
