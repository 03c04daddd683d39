import ast
from pathlib import Path

import mcmcmc

LAYERS = [
    "errors files manifest",
    "jit",
    "tree characters samples",
    "formats",
    "spec",
    "likelihood",
    "models",
    "config",
    "moves",
    "sampler simulation",
    "diagnostics",
    "summary",
    "postprocess",
    "store",
    "run",
    "report export",
    "api",
    "cli",
    "__main__",
]
SAMPLE_PACKAGES, MODEL_PACKAGES = {"diagnostics", "summary"}, {"likelihood", "models", "moves", "sampler", "simulation"}
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def test_imports_go_downward():
    root, upward = Path(mcmcmc.__file__).parent, []
    for path in root.rglob("*.py"):
        importer = path.relative_to(root).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, name, *_ in ((prefix + alias.name + ".").split(".") for alias in node.names):
                    if top != "mcmcmc" or name in ("", "__version__"):
                        continue
                    if HEIGHT[name] > HEIGHT[importer] or (importer in SAMPLE_PACKAGES and name in MODEL_PACKAGES):
                        upward.append(f"{path.relative_to(root)} imports {name}")
    assert upward == []
