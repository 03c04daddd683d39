"""TNT, Clustal, Stockholm and MSF alignments."""

import pytest
from formats.helpers import read_alignment

from mcmcmc.config.loading import load_analysis
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment import biopython_formats
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.alignment.writer import format_alignment

SEQUENCES = {"Pan": "ACGTACGTNNAC", "Homo/1-12": "ACGAACGTTTAC", "Pongo": "NCGTACCTTTAG"}
CLUSTAL = """CLUSTAL O(1.2.4) multiple sequence alignment


Pan        ACGTACGT\t8
Homo/1-12  ACGAACGT\t8
Pongo      -CGTACCT\t7
            ** ** *

Pan        --AC\t10
Homo/1-12  TTAC\t12
Pongo      TTAG\t11
             *
"""
STOCKHOLM = """# STOCKHOLM 1.0
#=GF ID apes

Pan        ACGUACGU
Homo/1-12  ACGAACGU
Pongo      .CGUACCU
#=GC SS_cons <<<..>>>

Pan        --AC
Homo/1-12  uuAC
Pongo      UUAG
#=GC SS_cons ....
//
"""
MSF = """!!NA_MULTIPLE_ALIGNMENT 1.0

 apes.msf  MSF: 12  Type: N  January 1, 2020 12:00  Check: 0 ..

 Name: Pan        Len: 12  Check: 0  Weight: 1.00
 Name: Homo/1-12  Len: 12  Check: 0  Weight: 1.00
 Name: Pongo      Len: 12  Check: 0  Weight: 1.00

//

Pan        ACGTACGT.. AC
Homo/1-12  ACGAACGTTT AC
Pongo      ~CGTACCTTT AG
"""
TNT = "nstates dna;\nxread 'apes; 3 of them'\n12 3\nPan ACGTAC\nGT--AC\nHomo/1-12 ACGAACGTTTAC\nPongo ?CGTACCTTTAG\n;\n"
NEXUS_TAXA_BLOCK = (
    "#NEXUS\nbegin taxa; dimensions ntax=3 nchar=12; format datatype=dna; matrix\n"
    + "".join(f"{name} {sequence}\n" for name, sequence in SEQUENCES.items())
    + ";\nend;\n"
)
MORPHOLOGY_TNT = "xread\n6 4\na 012[01]00\nb 1 2 0 1 1 1\nc 20101?\nd 011101\n;\n"
TEXTS = {"clustal": CLUSTAL, "stockholm": STOCKHOLM, "msf": MSF, "tnt": TNT, "taxa-block": NEXUS_TAXA_BLOCK}


def read_sequences(path):
    records = (record[1:].split() for record in format_alignment(read_alignment(path), "fasta"))
    return dict(records)


@pytest.mark.parametrize("format_name", TEXTS)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "  \n"])
def test_format_gives_expected_sequences(format_name, line_ending, file_writer):
    assert read_sequences(file_writer(TEXTS[format_name].replace("\n", line_ending))) == SEQUENCES


@pytest.mark.parametrize("format_name", TEXTS)
def test_truncated_file_is_rejected_or_read_without_exception(format_name, file_writer):
    text = TEXTS[format_name]
    for length in range(len(text)):
        path = file_writer(text[:length])
        try:
            if read_data_file(path).alignment is None:
                load_analysis(path)  # A NEXUS file without a matrix parses, and must be rejected here.
            sequences = read_sequences(path)
        except InputError:
            continue
        # Clustal states no length, so truncation between blocks cannot be detected.
        assert sequences == SEQUENCES or (format_name == "clustal" and SEQUENCES["Pan"].startswith(sequences["Pan"]))


def test_second_alignment_and_too_many_blocks_are_rejected(file_writer, monkeypatch):
    with pytest.raises(InputError, match="one Stockholm alignment"):
        read_alignment(file_writer(STOCKHOLM * 2))
    monkeypatch.setattr(biopython_formats, "MAX_BLOCKS", 1)
    with pytest.raises(InputError, match="limit of 1 interleaved"):
        read_alignment(file_writer(STOCKHOLM))


def test_tnt_blocks_have_separate_types_and_may_omit_taxa(file_writer):
    path = file_writer(
        "xread 7 4\n&[dna]\na ACGT\nb AC[AG]T\nc ACTT\n&[num]\nd 01B\nb 1[0 1]0\na 000\n;\nproc/;\ncc + .;"
    )
    assert read_sequences(path) == {"a": "ACGT000", "b": "ACRT1{01}0", "c": "ACTT???", "d": "NNNN01B"}
    assert [segment.alphabet.name for segment in read_alignment(path).segments] == ["dna", "standard"]


@pytest.mark.parametrize(
    ("commands", "ordered", "excluded"),
    [
        ("", "", ""),
        ("ccode + 0 2;", "1 3", ""),
        ("cc + .; cc - 1.3;", "1 5-6", ""),
        ("ccode\n +[/1 0.1 -]/1 2 -[/1 3.;", "1-2", "3"),
        ("ccode + 0 * ] 5; ccode /0 4;", "1", "5-6"),
        ("proc /; ccode + 0;", "", ""),
    ],
)
def test_tnt_ccode_orders_and_excludes_characters(commands, ordered, excluded, file_writer):
    settings = load_analysis(file_writer(MORPHOLOGY_TNT + commands)).settings
    assert (settings.ordered, settings.exclude) == (ordered, excluded)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MORPHOLOGY_TNT + "ccode + 6;", "numbered from 0 to 5"),
        (MORPHOLOGY_TNT + "ccode + {teeth};", "cannot read '{' in ccode"),
        (MORPHOLOGY_TNT + "taxcode - 1;", "taxcode is not supported"),
        (MORPHOLOGY_TNT * 2, "second xread"),
        ("xread 1 3\n&[cont]\na 0.5\nb 1.2\nc 3\n;", "continuous characters"),
        ("xread 4 3\n&[num]\na 01\nb 1\nc 11\n&[num]\na 01\nb 101\nc 11\n;", "line 4: 'b' has 1 characters"),
    ],
)
def test_unsupported_tnt_is_rejected(text, message, file_writer):
    with pytest.raises(InputError, match=message):
        load_analysis(file_writer(text))


def test_joined_files_keep_ordered_and_excluded_characters(file_writer):
    genes = file_writer(">a\nACGT\n>b\nACGA\n>c\nACTA\n>d\nGCTA\n", "genes.fasta")
    settings = load_analysis([genes, file_writer(MORPHOLOGY_TNT + "ccode + 0 * ] 5;", "skull.tnt")]).settings
    assert (settings.ordered, settings.exclude) == ("5", "10")
