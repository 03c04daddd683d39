"""Build small NEXUS files with MrBayes blocks, and interpret them or run them in MrBayes."""

import subprocess

import numpy as np

from mcmcmc.config.mrbayes import interpret_script, read_script
from mcmcmc.formats.alignment.reader import read_data_file

DNA = {
    "Ant": "ATGGCCAAACTGGGTCCA",
    "Bee": "ATGGCTAAGCTGGGTCCA",
    "Cat": "ATGTCCAAACTAGGCCCA",
    "Dog": "ATGTCCAGACTAGGCCC?",
    "Eel": "ATGGCCAGACTTGGACCG",
}
NON_DNA = {
    "Ant": "MKVLAW 010120 011011",
    "Bee": "MKILAW 011120 011001",
    "Cat": "MRVLSW 101011 101101",
    "Dog": "MRVISF 100012 100111",
    "Eel": "LRVISF 110102 110110",
}
MIXED = {name: f"{DNA[name]} {NON_DNA[name]}" for name in DNA}
DATA_TYPE_BY_SITE_COUNT = {18: "dna", 36: "mixed(dna:1-18,protein:19-24,standard:25-30,restriction:31-36)"}


def format_matrix(rows=DNA):
    """Return a NEXUS header and a DATA block for `rows`, which maps taxon names to sequences."""
    site_count = len(next(iter(rows.values())).replace(" ", ""))
    body = "\n".join(f"{name} {row}" for name, row in rows.items())
    return (
        f"#NEXUS\nbegin data; dimensions ntax={len(rows)} nchar={site_count}; "
        f"format datatype={DATA_TYPE_BY_SITE_COUNT[site_count]} missing=?; matrix\n{body}\n; end;\n"
    )


def write_nexus(directory, commands, rows=DNA, blocks=""):
    """Write data.nex in `directory` with `rows`, the NEXUS `blocks` and a MrBayes block of `commands`.

    With five rows and `blocks` on one line, the commands start on line 10.
    """
    path = directory / "data.nex"
    path.write_text(f"{format_matrix(rows)}{blocks} begin mrbayes;\n{commands}\nend;\n")
    return path


def interpret_block(path):
    script = read_script(read_data_file(path))
    return interpret_script(script, script.data)


def run_mrbayes(executable, directory, commands, rows=DNA, generations=300):
    """Sample the prior of `commands` in MrBayes. Return its standard output and its sample columns by name."""
    write_nexus(
        directory,
        f"set autoclose=yes nowarnings=yes usebeagle=no seed=1 swapseed=1 precision=12;\n{commands}\n"
        f"mcmc data=no nruns=1 nchains=1 ngen={generations} samplefreq=10 filename=mb;",
        rows,
    )
    process = subprocess.run(
        [executable, "data.nex"], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (directory / "mb.p").exists(), process.stdout[-2000:]
    _, header, *lines = (directory / "mb.p").read_text().splitlines()
    return process.stdout, dict(zip(header.split(), np.loadtxt(lines).T, strict=True))
