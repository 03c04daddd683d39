"""The analyses on which the time to a verdict is measured."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from analysis.paths import MCMCMC
from analysis.peers.mrbayes import EXAMPLES_DIRECTORY

_SIMULATED_FILE = "simulated.fasta"
_SIMULATED_PARTITION_COUNT, _SITES_PER_PARTITION = 200, 300


@dataclass(frozen=True)
class VerdictCase:
    """`data_files` are relative to the data directory. `config` is the text of a configuration file."""

    name: str
    data_files: tuple[str | Path, ...]
    options: tuple[str, ...] = ()
    config: str = ""

    def prepare_arguments(self, data_directory: Path, work_directory: Path) -> list[str]:
        """Write any generated input to `work_directory`, and return the arguments of `mcmcmc run`."""
        work_directory.mkdir(parents=True, exist_ok=True)
        data_files = [data_directory.resolve() / name for name in self.data_files] or [_simulate_loci(work_directory)]
        arguments = [*map(str, data_files), *self.options]
        if self.config:
            config_file = work_directory.resolve() / f"{self.name}.toml"
            config_file.write_text(self.config)
            arguments += ["--config", str(config_file)]
        return arguments


def _simulate_loci(work_directory: Path) -> Path:
    data_file = work_directory.resolve() / _SIMULATED_FILE
    if not data_file.exists():
        site_count = _SIMULATED_PARTITION_COUNT * _SITES_PER_PARTITION
        options = f"--model HKY{{3}}+F{{0.3,0.2,0.2,0.3}}+G4{{0.5}} --taxa 6 --sites {site_count} --seed 1"
        subprocess.run([*MCMCMC, "simulate", *options.split(), "-o", data_file], check=True, capture_output=True)
    return data_file


def _format_partitions(sites_by_name: dict[str, str]) -> str:
    return "".join(f"[partitions.{name}]\nsites = '{sites}'\n" for name, sites in sites_by_name.items())


_CODON_POSITIONS = _format_partitions({f"position{position}": rf"{position}-.\3" for position in (1, 2, 3)})
_YFV_OPTIONS = ("--date-pattern", r"^(\d{4})_", "--tree-prior", "constant", "--clock", "lognormal", "--model", "HKY+G4")
_SKYGRID_OPTIONS = ("--tree-prior", "skygrid", "--model", "HKY+G4")
_FOSSIL_OPTIONS = ("--date-format", "age", "--tree-prior", "fossilized-birth-death", "--clock", "lognormal")
_FISH_CALIBRATIONS = """
[time]
root_age = "98+lognormal(4,0.5)"
[constraints.african_cichlids]
taxa = ["Heterochromis_multidensA", "Oreochromis_niloticus"]
age = "45+exponential(0.1)"
[constraints.anabantaria]
taxa = ["Channa_striataA", "Monopterus_albusA"]
age = "45.5+exponential(0.05)"
"""

VERDICT_CASES = [
    VerdictCase("yfv", ("analyses/yfv/YFV.nex",), _YFV_OPTIONS, _CODON_POSITIONS),
    VerdictCase(
        "yfv-decimal", ("analyses/yfv/YFV.nex",), (*_YFV_OPTIONS, "--date-format", "decimal"), _CODON_POSITIONS
    ),
    VerdictCase(
        "rsv2", ("benchmark/RSV2.nex",), ("--date-pattern", r"s(\d+)$", "--clock", "lognormal", *_SKYGRID_OPTIONS)
    ),
    VerdictCase(
        "influenza",
        ("real-files/dated/beast-dev__InfluenzaA_NewYork_HA_2000-2003.nex",),
        ("--date-pattern", r"_([0-9.]+)$", *_SKYGRID_OPTIONS),
    ),
    VerdictCase(
        "penguins",
        ("analyses/penguins/penguins_dna.nex", "analyses/penguins/penguins_morph.nex"),
        ("--date-pattern", "_([0-9.]+)$", *_FOSSIL_OPTIONS),
    ),
    VerdictCase(
        "fishes",
        ("analyses/near/Near_et_al_red.nex",),
        ("--tree-prior", "birth-death", "--clock", "lognormal"),
        _FISH_CALIBRATIONS,
    ),
    VerdictCase("hymfossil", (EXAMPLES_DIRECTORY / "hymfossil.nex",)),
    VerdictCase("rrna150", ("benchmark/rrna150.phy",)),
    VerdictCase(
        "wasps-gtrmix",
        (EXAMPLES_DIRECTORY / "cynmix.nex",),
        ("--model", "GTRMIX+G4"),
        'exclude = "1-166"\n'
        + _format_partitions({"COI": "167-1244", "EF1a": "1245-1611", "LWRh": "1612-2092", "rRNA": "2093-3246"}),
    ),
    VerdictCase(
        "200-partitions",
        (),
        config=_format_partitions(
            {
                f"locus{index + 1}": f"{index * _SITES_PER_PARTITION + 1}-{(index + 1) * _SITES_PER_PARTITION}"
                for index in range(_SIMULATED_PARTITION_COUNT)
            }
        ),
    ),
    VerdictCase("whiteflies", ("real-files/mrbayes/AD1616__boykin_and_de_barro_alignment.nexus",)),
]
