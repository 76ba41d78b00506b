"""Take a model down the pipeline and count what each stage holds: python dump_stages.py FOLDER [MODEL]"""

import sys
from collections import Counter
from importlib import resources

import tosajit

folder = sys.argv[1]
path = sys.argv[2] if sys.argv[2:] else resources.files("tosajit") / "digits.tflite"

for stage in ("tfl", "named", "tosa", "kernels"):
    module = tosajit.lower(path, to=stage)  # its ops are valid only while it is alive
    main = module.body.operations[0]
    print(f"{stage}:", dict(Counter(op.operation.name for op in main.regions[0].blocks[0])))

assembly = tosajit.lower(path, to="asm", dump_dir=folder)
print(f"asm: {len(assembly.splitlines())} lines. All seven stages are in {folder}")
