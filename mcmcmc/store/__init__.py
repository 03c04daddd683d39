"""The HDF5 store: schema, writer, reader and checkpoints."""
