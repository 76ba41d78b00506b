"""TFLite files. `reader` and `writer` go between bytes and records, `importer` and `exporter` on to IR and back."""
