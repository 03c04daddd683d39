"""The analyses of the benchmark. Both programs get the same data and the same MrBayes commands."""

from dataclasses import dataclass
from pathlib import Path

from analysis.peers.mrbayes import EXAMPLES_DIRECTORY, JC_COMMANDS


@dataclass(frozen=True)
class Case:
    """One analysis of the benchmark.

    Attributes:
        name, group: What `--only` selects it by.
        data_file: The alignment, relative to the data directory.
        commands: The model, as MrBayes commands.
        sample_interval: Proposals between MrBayes' samples, counted over all its chains.
        replicate_count: Independent runs of each sampler.
        cpu_seconds: CPU time of each replicate.
        burn_in_seconds: If MrBayes cannot leave burn-in in `cpu_seconds`, the CPU time that one more run gets to reach
            mcmcmc's likelihood.
        runs_per_job: Replicates in one mcmcmc job. It is below the default where the cap on stored samples would thin
            them to about their effective number.
    """

    name: str
    group: str
    data_file: Path
    commands: str
    sample_interval: int
    replicate_count: int = 12
    cpu_seconds: int = 20
    burn_in_seconds: int = 0
    runs_per_job: int = 4

    def get_reference_file(self, data_directory: Path) -> Path | None:
        """Return the file of reference split frequencies. Only the JC analyses have one."""
        return (data_directory / self.data_file).with_suffix(".splits.tsv") if self.commands == JC_COMMANDS else None


_GTR = "lset nst=6 rates=gamma ngammacat=4;"
_JONES = "prset aamodelpr=fixed(jones); lset rates=gamma;"
_UNLINKED = "unlink revmat=(all) shape=(all) statefreq=(all); prset applyto=(all) ratepr=variable;"
_PRIMATES = (
    r"charset first = 2-457\3 660-896\3; charset second = 3-457\3 661-896\3; charset third = 4-457\3 662-896\3;"
    "charset rna = 1 458-659 897 898; partition parts = 4: first, second, third, rna; set partition=parts;"
    f"lset applyto=(all) nst=6 rates=gamma; {_UNLINKED}"
)
_WASP_GENES = (
    "charset COI = 1-1078; charset EF1a = 1079-1445; charset LWRh = 1446-1926; charset 28S = 1927-3080;"
    "partition genes = 4: COI, EF1a, LWRh, 28S; set partition=genes;"
    f"lset applyto=(all) nst=6 rates=gamma; {_UNLINKED}"
)
_CLADES = {
    "a": "1 7 9 10 13 18 19 21 25 42 46 50 54 60 71 74 79 83 89 92 96 105 106 136 140 147 148 149 150",
    "b": "1 3 12 14 17 22 33 34 38 41 45 51 53 55 56 77 78 80 82 84 88 90 91 94 95 103 104 149 150",
}
"""The two clades of rrna150 in which the programs differ most on the full tree, each with some outgroup taxa."""


_BENCHMARK, _REAL_FILES = Path("benchmark"), Path("real-files")
_RRNA150 = Path("benchmark/rrna150.phy")
SIMULATED_FILE = Path("simulated.fasta")
SIMULATION_OPTIONS = ["--model", "HKY{3}+F{0.3,0.2,0.2,0.3}+G4{0.5}", "--taxa", "40", "--sites", "1500", "--seed", "1"]

CASES = [
    Case("DS1-JC", "dna", _BENCHMARK / "DS1.fasta", JC_COMMANDS, 400),
    Case("DS2-JC", "dna", _BENCHMARK / "DS2.fasta", JC_COMMANDS, 32, runs_per_job=1),
    Case("DS4-JC", "dna", _BENCHMARK / "DS4.fasta", JC_COMMANDS, 400),
    Case("DS4-GTR+G4", "dna", _BENCHMARK / "DS4.fasta", _GTR, 100, 6),
    Case("DS7-GTR+G4", "dna", _BENCHMARK / "DS7.fasta", _GTR, 40, 6),
    Case("rrna150", "dna", _RRNA150, _GTR, 100, 6, 60),
    Case(
        "whiteflies-544",
        "dna",
        _REAL_FILES / "mrbayes/AD1616__boykin_and_de_barro_alignment.nexus",
        _GTR,
        200,
        2,
        100,
        300,
    ),
    Case("fungi", "dna", _REAL_FILES / "alignments/Mycology-Microbiology-Center__alignment.fas", _GTR, 100, 6),
    Case("simulated", "dna", SIMULATED_FILE, "lset nst=2 rates=gamma;", 20, 6),
    Case("primates-partitioned", "models", EXAMPLES_DIRECTORY / "primates.nex", _PRIMATES, 20, 24, runs_per_job=1),
    Case("ovomucoids", "models", EXAMPLES_DIRECTORY / "avian_ovomucoids.nex", "prset aamodelpr=mixed;", 20, 6),
    Case("ants-binary", "models", _REAL_FILES / "mrbayes/Paleantology__binarybarden.nex", "lset rates=gamma;", 40, 6),
    Case("replicase-codon", "models", EXAMPLES_DIRECTORY / "replicase.nex", "lset nucmodel=codon;", 8, 6, 80),
    Case("wasp-genes", "models", EXAMPLES_DIRECTORY / "cynmix.nex", _WASP_GENES, 40, 6),
    Case("primate-protein", "more", _REAL_FILES / "alignments/crsl4__primatesAA-aligned-muscle.fasta", _JONES, 20, 6),
    Case(
        "spiders",
        "more",
        _REAL_FILES / "mrbayes/jpj73__Final_data_matrix_araneidae_forMB.nex",
        "lset rates=gamma;",
        40,
        6,
    ),
    *(
        Case(f"rrna150-clade-{name}", "more", _RRNA150, f"delete 2-148; restore {taxa}; {_GTR}", 40)
        for name, taxa in _CLADES.items()
    ),
]
CASES_BY_NAME = {case.name: case for case in CASES}
