"""NNCF's default int8 of a classifier's export: nncf_int8.py EXPORT OUT.xml IMAGE..."""

import contextlib
import sys
from pathlib import Path

with contextlib.redirect_stdout(sys.stderr):
    import nncf
    import openvino as ov

    from gridsight.artifacts.model_file import read_export

    export, out, *paths = sys.argv[1:]
    resize = read_export(Path(export)).card.resize
    model = ov.Core().read_model(export)
    model.reshape([1, resize.size, resize.size, 3])
    model.remove_result(model.get_results()[1])
    examples = nncf.Dataset([resize.prepare(path).pixels[None] for path in paths])
    ov.save_model(nncf.quantize(model, examples, subset_size=len(paths)), out, compress_to_fp16=False)
