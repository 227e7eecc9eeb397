"""The file format, as docs/formats.md describes it."""
