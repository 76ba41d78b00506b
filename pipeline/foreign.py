"""Saying what a file is, when it is not a model that we read."""

import io
import re

_CONVERT = "convert it to TFLite first"

_ZIP = rb"\x00{0,4}PK\x03\x04"  # a .task bundle pads its front to align the models in it

_BY_START = {
    rb"version https://git-lfs": "a Git LFS pointer: fetch the file itself with `git lfs pull`",
    rb"\.?\.?/[\w./]*annex/objects/": "a git-annex pointer: fetch the file itself with `git annex get`",
    rb"(?is)\s*(<\?xml.*?\?>\s*|<!--.*?-->\s*)?<(!doctype html|html|head|body)": (
        "an HTML page: download the raw file, not the page that shows it"
    ),
    rb"\x89HDF\r\n": f"an HDF5 file, such as a Keras .h5 model: {_CONVERT}",
    rb"(?s)\x08\x01\x12[\x80-\xff]+.\x0a": f"a TensorFlow SavedModel: {_CONVERT}",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": f"an ONNX model: {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as a PyTorch checkpoint: {_CONVERT}",
    rb"GGUF": "a GGUF model",
    rb"LITERTLM": "a LiteRT-LM bundle with no TFLite model in it",
    rb"(?s).{4}ET\d\d": "an ExecuTorch program",
    rb"\x1f\x8b": "a gzip archive: unpack it first",
    rb"(?s).{257}ustar": "a tar archive: unpack it first",
    rb"\x93NUMPY": "a NumPy array, which is an input and not a model",
    rb"\x89PNG|\xff\xd8\xff": "a picture, which is an input and not a model",
    rb'\s*\{\s*"': "JSON",
}

_ACCELERATORS = {
    "edgetpu-custom-op": "an Edge TPU model, which holds that chip's machine code: use the edgetpu_compiler's input",
    "ethos-u": "a model that Vela compiled for an Ethos-U NPU: use Vela's input",
}


def is_bundle(content: bytes) -> bool:
    return content[4:8] != b"TFL3" and (content.startswith(b"LITERTLM") or re.match(_ZIP, content) is not None)


def identify(content: bytes) -> str | None:
    """What the file is and what to do about it, if we know."""
    if not content:
        return "an empty file"
    start = content[:2048].removeprefix(b"\xef\xbb\xbf")
    if re.match(_ZIP, start):
        return _archive(content)
    return next((kind for pattern, kind in _BY_START.items() if re.match(pattern, start)), None)


def accelerator_model(custom_code: str) -> str | None:
    """What a TFLite model is, if this custom operator stands for a graph that another compiler has replaced."""
    return _ACCELERATORS.get(custom_code)


def _archive(content: bytes) -> str:
    import zipfile

    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return "a damaged zip archive"
    if "model.weights.h5" in names:
        return f"a Keras model: {_CONVERT}"
    if any(name.endswith("data.pkl") for name in names):
        return f"a PyTorch checkpoint: {_CONVERT}"
    return "a zip archive with no TFLite model in it"
