"""Translation of MrBayes commands into settings, notices and errors."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mrbayes_helpers import DNA, MIXED, interpret_block, write_nexus

from mcmcmc.config.loading import load_analysis
from mcmcmc.config.mrbayes.grammar import LSET_RULES, RULES
from mcmcmc.config.mrbayes.syntax import COMMANDS
from mcmcmc.errors import InputError

CODON_POSITIONS = (
    r"charset a = 1-.\3; charset b = 2-.\3; charset c = 3 - . \ 3; partition p = 3: a, b, c; set partition=p;"
)
TREES = "begin trees; translate 1 Ant, 2 Bee; tree mine = [&U] ((1:0.1,2:0.2):0.3,cat:0.1,(4:0.1,Eel:0.5):0.1); end;"
CLOCK = "prset brlenspr=clock:uniform;"
TIP_CALIBRATION = "calibrate Ant=fixed(1); prset nodeagepr=calibrated;"
FOSSILS = "prset brlenspr=clock:fossilization;"


@pytest.fixture
def block_loader(tmp_path):
    """A function that validates a block with `load_analysis` and returns its `BlockSettings`."""

    def load_block(commands, rows=DNA, blocks=""):
        path = write_nexus(tmp_path, commands, rows, blocks)
        load_analysis(path)
        return interpret_block(path)

    return load_block


def list_partition_values(block, key):
    return [partition.get(key) for partition in block.values["partitions"].values()]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("set autoclose=yes;", {"model": "F81", "branch_prior": "gamma-dirichlet(1,0.1,1,1)"}),
        ("LSET Nst = 6 RAT=invg ngam=8;", {"model": "GTR+I+G8"}),
        ("lse nst=mix rates=prop; prs statefreq=fix(emp);", {"model": "GTRMIX+F+I"}),
        ("lset nst=6 rates=adgamma covarion=yes; lset nst=2 rates=equal covarion=no;", {"model": "HKY"}),
        ("lset nst=2; prset tratiopr=beta(4, 2);", {"priors": {"kappa": "beta-prime(4,2)"}}),
        ("prset statefreqpr=dirichlet(2);", {"priors": {"frequencies": "dirichlet(0.5)"}}),
        ("prset statefreqpr=fixed(.1,.2,.3,.4);", {"priors": {"frequencies": "fixed(0.1,0.2,0.3,0.4)"}}),
        ("lset nst=mixed; prset revratepr=symdir(2);", {"priors": {"rates": "dirichlet(2)"}}),
        ("prset statefreqpr=fixed(equal); lset nucmodel=4by4;", {"model": "F81"}),
        ("lset nucmodel=codon rates=gamma code=yeast;", {"model": "F81+M0", "genetic_code": "yeast"}),
        (
            "lset nucmodel=codon omegavar=ny98; prset ny98omega3pr=exp(2);",
            {"priors": {"omega_positive": "1+exponential(2)"}},
        ),
        (
            "lset nucmodel=codon omegavar=ny98; prset ny98omega3pr=uni(0,9);",
            {"priors": {"omega_positive": "uniform(1,9)"}},
        ),
        ("lset nucmodel=codon omegavar=m3; prset m3omegapr=fixed(.1,1,2);", {"priors": {"omegas": "fixed(0.1,1,2)"}}),
        ("lset nucmodel=protein; prset aamodelpr=fixed(wag);", {"model": "WAG+NT2AA"}),
        ("pairs 4:1, 2 : 3; exclude 5-.; lset nucmodel=doublet;", {"model": "F81+DOUBLET", "pairs": "1:4 2:3"}),
        ("prset brlenspr=Uncons:Exp(1e1);", {"branch_prior": "exponential(10)"}),
        (r"charset 1st = 1-.\3; exclude all; include 1ST 2-3;", {"exclude": r"5-17\3 6-18\3"}),
        ("exclude missambig;", {"exclude": "18"}),
        ("taxset few = bee 4-.; delete few; restore Eel; outgroup 3;", {"delete": ["Bee", "Dog"], "outgroup": ["Cat"]}),
        (
            "constraint x = 1 2; constraint y -1 = 4-.; prset topologypr=con(2);",
            {"constraints": {"y": {"taxa": ["Dog", "Eel"]}}},
        ),
        ("lset nst=2; mcmc; lset nst=6; delete Ant; sumt;", {"model": "HKY", "delete": None}),
        ("lset nst=2; quit; lset nst=6; nonsense;", {"model": "HKY"}),
        ("lset nst=6; set partition=default;", {"model": "F81"}),
        ("set seed=5; mcmc; set seed=6; mcmc append=yes;", {"seed": 6}),
        ("mcmcp data=no nruns=8 nchains=2;", {"prior_only": True, "runs": 8, "chains": None}),
        ("mcmc ngen=5000 nruns=1;", {"generations": None, "auto_stop": None, "runs": None}),
        ("mcmcp ngen=5000; mcmc stoprule=no;", {"generations": 5000, "auto_stop": False}),
        ("mcmc stoprule=yes stopval=0.004;", {"precision": 0.008, "generations": None}),
        ("mcmc stoprule=yes stopval=0.05;", {"precision": None}),
        ("usertree = ((1,2),3,(4,5)); mcmc startingtree=user;", {"start_tree": "(Cat,(Ant,Bee),(Dog,Eel));"}),
        ("usertree = ((1,2),3,(4,5)); mcmc;", {"start_tree": None}),
        (
            "lset rates=gamma; startvals Alpha{all}=(0.5) pi=(.1,.2,.3,.4);",
            {"start": {"gamma_shape": 0.5, "frequencies": [0.1, 0.2, 0.3, 0.4]}},
        ),
        ("propset ExtTBR(Tau,V)$prob=0 Slider(Pi)$prob=0.5;", {"model": "F81"}),
    ],
)
def test_block_translates_to_settings(block_loader, commands, expected):
    values = block_loader(commands).values
    assert {key: values.get(key) for key in expected} == expected


def test_defaults_and_applicable_options_depend_on_data_type(block_loader):
    assert list_partition_values(block_loader("mcmc;", MIXED), "model") == [
        "F81",
        "POISSON",
        "MK+ASC",
        "GTR2+ASC_NOABSENCE",
    ]
    block = block_loader(
        "lset nst=2 rates=invgamma; prset aamodelpr=fixed(jones) statefreqpr=fixed(empirical);"
        "lset applyto=(3-4) rates=gamma coding=informative applyto=(4) coding=nopresence|nosingletonabs;"
        "ctype ordered: all; ctype unord: 25-27; exclude 30;",
        MIXED,
    )
    assert list_partition_values(block, "model") == [
        "HKY+F+I+G4",
        "JTT+I+G4",
        "MK+ASC_INF+G4",
        "GTR2+F+ASC_NOPRESENCE+ASC_NOSINGLETONABSENCE+G4",
    ]
    assert block.values["ordered"] == "28-29"


def test_protein_matrix_weights_accept_logarithms(block_loader):
    block = block_loader("exclude 1-18 25-.; prset aamodelpr=mixed(2,1,0,exp(0),1,1,1,1,1,exp(-1000));", MIXED)
    assert block.values["priors"] == {"matrix": "categorical(1,0.5,0,0.5,0.5,0.5,0.5,0.5,0.5,0)"}


def test_rate_multipliers_vary_only_in_selected_divisions(block_loader):
    assert block_loader(CODON_POSITIONS).values["branch_lengths"] == "equal"
    block = block_loader(CODON_POSITIONS + "prset applyto=(1,3) ratepr=dirichlet(10,40);")
    assert [priors["rate_multiplier"] for priors in list_partition_values(block, "priors")] == [
        "dirichlet(10)",
        "fixed(1)",
        "dirichlet(40)",
    ]


def test_excluded_division_does_not_renumber_divisions(block_loader):
    block = block_loader(CODON_POSITIONS + "exclude b; lset applyto=(3) nst=6;")
    assert {name: part["model"] for name, part in block.values["partitions"].items()} == {"a": "F81", "c": "GTR"}


def test_all_missing_matrix_samples_prior(tmp_path):
    rows = {name: row[:25] + " ?????? ??????" for name, row in MIXED.items()}
    assert load_analysis(write_nexus(tmp_path, "exclude 1-24 31-.; lset coding=informative;", rows)).analysis.prior_only
    assert not load_analysis(write_nexus(tmp_path, "exclude 1-18 31-.; lset coding=all;", rows)).analysis.prior_only


@pytest.mark.parametrize("partition", ["", "partition p = 2: 1-15, 16-18; set partition=p;"])
def test_exclusions_may_set_the_reading_frame_but_not_break_it(block_loader, partition):
    block_loader(partition + "lset applyto=(1) nucmodel=codon; exclude 1 11-18;")
    with pytest.raises(InputError, match="only part of the codon at site 4"):
        block_loader(partition + "lset applyto=(1) nucmodel=codon; exclude 5 8 9;")


def test_names_from_sets_block_are_resolved(block_loader):
    block = block_loader("exclude gene; delete far;", blocks="begin sets; charset gene = 2-4; taxset far = Eel; end;")
    assert (block.values["exclude"], block.values["delete"]) == ("2-4", ["Eel"])


def test_user_tree_sets_start_tree_or_fixed_topology(block_loader):
    tree = "((Ant:0.1,Bee:0.2):0.3,Cat:0.1,(Dog:0.1,Eel:0.5):0.1);"

    def split_newick(text):
        return sorted(text.replace("(", ",").replace(")", ",").rstrip(";").split(","))

    assert split_newick(block_loader("startvals tau=mine V=mine;", blocks=TREES).values["start_tree"]) == split_newick(
        tree
    )
    assert "start_tree" not in block_loader("startvals tau=mine; mcmc starttree=random;", blocks=TREES).values
    fixed = block_loader("prset topologypr=fixed(MINE) brlenspr=fixed(1);", blocks=TREES).values
    assert (split_newick(fixed["fixed_topology"]), fixed["branch_prior"]) == (split_newick(tree), "fixed")


def test_calibrations_date_tips_clades_and_the_root(block_loader):
    block = block_loader(
        FOSSILS + "constraint root = 1-.; constraint pair = Ant Bee; prset topologypr=constraints(root,pair);"
        "calibrate Eel=fixed(3) Dog=fixed(9) Cat = unif(1, 2) pair=offsetexp(4,6) root=truncatednormal(5,8,2);"
        "calibrate Dog=unconstrained; prset nodeagepr=cal treeagepr=fixed(99) clockvarpr=ibr clockratepr=logn(-7,.5);"
    )
    time = block.values["time"]
    assert time["ages"] == {"Cat": "uniform(1,2)", "Eel": "fixed(3)"}
    assert (time["root_age"], time["clock"], time["clock_rate"]) == ("5+normal(8,2)", "igr", "lognormal(-7,0.5)")
    assert [clade.get("age") for clade in block.values["constraints"].values()] == [None, "4+exponential(0.5)"]


@pytest.mark.parametrize(
    ("strategy", "shifts"),
    [
        ("diversity", {}),
        ("random 2: 30 10, 1: 20, 0", {"fossilization": [10, 30], "diversification": [20]}),
        ("random 0, 0, 1:5 sampleprob=0.1", {"turnover": [5]}),
        ("diversity 2: 30 0, 10 0", {"fossilization": [10, 30]}),
    ],
)
def test_rate_shifts_in_both_notations(block_loader, strategy, shifts):
    assert block_loader(f"{FOSSILS} prset samplestrat={strategy};").values["time"]["shifts"] == shifts


@pytest.mark.parametrize(
    ("commands", "expected_message"),
    [
        ("constraint pair = 1 2;", "never used, so not enforced: the constraint pair"),
        ("calibrate Ant=fixed(1);", "calibration of Ant is not used: the tree has no clock"),
        (CLOCK + "calibrate Ant=fixed(1);", "calibrations are off"),
        (CLOCK + "constraint x=1 2; calibrate x=fixed(1); prset nodeagepr=cal;", "its constraint is not enforced"),
        (CLOCK + "calibrate Ant=fixed(1); prset nodeagepr=cal;", "clock rate is fixed at 1"),
        ("lset nst=6;" + CODON_POSITIONS, "set partition discards"),
        ("prset statefreqpr=fixed(equal); lset nucmodel=4by4;", "nucmodel discards"),
        ("prset shapepr=exp(2);", "without effect under this model, as in MrBayes: shapepr=exp(2) (data.nex, line 10)"),
        (CODON_POSITIONS + "prset applyto=(2) statefreqpr=fixed(equal);", "each part gets its own statefreqpr"),
        (CODON_POSITIONS + "unlink brlens=(3); prset ratepr=variable;", "multiplier stays at 1"),
        (CLOCK + TIP_CALIBRATION + "constraint x=2 3; prset topologypr=con(x);", "does not count the lineages"),
        (FOSSILS + TIP_CALIBRATION + "prset samplestrat=random 1: 1;", "counts in the younger epoch"),
        (TIP_CALIBRATION + "prset brlenspr=clock:coalescence;", "allows for the ages of the tips"),
        (FOSSILS + TIP_CALIBRATION + "prset clockvarpr=tk02;", "number of sampled ancestors"),
        ("mcmc; delete Ant; sumt;", "commands after mcmc"),
        ("ss nsteps=10;", "no marginal likelihood"),
        ("report ancstates=yes;", "ancstates=yes"),
        ("startvals Tau(1,1)=x;", "starting values of Tau are not used"),
        (r"log start file=x; mcmc filename=C:\my\out;", "no meaning here: filename, log"),
        ("mcmc temp=0.2; sumt burnin=50;", "temp=0.2: the heat is tuned during warm-up; burnin=50: the burn-in is"),
    ],
)
def test_ineffective_command_produces_notice(block_loader, commands, expected_message):
    assert expected_message in "\n".join(block_loader(commands).notices)


@pytest.mark.parametrize(
    ("preamble", "invalid_command", "expected_message"),
    [
        ("", "lset rates=adgamma;", "not supported"),
        ("", "lset covarion=yes;", "not supported"),
        ("", "lset parsmodel=yes;", "not supported"),
        ("lset nucmodel=codon;", "lset omegavar=m10;", "not supported"),
        ("", "lset nucmodel=doublet;", "site 1 has none"),
        ("", "lset nst=3;", "It takes 1, 2, 6, mixed"),
        ("", "lset n=6;", "could be nucmodel or nst"),
        ("", "lset nts=6;", "not an option of lset"),
        ("", "lset nst 6;", "followed by ="),
        ("", "lset nst=6 gamma;", "cannot be read"),
        ("", "lsat nst=6;", "Did you mean 'lset'"),
        ("", "lset applyto=(2) nst=6;", "set partition=name"),
        ("set autoclose=yes", "lset nst=6;", "semicolon is missing before 'lset'"),
        ("showmodel", "prset ratepr=variable;", "semicolon is missing before 'prset'"),
        ("outgroup Ant", "set autoclose=yes;", "semicolon is missing before 'set'"),
        ("", "prset brlenspr=unconstrained:twoexp(100,10);", "not supported"),
        ("", "prset brlenspr=clock;", "needs a colon"),
        ("lset rates=gamma;", "prset shapepr=exp(-1);", "greater than 0"),
        ("", "prset shapepr=uniform(1);", "takes 2"),
        ("", "prset statefreqpr=fixed(0.5,0.5);", "needs 4"),
        ("", "prset topologypr=constraints(apes);", "no constraint is named"),
        ("", "prset topologypr=fixed(mine);", "no TREES block"),
        ("", "constraint x negative = 1 2;\nprset topologypr=constraints(x);", "only hard"),
        ("", "constraint x partial = 1 2 : 3 4;\nprset topologypr=constraints(x);", "only hard"),
        ("", "charset a = 1-19;", "no site 19"),
        ("", "charset 12 = 1-3;", "would be read as a site"),
        ("", "exclude all;", "every site"),
        ("", "delete 1-3;", "fewer than 3"),
        ("", "delete Cow;", "'Cow' is not a taxon"),
        ("", "partition p = 3: 1-9, 10-18;", "its commas make 2"),
        ("", "partition p = 2: 1-9, 11-18;\nset partition=p;", "none of its parts: 10"),
        ("", "partition p = 2: 1-9, 9-18;\nset partition=p;", "more than one of its parts: 9"),
        ("", "set partition=genes;", "names no partition"),
        (CODON_POSITIONS, "set partition=2;", "needs the partition's name"),
        ("pairs 1:2;", "pairs 2:3;", "paired already"),
        (CODON_POSITIONS, "unlink topology=(all);", "share one topology"),
        (CODON_POSITIONS, "prset applyto=(2) brlenspr=unconstrained:exp(1);", "does not apply to all parts"),
        (CODON_POSITIONS, "prset ratepr=dirichlet(1,2);", "each of the 3 parts"),
        (CODON_POSITIONS + CLOCK, "unlink brlens=(all);", "one time tree"),
        (CODON_POSITIONS + CLOCK + "prset clockvarpr=igr;", "unlink igrvar=(all);", "one clock"),
        (CLOCK, "prset clockvarpr=cpp;", "not supported"),
        (CLOCK, "prset treeagepr=offsetexp(300,0.01);", "Before MrBayes 3.2.2"),
        (FOSSILS, "prset samplestrat=cluster;", "does not fit"),
        (FOSSILS, "prset samplestrat=random 2: 30;", "count and then list"),
        (FOSSILS, "prset samplestrat=random 1: 30 0.5;", "not supported"),
        ("", "calibrate Cow=fixed(1);", "neither a taxon nor a constraint"),
        ("", "propset NNI(Tau,V)$prob=0;", "can fix a parameter"),
        ("", "propset Multiplier(Alpha) $ prob = 0.0;", "can fix a parameter"),
        ("mcmc; lset nst=6;", "mcmc;", "second analysis"),
        ("mcmc;", "mcmc data=no;", "second analysis"),
    ],
)
def test_invalid_or_unsupported_command_reports_line(block_loader, preamble, invalid_command, expected_message):
    with pytest.raises(InputError, match=r"data\.nex, line 11: ") as error_info:
        block_loader(f"{preamble}\n{invalid_command}")
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    "invalid_command",
    ["prset symdirihyperpr=exp(1);", "ctype irreversible: 26;", "lset coding=noabsence;", "partition p = 1: all;"],
)
def test_invalid_command_for_discrete_or_mixed_data_is_rejected(block_loader, invalid_command):
    with pytest.raises(InputError, match="line 10: "):
        block_loader(invalid_command + "\nset partition=p;" * invalid_command.startswith("part"), MIXED)


KEYWORDS = sorted(
    {*RULES, *(keyword for rule in RULES.values() for keyword in rule.forms), "applyto", "shape", "seed", "tau"}
)
VALUES = [*"=(),:|$", "=", "=", "(", ")", "0", "1", "2", "-1", "1e400", "1e-300", "nan", "all", "Ant", "a", "''", "1-."]
ARGUMENTS = st.lists(st.sampled_from(KEYWORDS) | st.sampled_from(VALUES), max_size=7).map(" ".join)
NUMBERS = st.lists(st.sampled_from(["0", "1", "2", "-1", "0.5", "1e200", "1e-200"]), max_size=4).map(",".join)
OPTIONS = st.sampled_from([(name, keyword) for name, rule in RULES.items() for keyword in rule.forms or ["0"]])


def format_model_command(option, numbers):
    return f"{'lset' if option[0] in LSET_RULES else 'prset'} {'='.join(option)}{numbers and f'({numbers})'};"


COMMAND = st.builds("{} {};".format, st.sampled_from(COMMANDS), ARGUMENTS) | st.builds(
    format_model_command, OPTIONS, NUMBERS
)


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["", FOSSILS, "prset brlenspr=clock:coal;", "lset nst=6 rates=invgamma;"]), COMMAND)
def test_arbitrary_command_loads_or_reports_line(tmp_path, start, command):
    try:
        assert load_analysis(write_nexus(tmp_path, start + command, MIXED)).analysis.partitions
    except InputError as error:
        assert ", line " in str(error)
