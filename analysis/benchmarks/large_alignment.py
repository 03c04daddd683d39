"""Time the reading of a large alignment, and its compression into site patterns, in each format.

Cells are drawn at random, so nearly every column is a distinct pattern. Fails if a format takes over 15 CPU seconds.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mcmcmc.formats.alignment.reader import read_data_file

MAX_CPU_SECONDS = 15
LETTERS = {"dna": b"ACGT" * 4 + b"-", "protein": b"ARNDCQEGHILKMFPSTWYV-"}


def format_wrapped_fasta(rows, _):
    for taxon, row in enumerate(rows):
        yield f">taxon_{taxon}\n"
        yield "".join(f"{row[start : start + 60]}\n" for start in range(0, len(row), 60))


def format_sequential_phylip(rows, _):
    yield f"{len(rows)} {len(rows[0])}\n"
    yield from (f"taxon_{taxon} {row}\n" for taxon, row in enumerate(rows))


def format_interleaved_phylip(rows, _):
    yield f"{len(rows)} {len(rows[0])}\n"
    yield from (f"taxon_{taxon} {row[:60]}\n" for taxon, row in enumerate(rows))
    for start in range(60, len(rows[0]), 60):
        yield "\n" + "".join(f"{row[start : start + 60]}\n" for row in rows)


def format_interleaved_nexus(rows, data_type):
    yield f"#NEXUS\nbegin data; dimensions ntax={len(rows)} nchar={len(rows[0])};\n"
    yield f"format datatype={data_type} interleave; matrix\n"
    for start in range(0, len(rows[0]), 100):
        yield "".join(f"taxon_{taxon} {row[start : start + 100]}\n" for taxon, row in enumerate(rows))
    yield "; end;\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--taxa", type=int, default=200)
    parser.add_argument("--sites", type=int, default=1_000_000)


def main(arguments: argparse.Namespace) -> bool:
    rng, max_seconds = np.random.default_rng(1), 0.0
    for data_type, letters in LETTERS.items():
        symbols = np.frombuffer(letters, np.uint8)
        rows = [rng.choice(symbols, arguments.sites).tobytes().decode() for _ in range(arguments.taxa)]
        for formatter in (
            format_wrapped_fasta,
            format_sequential_phylip,
            format_interleaved_phylip,
            format_interleaved_nexus,
        ):
            with TemporaryDirectory() as directory:
                path = Path(directory, "data")
                with path.open("w") as file:
                    file.writelines(formatter(rows, data_type))
                start_time = time.process_time()
                alignment = read_data_file(path).alignment
                read_seconds = time.process_time() - start_time
                alignment.compress_sites()
                total_seconds = time.process_time() - start_time
            assert (alignment.data_type, alignment.codes.shape) == (data_type, (arguments.taxa, arguments.sites))
            label = f"{data_type:8}{formatter.__name__.removeprefix('format_'):20}"
            print(f"{label}read {read_seconds:5.1f} s, with patterns {total_seconds:5.1f} s of CPU", flush=True)
            max_seconds = max(max_seconds, total_seconds)
    return max_seconds <= MAX_CPU_SECONDS
