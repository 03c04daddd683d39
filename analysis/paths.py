"""Locations of the checkout, the example data and the executables."""

import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PRIMATES = REPOSITORY / "analysis" / "examples" / "primates.nex"
MCMCMC = [sys.executable, "-m", "mcmcmc"]
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))


def find_benchmark_directory(data_directory: Path) -> Path:
    """Return the subdirectory `benchmark` of `data_directory` if it exists, else `data_directory`, made absolute."""
    subdirectory = data_directory / "benchmark"
    return (subdirectory if subdirectory.is_dir() else data_directory).resolve()
