import json
import re
import runpy

import pytest
from job_helpers import run_job


def test_example_script_prints_the_mean_of_the_summary(tmp_path, primates, monkeypatch, capsys):
    output = run_job(primates, tmp_path / "out", 100)
    monkeypatch.setattr("sys.argv", ["open_a_run.py", str(output)])
    runpy.run_path(str(primates.with_name("open_a_run.py")))
    means = [float(mean) for mean in re.findall(r"Mean tree length: ([\d.]+)", capsys.readouterr().out)]
    expected_mean = json.loads((output / "summary.json").read_text())["parameters"]["tree_length"]["mean"]
    assert means == pytest.approx([expected_mean] * 2, abs=1e-6)
