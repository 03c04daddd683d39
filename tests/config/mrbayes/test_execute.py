"""Scripts that span several files through `execute`."""

import pytest
from mrbayes_helpers import DNA, format_matrix, interpret_block

from mcmcmc.config.mrbayes import interpret_script, read_script
from mcmcmc.config.mrbayes.script import MAX_EXECUTE_DEPTH
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import read_data_file


@pytest.fixture
def file_writer(tmp_path):
    """A function that writes a mapping of relative paths to contents, and returns the first path."""

    def write_files(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / next(iter(contents))

    return write_files


@pytest.mark.parametrize(
    ("command", "data"),
    [
        ("execute data.nex;", "work/data.nex"),
        ('exe "my data.nex";', "work/my data.nex"),
        ("execute ../data/d-1.nex;", "data/d-1.nex"),
        (r"execute ..\data\d.nex;", "data/d.nex"),
        ("set dir=../data; execute d.nex;", "data/d.nex"),
        ("execute data/d.nex;", "data/d.nex"),
        (r"execute C:\Users\someone\d.nex;", "work/d.nex"),
        ("execute d.nex;", "current/d.nex"),
    ],
)
@pytest.mark.parametrize(
    "template", ["{}", "begin mrbayes;\n{}\nend;", "#NEXUS\nbegin mrbayes;\n{}\nend;\nSee also X."]
)
def test_execute_resolves_data_path(file_writer, tmp_path, monkeypatch, command, data, template):
    path = file_writer(
        {"work/run.nex": template.format(f"{command}\nlset nst=2;"), data: format_matrix(), "current/other": ""}
    )
    monkeypatch.chdir(tmp_path / "current")
    assert read_script(read_data_file(path)).data.path.resolve() == (tmp_path / data).resolve()
    assert interpret_block(path).values["model"] == "HKY"


def test_script_directory_takes_precedence_over_current_directory(file_writer, tmp_path, monkeypatch):
    path = file_writer({"work/run.nex": "execute d.nex;", "work/d.nex": format_matrix(), "d.nex": format_matrix()})
    monkeypatch.chdir(tmp_path)
    assert read_script(read_data_file(path)).data.path == tmp_path / "work" / "d.nex"
    assert "though there is also" in interpret_block(path).notices[0]


def test_commands_run_in_order_across_files_and_new_matrix_resets_state(file_writer):
    path = file_writer(
        {
            "run.nex": "exe old.nex; delete Fox; lset rates=gamma; exe new.nex; exe model.nex; lset ngammacat=6;",
            "old.nex": format_matrix(DNA | {"Fox": DNA["Ant"]}),
            "new.nex": format_matrix() + "begin mrbayes; lset nst=2 ngammacat=2; exclude 1; end;",
            "model.nex": "lset\n  nst=6\n  rates=invgamma;",
        }
    )
    values = interpret_block(path).values
    assert (values["model"], values["exclude"], values.get("delete")) == ("GTR+I+G6", "1", None)


def test_script_without_matrix_applies_to_separate_data_file(file_writer):
    script = read_script(read_data_file(file_writer({"model.nex": "lset nst=6;"})))
    assert script.data is None
    assert interpret_script(script, read_data_file(file_writer({"d.nex": format_matrix()}))).values["model"] == "GTR"


@pytest.mark.parametrize("trailing_text", ["", "[begin mrbayes; lset nst=6; end;]", "Set of five sequences"])
def test_file_without_commands_has_no_script(file_writer, trailing_text):
    assert read_script(read_data_file(file_writer({"d.nex": format_matrix() + trailing_text}))) is None


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a": "\nexecute Data.nex;", "data.nex": ""}, "a, line 2: there is no file 'Data.nex'.*Did you mean"),
        ({"a": "exe b;", "b": "\n\nexe a;"}, "b, line 3: .*being executed already"),
        ({"a": "exe d; exe b;", "b": "\nlset nst=5;", "d": format_matrix()}, "b, line 2: '5' is not"),
        ({"a": "exe d; mcmc; exe e;\nmcmc;", "d": format_matrix(), "e": format_matrix()}, "a, line 2: .*of other data"),
        ({f"{n}": f"exe {n + 1};" for n in range(MAX_EXECUTE_DEPTH + 2)}, f"nested more than {MAX_EXECUTE_DEPTH}"),
        ({f"{n}": f"exe {n + 1};" * 9 for n in range(9)} | {"9": "lset nst=2;"}, "limit of 200 execute"),
    ],
)
def test_execute_errors_report_file_and_line(file_writer, contents, message):
    with pytest.raises(InputError, match=message):
        interpret_block(file_writer(contents))
