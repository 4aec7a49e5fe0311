"""The on-disk contract of the output directory: paths, file schemas and provenance."""
