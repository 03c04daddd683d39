"""ArviZ's InferenceData: a netCDF-4 file, which is HDF5 with dimension scales. Each run is one of its chains."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from mcmcmc import __version__
from mcmcmc.export.destination import FileWriter
from mcmcmc.export.sample_selection import SampleSelection
from mcmcmc.store.hdf5 import create_hdf5_file


def make_writers(selection: SampleSelection) -> dict[str, FileWriter]:
    """The writer of each file of `selection`, by file name."""
    return {f"{selection.file_stem}.nc": partial(_write_inference_data, selection)}


def _write_inference_data(selection: SampleSelection, path: Path) -> None:
    """Write `selection` to `path`. ArviZ needs chains of equal length, so all start after the longest burn-in."""
    runs = selection.posterior.runs
    burn_in, end = max(selection.summary.burn_in), min(len(run.values) for run in runs)
    rows_by_prefix = {"": slice(burn_in, end)} | (
        {"warmup_": slice(burn_in)} if selection.keep_burn_in and burn_in else {}
    )
    with create_hdf5_file(path) as file:
        for prefix, rows in rows_by_prefix.items():
            values = np.stack([run.values[rows] for run in runs])
            values_by_name = dict(zip(selection.column_names, np.moveaxis(values, -1, 0), strict=True))
            statistics = {
                "lp": values_by_name["log_likelihood"] + values_by_name["log_prior"],
                "generation": np.stack([run.generations[rows] for run in runs]),
                **{
                    column.name: values_by_name.pop(column.name)
                    for column in selection.posterior.columns
                    if column.kind == "term"
                },
            }
            _write_group(file, prefix + "posterior", values_by_name)
            for column in selection.posterior.columns:
                if column.levels:
                    file[prefix + "posterior"][column.name].attrs["levels"] = " ".join(column.levels)
            _write_group(file, prefix + "sample_stats", statistics)


def _write_group(file: h5py.File, name: str, variables: dict[str, NDArray[np.float64]]) -> None:
    """Add the netCDF group `name` to `file`, with `variables` of shape [chain, draw]."""
    group = file.create_group(name, track_order=True)
    group.attrs.update(inference_library="mcmcmc", inference_library_version=__version__)
    scales = []
    for dimension, size in zip(("chain", "draw"), next(iter(variables.values())).shape, strict=True):
        scales.append(group.create_dataset(dimension, data=np.arange(size)))
        scales[-1].make_scale(dimension)
    for variable, values in variables.items():
        dataset = group.create_dataset(variable, data=values)
        for axis, scale in zip(dataset.dims, scales, strict=True):
            axis.attach_scale(scale)
