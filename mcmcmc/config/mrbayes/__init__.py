"""Interpret MrBayes blocks as ordered scripts, with the semantics of MrBayes 3.2.7.

`read_script` follows `execute` commands to collect all commands and the data. `interpret_script` executes the commands
and translates the analysis that `mcmc` would start into values of `Settings`. Only the last value of an option counts,
so an unsupported value is an error only if it is still active at `mcmc`.
"""

from mcmcmc.config.mrbayes.interpreter import BlockSettings, interpret_script
from mcmcmc.config.mrbayes.script import Script, read_script

__all__ = ["BlockSettings", "Script", "interpret_script", "read_script"]
