"""Reading `.tflite` files: `reader` checks the flatbuffer, `importer` turns it into the `tfl` dialect."""
