"""All that the current release knows about the stores and checkpoints of earlier releases.

`corrections` detects analyses whose posterior has changed. `checkpoints` converts a checkpoint to the present form.
It imports the sampler, which readers of a store do not need, so it is not imported here.
"""

from mcmcmc.store.migration.corrections import Correction, find_corrections, migrate_settings, rebuild_notices

__all__ = ["Correction", "find_corrections", "migrate_settings", "rebuild_notices"]
