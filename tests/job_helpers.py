"""Small real jobs, for the tests of the report and the exports."""

import numpy as np

from mcmcmc import api

SPECIAL_CHARACTER_NAMES = (
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    '<a href="x">link</a> <b>&amp;</b>',
    "=SUM(A1,A2)",
    "O'Brien's (frog); [1]:2",
    "%{x} {{ 7*7 }} $x$ `y` é",
)


def write_alignment(path, names, site_count=40):
    """Write a NEXUS file for the taxa `names`, with so little variation that the topology is uncertain."""
    generator = np.random.default_rng(1)
    codes = np.where(
        generator.random((len(names), site_count)) < 0.2, generator.integers(4, size=(len(names), site_count)), 0
    )
    rows = [
        "'" + name.replace("'", "''") + "' " + "".join("ACGT"[code] for code in row)
        for name, row in zip(names, codes, strict=True)
    ]
    header = f"#NEXUS\nbegin data;\ndimensions ntax={len(names)} nchar={site_count};\nformat datatype=dna;\nmatrix\n"
    path.write_text(header + "\n".join(rows) + "\n;\nend;\n", encoding="utf-8")
    return path


def run_job(data, output_directory, sample_count, **options):
    """Run until each run has `sample_count` samples, or to the middle of the warm-up if that is 0."""
    options = {"model": "JC", "runs": 2, "chains": 2, "seed": 1, **options}
    plan = api.check(data, **options).plan
    generations = plan.warmup + sample_count * plan.swap_interval if sample_count else plan.warmup // 2
    api.run(data, output_directory, ranks=1, quiet=True, generations=generations, auto_stop=False, **options)
    return output_directory
