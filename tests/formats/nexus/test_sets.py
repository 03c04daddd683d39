import pytest

from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.nexus.sets import read_sets

DATA = "#NEXUS\nbegin data; dimensions ntax=3 nchar=6; matrix\na 012012\nb 011011\nc 000111;end;\n"
TWO_MATRICES = """#NEXUS
BEGIN TAXA; TITLE Taxa; DIMENSIONS NTAX=4; TAXLABELS a 'b b' c d; END;
BEGIN CHARACTERS; TITLE Genes; DIMENSIONS NCHAR=3; FORMAT DATATYPE=DNA; MATRIX
a ACG
b_b ACT
c AAT;END;
BEGIN CHARACTERS; TITLE 'The skull'; LINK TAXA = Taxa; DIMENSIONS NCHAR=2; MATRIX
d 00
'b b' 01
a 12;END;
BEGIN SETS; CHARSET end (CHARACTERS = Genes) = 2-.; TAXSET pair (TAXA = Taxa) = 2 4; END;
BEGIN ASSUMPTIONS; LINK CHARACTERS = The_skull; TYPESET * UNTITLED = unord: 1, ord: 2; END;
BEGIN ASSUMPTIONS; EXSET * UNTITLED (CHARACTERS = Genes) = 1; EXSET * UNTITLED (CHARACTERS = 'The skull') = 1; END;
BEGIN TREES; TRANSLATE n0 a, n1 'b b', n2 c, n3 d; TREE * 'Fig. 1' = [&U] (n0,n1,(n2,n3)); END;
"""


@pytest.mark.parametrize(
    ("commands", "excluded", "ordered", "notice"),
    [
        ("exset * UNTITLED = ; typeset * UNTITLED = unord: 1 - 6; wtset * w = 1: all;", [], [], None),
        ("charset bad = 2 4; exset *x=bad .; exset other = 1;", [1, 3, 5], [], None),
        ("exset * a = 1; exset * b (VECTOR) = 001100;", [2, 3], [], None),
        ("typeset * t = unord: 1 3-., ord: 2;", [], [1], None),
        ("typeset * t = unord: 1-4; options deftype=ord polytcount=minsteps;", [], [4, 5], None),
        ("typeset * t (vector) = ord unord ord unord unord unord;", [], [0, 2], None),
        ("exset x = 1;", [], [], "line 6: EXSET 'x' is not active"),
        ("typeset t = ord: 1;", [], [], "TYPESET 't' is not active"),
        ("typeset * t = dollo: 1, ord: 2;", [], [1], "'dollo' is not applied"),
        ("wtset * w = 2: 1-3, 1: 4-6;", [], [], "WTSET is not applied"),
        ("options gapmode=newstate;", [], [], "GAPMODE=NEWSTATE is not applied"),
        ("codeset * c = mtDNA.mam.ext: all;", [], [], "CODESET is not applied"),
        ("charset long = 1-7;", [], [], "line 6: there is no site 7"),
        ("end; begin paup; exclude 1; delete a;", [], [], "the PAUP block is not applied"),
    ],
)
def test_assumption_is_applied_or_gives_notice(file_writer, commands, excluded, ordered, notice):
    sets = read_sets(read_data_file(file_writer(f"{DATA}begin assumptions; {commands} end;")))
    assert (sets.excluded.tolist(), sets.ordered.tolist()) == (excluded, ordered)
    assert set(sets.locations) == {key for key in ("excluded", "ordered") if len(getattr(sets, key))}
    assert [notice in text for text in sets.notices] == ([True] if notice else [])


def test_error_in_active_definition_is_raised(file_writer):
    with pytest.raises(InputError, match="line 6: there is no site 7"):
        read_sets(read_data_file(file_writer(DATA + "begin assumptions; exset * x = 7; end;")))


def test_total_set_size_is_limited(file_writer, monkeypatch):
    monkeypatch.setattr("mcmcmc.formats.nexus.sets.MAX_MEMBERS", 11)
    with pytest.raises(InputError, match="line 7: together, the sets are over the limit of 11"):
        read_sets(read_data_file(file_writer(DATA + "begin sets; charset a = all;\ncharset b = a; end;")))


def test_eliminate_and_starred_partition_are_applied(file_writer):
    content = DATA.replace("matrix", "eliminate 5-6; matrix")
    sets = read_sets(
        read_data_file(file_writer(content + "begin sets; CHARPARTITION * p = 'a b' : 1, 3 , MK: remainder; end;"))
    )
    assert (sets.excluded.tolist(), sets.partition) == ([4, 5], "p")
    actual = [(subset.name, subset.model, subset.sites.tolist()) for subset in sets.charpartitions["p"]]
    assert actual == [("a b", "", [0, 2]), ("MK", "", [1, 3, 4, 5])]


def test_sets_are_numbered_within_their_matrix(file_writer):
    file = read_data_file(file_writer(TWO_MATRICES))
    sets = read_sets(file)
    assert file.alignment.taxa == ("a", "b_b", "c", "d")
    assert [(subset.name, subset.sites.tolist()) for subset in file.matrices] == [
        ("Genes", [0, 1, 2]),
        ("The skull", [3, 4]),
    ]
    assert (sets.charsets["end"].tolist(), sets.taxsets["pair"].tolist()) == ([1, 2], [1, 3])
    assert (sets.excluded.tolist(), sets.ordered.tolist(), sets.notices) == ([0, 3], [4], [])
    assert {name: tree.taxa for name, tree in file.parse_trees().items()} == {"Fig. 1": ("a", "b b", "c", "d")}


@pytest.mark.parametrize(
    ("content", "script"),
    [
        (
            DATA + "begin MrBayes;\nlset nst=6; end; begin paup; hs; end;\nbegin mrbayes; MCMC; end;",
            [("lset", 7), ("mcmc", 8)],
        ),
        (DATA + "My settings\nbegin mrbayes; mcmc; end;", [("mcmc", 7)]),
        (DATA[:-2] + "\nbegin mrbayes; mcmc; end;", [("mcmc", 6)]),
        (DATA + "lset nst=6;\nlste;", [("lset", 6), ("lste", 7)]),
        (DATA + "Saved on Monday", []),
        ("exe data.nex;\nmcmc;", [("exe", 1), ("mcmc", 2)]),
        ("calibrate\n  a = fixed(3);", [("calibrate", 1)]),
    ],
)
def test_script_commands_keep_order_and_line_numbers(file_writer, content, script):
    file = read_data_file(file_writer(content))
    assert [(command.name, command.line) for command in file.script] == script
    assert (file.alignment is None) == ("matrix" not in content)
