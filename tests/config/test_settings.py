import numpy as np
import pytest
from analysis_helpers import make_settings

from mcmcmc.config.differences import list_setting_changes
from mcmcmc.config.settings import Settings, parse_duration
from mcmcmc.config.settings_file import format_settings_toml, parse_settings_toml
from mcmcmc.errors import InputError

EVERYTHING = """\
model = "hky+i+g"
branch-prior = "Exp(10)"
runs = 2
chains = 3
seed = 9223372036854775807
precision = 0.01
error = 0.1
max_time = "1h30m"
generations = 1e6
auto_stop = false
stop_on = "parameters"
prior_only = true
heat = 0.4
float_bits = 64
engine = "dense"
data_type = "dna"
accept = "data-type"
constant_sites = [1, 2, 3, 4]
coding_taxa = "all"
state_counts = "partition"
add_taxa = ["e"]
genetic_code = 2
branch_lengths = "equal"
linked = ["kappa"]
exclude = [1, "4-6"]
ordered = 7
pairs = "1:2"
delete = "a"
outgroup = ["b"]
start_tree = "(a,b,c);"
fixed_topology = "(a,b,(c,d));"

[partitions.first]
sites = '1-.\\3'
model = "gtr+ny98+fq"
priors = { omega_positive = "uniform(1,50)", rate_multiplier = 2 }
link.rates = 1

[partitions.rest]
sites = "2-3"

[constraints.two]
taxa = ["c", "d"]
age = "uniform(1,2)"

[time]
tree_prior = "yule"

[start]
kappa = 3

[priors]
kappa = "LogNormal(1, 1.25)"
frequencies = "fixed(0.1,0.2,0.3,0.4)"

[move_weights]
nni = 2
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "c.toml").write_text(text, encoding="utf-8-sig")
        return make_settings(tmp_path / "c.toml", **options)

    return load


def test_toml_says_everything_and_round_trips(load):
    settings = load(EVERYTHING)
    assert all(getattr(settings, name) != getattr(Settings(), name) for name in Settings.model_fields)
    assert (settings.model, settings.branch_prior) == ("HKY+I+G4", "exponential(10)")
    assert (settings.max_time, settings.generations) == (5400, 1_000_000)
    assert parse_settings_toml(format_settings_toml(settings)) == settings
    assert parse_settings_toml(format_settings_toml(Settings())) == Settings()


def test_options_win_over_the_file(load):
    settings = load(EVERYTHING, runs=5, chains=None, auto_stop=True, generations="2,000,000")
    assert (settings.runs, settings.chains, settings.auto_stop, settings.generations) == (5, 3, True, 2_000_000)
    assert load(format_settings_toml(Settings(model="GTR+G4")), model="JC") == Settings(model="JC")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("1.5H", 5400), ("2 days", 172800), ("1h 30min", 5400), ("1-02:03:04", 93784)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "12:00", "-1s", "1y", "1,5h", "1h30", "10ms"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="cannot read the duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs = 2\nmodle = 'JC'", "line 2: modle: unknown setting. Did you mean 'model'"),
        ("# runs = 1\nruns = 0", "line 2: runs: it should be greater than or equal to 1"),
        ("runs = true", "line 1: runs: a number is needed"),
        ("precision = nan", "line 1: precision: it should be a finite number"),
        ("runs = 2\nmodel = JC", "line 2: 'model = JC' is not valid TOML"),
        ("\nmodel = 'JD'", "line 2: model: unknown model"),
        ("model = 'JC'\n[priors]\nkappa = 'gamma(2,1)'", "line 3: priors.kappa: the model JC does not sample it"),
        ("[priors]\nalpha = 'gamma(2,1)'", "line 2: priors.alpha: unknown parameter"),
        ("[priors]\nruns = 2", r"line 2: priors.runs: this setting belongs above the line \[priors\]"),
        ("[move_weights]\nnni = -1", "line 2: move_weights.nni: it should be greater"),
        ("max-time = 1\nmax_time = 2", "given twice"),
        pytest.param("runs = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_fault_in_the_file_is_placed(load, text, message):
    with pytest.raises(InputError, match=rf"c\.toml.*{message}"):
        load(text)


def test_a_fault_in_an_option_names_the_option(load):
    with pytest.raises(InputError, match=r"^--max-time: cannot read"):
        load("max_time = 5", max_time="soon")


def test_a_run_needs_an_end():
    Settings(auto_stop=False, generations=10).require_stopping_condition()
    with pytest.raises(InputError, match="needs a limit"):
        Settings(auto_stop=False).require_stopping_condition()


def test_spelling_and_limits_do_not_forbid_a_resume():
    stored = Settings(model="GTR{2,2,2,2,2,2}+F{0.1,0.2,0.3,0.4}+G4", seed=1, generations=10)
    priors = {"frequencies": "fixed(.1,.2,.3,.4)", "gamma_shape": "exp(1.0)"}
    requested = Settings(model="rev{1,1,1,1,1}+g", priors=priors, precision=0.1, max_time=5, move_weights={"nni": 1})
    assert list_setting_changes(stored, requested) == []


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "HKY+G8"}, "model was HKY+G4, and is now HKY+G8"),
        ({"model": "HKY+F+G4"}, "model was HKY+G4, and is now HKY+F+G4"),
        ({"model": "HKY{2}+G4"}, "the prior of kappa was beta-prime(1,1), and is now fixed(2)"),
        ({"priors": {"kappa": "gamma(2,1)"}}, "the prior of kappa was beta-prime(1,1), and is now gamma(2,1)"),
        ({"seed": 2}, "seed was 1, and is now 2"),
        ({"chains": 2}, "chains was left to the program, and is now 2"),
        ({"prior_only": True}, "prior_only was false, and is now true"),
    ],
)
def test_a_difference_is_named(change, named):
    stored = {"model": "HKY+G4", "seed": 1}
    assert list_setting_changes(Settings(**stored), Settings(**stored | change)) == [named]


def test_damaged_settings_are_read_or_refused():
    random = np.random.default_rng(1)
    scraps = [*"\"'[]{}(),.=+-#\n 09eé", "", "inf", "9" * 400, "{1,2}", "true", "[1]"]
    outcomes = set()
    for _ in range(3000):
        letters = list(EVERYTHING)
        letters[random.integers(len(letters))] = random.choice(scraps)
        try:
            settings = parse_settings_toml("".join(letters))
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert parse_settings_toml(format_settings_toml(settings)) == settings
    assert outcomes == {"read", "refused"}
