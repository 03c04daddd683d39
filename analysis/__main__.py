"""The entry point: `python -m analysis` lists the commands, and `python -m analysis NAME ...` runs one.

To add a command, write a module in one of the packages below and add its line to `COMMANDS`. The module is named after
the command, with underscores for hyphens, and its docstring is the help text. It defines `main(arguments)`, which
returns whether the check passed, and `add_arguments(parser)` if it takes arguments.
"""

import argparse
import sys
from importlib import import_module

COMMANDS = {
    "benchmarks": {
        "benchmark": "Sampling efficiency against MrBayes and BEAST, and the time of each command",
        "coding-cost": "CPU time of conditioning each character on its scored taxa",
        "diagnostics-cost": "Time and memory of the convergence diagnostics",
        "kernels": "The likelihood kernels against the core's peak arithmetic and bandwidth",
        "large-alignment": "Time to read a large alignment in each format",
        "large-store": "Time and memory to resume and summarize 100,000 trees",
        "large-time-tree": "Time and memory of an analysis with 1,000 dated tips",
        "outbreak-results": "Time and memory of the diagnostics, results and exports for 10,000 genomes",
        "outbreaks": "Published outbreaks against BEAST's posteriors and Delphy's speed",
        "peak-memory": "The memory estimate of `check` against the measured peak",
        "report-cost": "Time and memory of report, export and diagnose",
        "results-cost": "CPU time of a convergence check and of the results, with many columns or taxa",
        "scaling": "Time and memory at phylogenomic size",
        "time-to-verdict": "CPU time from the command to convergence, on dated, partitioned and large analyses",
        "two-ranks": "Speedup of two ranks over one",
    },
    "validation": {
        "coding-calibration": "Coverage of tree length under ascertainment bias with missing cells",
        "date-direction": "Error rate of the test for the direction of tip dates",
        "dated-calibration": "Standard errors of a dated analysis at the default stopping rule",
        "engine-agreement": "The sparse engine's posterior against the dense engine's",
        "evidence-checks": "Marginal likelihoods against published values, replicates and MrBayes",
        "likelihood-vs-iqtree": "Log likelihoods of DNA models against IQ-TREE",
        "likelihood-vs-peers": "Log likelihoods of every data type against MrBayes, IQ-TREE and codeml",
        "longer-mrbayes": "The posterior of a benchmark case against longer runs of MrBayes",
        "model-checks": "Power and false positives of the prior and model checks",
        "real-files": "Load and sample published files and MrBayes' examples",
        "simulation-calibration": "Simulation-based calibration of a dated coalescent analysis",
        "stopping-rule": "Accuracy of split frequencies at the default stopping rule",
        "time-vs-beast": "Time-tree posteriors and sampling efficiency against BEAST",
        "time-vs-mrbayes": "Time-tree posteriors against MrBayes",
        "yellow-fever-peaks": "The weights of two peaks against constrained marginal likelihoods",
    },
    "reliability": {
        "cold-start": "Start and interrupt many ranks on an empty compile cache",
        "full-disk": "Fill the disk under a running job, and resume it",
        "installed-package": "Install from a wheel and from a git URL, and run the example",
        "kill-and-resume": "Kill and resume a job many times",
        "release-compatibility": "Open and continue stores that an earlier release wrote",
        "slurm-cluster": "Run every job template and launcher on a two-node SLURM cluster",
    },
}


def format_command_list() -> str:
    lines = ["usage: python -m analysis NAME [--help] [ARGUMENTS...]"]
    for package, descriptions in COMMANDS.items():
        lines += ["", f"{package}:", *(f"  {name:24}{description}" for name, description in descriptions.items())]
    return "\n".join(lines)


def main(command_line: list[str]) -> int:
    """Run the command that `command_line` names, and return the exit status: 1 if its check fails."""
    if not command_line or command_line[0] in ("-h", "--help"):
        print(format_command_list())
        return 0
    name = command_line[0]
    package = next((package for package, descriptions in COMMANDS.items() if name in descriptions), None)
    if package is None:
        print(f"There is no command {name!r}.\n{format_command_list()}", file=sys.stderr)
        return 2
    module = import_module(f"analysis.{package}.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        f"python -m analysis {name}", description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if hasattr(module, "add_arguments"):
        module.add_arguments(parser)
    return 0 if module.main(parser.parse_args(command_line[1:])) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
