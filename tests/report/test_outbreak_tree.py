"""The viewer of a large time tree with mutations."""

import numpy as np
from outbreak_helpers import write_time_tree_store

from mcmcmc import api

TAXON_COUNT = 512


def test_large_tree_is_drawn_on_demand_and_shows_mutations(report_page, tmp_path):
    """The tree is balanced, and only the clade of the last four taxa has a mutation."""
    sequences = ["ACGTAC"] * (TAXON_COUNT - 4) + ["ATGTAC"] * 4
    api.report(write_time_tree_store(tmp_path, sequences, TAXON_COUNT + np.arange(2 * TAXON_COUNT - 2) // 2))
    with report_page(tmp_path) as page:
        last_taxon = page.locator("#tree .taxon", has_text=f"t{TAXON_COUNT - 1}")
        assert 0 < page.locator("#tree .taxon").count() < TAXON_COUNT / 2 and not last_taxon.count()
        page.fill("#tree-search", "C2T")
        assert page.inner_text("#tree-search-status") == "1 found"
        last_taxon.wait_for(timeout=5000)
        (tooltip,) = page.locator("#tree .handle title", has_text="Mutations").all_text_contents()
        assert tooltip.startswith("4 taxa") and tooltip.endswith("Mutations: C2T")

        for is_collapsed, branch_count in ((True, TAXON_COUNT + 1), (False, 2 * TAXON_COUNT - 2)):
            page.set_checked("#tree-collapse", is_collapsed)
            with page.expect_download() as download:
                page.click("#tree-save")
            svg = download.value.path().read_text()
            assert (svg.count('class="taxon"'), svg.count('class="branch"')) == (TAXON_COUNT, branch_count)
