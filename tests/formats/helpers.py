"""Helpers for the tests of file formats."""

from mcmcmc.formats.alignment.reader import read_data_file


def read_alignment(path, data_type=None):
    return read_data_file(path, data_type).alignment
