import pytest
from formats.helpers import read_alignment

from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import concatenate_files, read_data_file
from mcmcmc.formats.partition_file import read_declared_types, read_partitions

FASTA = ">a\nACGTACGTA\n>b\nACGTACGTC\n>c\nACGTACGTG"
SITES = [[0, 1, 3, 4], [2, 5], [6, 7, 8]]
RAXML = "{}, one = 1-6\\3, 2-6\\3\n{}, two=3-6\\3\n{},three = 7 - 9\n"
SETS = "#nexus\nbegin sets;\ncharset one = 1-6\\3 2-6\\3;\ncharset two = 3-6\\3;\ncharset three = 7-.;\n{}\nend;\n"
MODELS = ["GTR{1,2,3,4,5}+G4{0.5}", "HKY+I", "TrNef"]
TABLE = "branchlengths     : unlinked\n\nSubset | Best Model | # sites\n1 | GTR+G | 4\n2 | HKY+I | 2\n3 | TrNef | 3\n\n"
VARIANTS = {
    "raxml": (RAXML.format("DNA", "dna", "DNAX"), [""] * 3),
    "raxml, untidy": ("My genes\n# a note\n\n" + RAXML.format(*["DNA"] * 3).replace("\n", " ;\n\n"), [""] * 3),
    "raxml-ng": (RAXML.format("GTR{1/2/3/4/5/1}+FO", "HKY + I", "TIM1uf"), ["GTR{1/2/3/4/5/1}+FO", "HKY+I", "TIM1uf"]),
    "iq-tree, lines": (RAXML.format(*MODELS), MODELS),
    "iq-tree": (SETS.format("charpartition mine = {}:one,\n {}: Two, {} :three;".format(*MODELS)), MODELS),
    "sets alone": (SETS.format(""), [""] * 3),
    "sets, bare": (SETS.format("").removeprefix("#nexus\nbegin sets;").removesuffix("end;\n"), [""] * 3),
    "named parts": (SETS.format("charpartition genes = one: one, two: 3 6, three: three;"), [""] * 3),
    "partitionfinder's results": (
        TABLE + "Scheme_1 = (a, b) (c) (d);\n\n" + SETS.format("") + "Warning: it's so\n" + RAXML.format(*["DNA"] * 3),
        ["GTR+G", "HKY+I", "TrNef"],
    ),
    "partitionfinder's settings": (
        "alignment = x.phy;\n[data_blocks]\n# genes\none = 1-6\\3 2-6\\3;\ntwo = 3-6\\3;\nthree = 7-9;\n"
        "[schemes]\nsearch = all;",
        [""] * 3,
    ),
}


@pytest.fixture
def scheme_reader(file_writer):
    alignment = read_alignment(file_writer(FASTA))
    return lambda content: read_partitions(file_writer(content, "scheme"), alignment)


@pytest.mark.parametrize("variant", VARIANTS)
def test_all_variants_give_same_partitions(scheme_reader, variant):
    content, models = VARIANTS[variant]
    scheme = scheme_reader(content)
    actual = [(subset.name, subset.sites.tolist(), subset.model) for subset in scheme.subsets]
    assert actual == list(zip(["one", "two", "three"], SITES, models, strict=True))
    assert scheme.notices == ()
    assert scheme.branch_lengths == ("unlinked" if "results" in variant else None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "defines no partition"),
        ("DNA, a = 1-5\nDNA, b = 5-9", "line 2: site 5 is in both 'a' and 'b'"),
        ("DNA, a = 1-5\nDNA, a = 6-9", "line 2: the name 'a' is repeated"),
        ("DNA, a = 1-5\nDNA, b = 6-10", "line 2: there is no site 10"),
        ("DNA, a 1-5\nDNA, b = 6-9", "line 1: 'DNA, a 1-5' is not a partition"),
        ("DNA a = 1-9", "line 1: .* must be written like"),
        ("DNA, a =", "line 1: the partition 'a' has no sites"),
        ("BIN, a = 1-9", "line 1: .* declared BIN, but its sites were read as dna"),
        (SETS.format("charpartition p = JC:one, JC:tow;"), "line 6: 'tow' is not a site or a set. Did you mean 'two'"),
        (SETS.format("charset four = other.phy: 1-3;"), "line 6: the sites are those of 'other.phy'"),
        (SETS.format("partition p = 3: one, two, three;"), "line 6: these are MrBayes commands"),
        (TABLE, "Give the complete best_scheme.txt"),
    ],
)
def test_error_names_cause_and_line(scheme_reader, content, message):
    with pytest.raises(InputError, match=f"scheme.*{message}"):
        scheme_reader(content)


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("DNA, a = 1-6", "3 sites are in no partition, and are excluded: '7-9'"),
        (SETS.format("charpartition p = a: all; charpartition * q = b: all;"), "'q' is used"),
        (SETS.format("exset * x = 1;"), "exclusions and character types are not applied"),
    ],
)
def test_unapplied_definition_gives_notice(scheme_reader, content, notice):
    assert [notice in text for text in scheme_reader(content).notices] == [True]


def test_charset_may_name_file_and_data_type(file_writer):
    data = concatenate_files([read_data_file(file_writer(FASTA, name)) for name in ("a.fa", "b.fa")])
    content = "begin sets; charset x = genes/b.fa:CODON5, 1-9; charset y = a.fa: *; charpartition p = GY:x, JC:y; end;"
    first, second = read_partitions(file_writer(content), data.alignment, data).subsets
    assert (first.sites.tolist(), first.data_type, first.model) == (list(range(9, 18)), "codon5", "GY")
    assert second.sites.tolist() == list(range(9))


def test_raxml_partitions_declare_types_of_mixed_phylip_file(file_writer):
    scheme = file_writer("GTR+G, gene = 1-2, 3\nWAGF, protein = 4-5\nMULTI, skull = 6", "scheme")
    alignment = read_data_file(
        file_writer("3 6\na ACGAC0\nb ACTEL1\nc ACTEI2"), suggested_type=read_declared_types(scheme)
    ).alignment
    assert [(alphabet.name, start) for alphabet, start, _ in alignment.segments] == [
        ("dna", 0),
        ("protein", 3),
        ("standard", 5),
    ]
    assert [subset.model for subset in read_partitions(scheme, alignment).subsets] == ["GTR+G", "WAGF", ""]
    assert read_declared_types(file_writer(VARIANTS["raxml"][0])) is None
