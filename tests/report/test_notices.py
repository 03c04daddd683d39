"""Notices appear in every output that presents results."""

import json

import pytest
from job_helpers import run_job, write_alignment

from mcmcmc import api
from mcmcmc.store.migration import Correction
from mcmcmc.store.reader import Store

EXCLUSION_NOTICE = "this excludes 3 of the sites"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = write_alignment(tmp_path_factory.mktemp("notices") / "<b>data.nex", list("abcde"))
    path.write_text(path.read_text() + "begin assumptions;\nexset * unreliable = 1-3;\nend;\n")
    return path


@pytest.fixture(scope="module")
def prior_output(data):
    return run_job(data, data.parent / "prior", 150, prior_only=True)


def test_loading_and_analysis_notices_appear_once_in_every_output(report_page, prior_output, tmp_path, caplog):
    result = api.summarize(prior_output)
    api.export(prior_output, "newick", tmp_path)
    with report_page(prior_output) as page:
        page_text = page.inner_text("#verdict #notices")
        assert page.locator("#notices b").count() == 0
    assert result.text.startswith("Notice: ")
    assert json.loads((prior_output / "summary.json").read_text())["notices"] == result.record["notices"]
    for text in (page_text, result.text, " ".join(result.record["notices"]), caplog.text):
        assert text.count(EXCLUSION_NOTICE) == text.count("describes the prior") == 1


def test_evidence_page_has_the_notices(report_page, data, tmp_path):
    api.evidence(data, tmp_path / "out", model="JC", runs=2, seed=1, ranks=1, quiet=True, generations=100)
    with report_page(tmp_path / "out") as page:
        assert EXCLUSION_NOTICE in page.inner_text("#notices")


def test_compare_names_the_store_whose_posterior_was_corrected(data, prior_output, tmp_path, monkeypatch):
    old_output, corrections = run_job(data, tmp_path / "old", 150), (Correction("a prior was counted twice"),)
    monkeypatch.setattr(Store, "corrections", property(lambda store: corrections * (store.path.parent == old_output)))
    notes = [note for note in api.compare([prior_output, old_output]).notes if "counted twice" in note]
    assert [note.split(": ")[0] for note in notes] == [str(old_output)]
