"""The choice of a likelihood engine for an analysis. This is the only module that names the implementations."""

from mcmcmc.likelihood.dense.factory import DenseEngineFactory
from mcmcmc.likelihood.engine import EngineFactory
from mcmcmc.likelihood.sparse.factory import SparseEngineFactory
from mcmcmc.spec.analysis import Analysis


def make_engine_factory(analysis: Analysis, float_bits: int) -> EngineFactory:
    """The factory of the engine that `analysis` runs on, at a precision of `float_bits`, 32 or 64."""
    return SparseEngineFactory(analysis) if analysis.engine == "sparse" else DenseEngineFactory(analysis, float_bits)
