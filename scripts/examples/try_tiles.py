"""Time one layer with several register tiles: python try_tiles.py [MODEL LAYER]"""

import sys
from importlib import resources

import tosajit

model, layer = sys.argv[1:] or (resources.files("tosajit") / "digits.tflite", "Convolution2d:2")

for tile in (None, (1, 16), (2, 16), (4, 16), (6, 16), (2, 32), (3, 7)):
    try:
        profile = tosajit.profile(model, schedule={layer: {"tile": tile}}, seconds=0.2)
    except tosajit.Error as error:
        print(error)
        continue
    kernel = next(kernel for kernel in profile.kernels if kernel.owner == layer)
    print(f"{tile or 'default'!s:8} {kernel.us:9.2f} µs  {kernel.kernel}")
