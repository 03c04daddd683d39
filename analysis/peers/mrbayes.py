"""Write input for Debian's MrBayes, and run it as a reference or a speed baseline."""

import re
import signal
from pathlib import Path

import numpy as np

from analysis.measurement import measure_command
from mcmcmc.characters.alphabet import DNA, PROTEIN
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.logs.reader import read_logs
from mcmcmc.samples import Posterior

EXAMPLES_DIRECTORY = Path("/usr/share/doc/mrbayes/examples")
COMMAND = ["mb", "input.nex"]
UNLIMITED_GENERATIONS = 2_000_000_000
JC_COMMANDS = "lset nst=1; prset statefreqpr=fixed(equal); prset brlenspr=unconstrained:exponential(10);"
"""The model of the published reference posteriors and marginal likelihoods of the data sets DS1 to DS8."""
JC_OPTIONS = ("--model", "JC", "--branch-prior", "exponential(10)")
"""The same model as options of mcmcmc."""


def format_data_block(data_file: Path) -> str:
    """Return `data_file` as NEXUS text that ends with the block of its matrix. Of mixed data, only the DNA is used."""
    nexus = re.match(r"\s*#nexus.*?^\s*matrix\s.*?^\s*end;", data_file.read_text(), re.I | re.DOTALL | re.MULTILINE)
    if nexus and "datatype=mixed" not in nexus[0]:
        return nexus[0] + "\n"
    alignment = read_data_file(data_file).alignment
    alphabet = DNA if DNA in alignment.group_sites_by_type() else PROTEIN
    symbols = np.array(list(alphabet.symbols))[alignment.codes[:, alignment.group_sites_by_type()[alphabet]]]
    rows = [(name.replace(" ", "_"), "".join(row)) for name, row in zip(alignment.taxa, symbols, strict=True)]
    # MrBayes rejects a token of 100,000 characters.
    matrix = "\n".join(f"{name} {' '.join(re.findall('.{1,10000}', sequence))}" for name, sequence in rows)
    return (
        f"#NEXUS\nbegin data;\ndimensions ntax={len(rows)} nchar={len(rows[0][1])};\n"
        f"format datatype={alphabet.name} gap=- missing=?;\nmatrix\n{matrix}\n;\nend;\n"
    )


def write_input(
    directory: Path,
    data_file: Path,
    model_commands: str,
    seed: int | None = None,
    run_command: str = "",
    trees_block: str = "",
) -> None:
    """Write `directory`/input.nex with the data, `trees_block` and a MrBayes block of `model_commands`.

    With a `seed`, the block also runs `run_command`, such as "mcmc ngen=1000", without prompts or progress output.
    """
    commands = model_commands
    if seed is not None:
        # In single precision, which is its default, Debian's build hangs on larger trees.
        commands = (
            f"set autoclose=yes nowarnings=yes beagleprecision=double seed={seed} swapseed={seed};\n{commands}\n"
            f"{run_command} printfreq=100000000 diagnfreq=100000000 checkpoint=no;"
        )
    text = f"{format_data_block(data_file)}{trees_block}begin mrbayes;\n{commands}\nend;\n"
    (directory / "input.nex").write_text(text)


def format_unlimited_run(chain_count: int, sample_interval: int) -> str:
    """Return the command for a single run that goes on until it is killed."""
    return f"mcmc nruns=1 nchains={chain_count} ngen={UNLIMITED_GENERATIONS} samplefreq={sample_interval}"


def run_until_cpu_limit(directory: Path, cpu_limit: float) -> float:
    """Run `directory`/input.nex, kill MrBayes after `cpu_limit` CPU seconds, and return the CPU seconds used."""
    return measure_command(COMMAND, directory, (-signal.SIGKILL,), cpu_limit).cpu_seconds


def read_posterior(directory: Path) -> Posterior:
    """Read the parameter and tree logs of a single run in `directory`."""
    return read_logs([directory / "input.nex.p", directory / "input.nex.t"]).posterior
