"""The scripts in scripts/examples."""

import re
import subprocess
import sys

import numpy as np
from models import Model
from reference import litert, random
from samples import DIGITS, ROOT
from tokenizers import Tokenizer, models, pre_tokenizers

EXAMPLES = ROOT / "scripts" / "examples"
REFERENCE = litert(DIGITS.read_bytes())


def run(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py", *arguments], text=True)


def test_compile_and_run():
    assert f"output probabilities {REFERENCE(np.zeros((1, 8, 8, 1), np.int8))[0]}" in run("compile_and_run")


def test_dump_stages(tmp_path):
    assert re.search(r"tfl: .*'tfl.conv_2d': 2.*\nnamed: .*'tfl.activation': 2", run("dump_stages", tmp_path))
    assert len(list(tmp_path.iterdir())) == 7


def test_write_a_pass():
    probabilities, logits = (list(map(int, re.findall(r"-?\d+", line))) for line in run("write_a_pass").splitlines())
    assert np.argmax(probabilities) == np.argmax(logits) == 1
    assert min(probabilities) == -128 < min(logits)


def test_rewrite_tosa():
    before, after = (list(map(int, re.findall(r"-?\d+", line))) for line in run("rewrite_tosa").splitlines())
    assert np.argmax(before) == np.argmax(after) == 1
    assert max(after) < max(before)


def test_define_an_operator():
    called, compiled = (list(map(int, re.findall(r"-?\d+", line))) for line in run("define_an_operator").splitlines())
    assert called == compiled
    assert np.argmax(called) == 1


def test_score_with_dask(tmp_path):
    np.save(tmp_path / "inputs.npy", inputs := random((200, 8, 8, 1), "int8"))
    counts = np.bincount([REFERENCE(x[None])[0].argmax() for x in inputs])
    assert run("score_with_dask", DIGITS, tmp_path / "inputs.npy") == f"inputs in each class: {counts.tolist()}\n"


def test_try_tiles():
    printed = run("try_tiles")
    assert re.search(r"\(2, 16\) +[\d.]+ µs  matmul_i8_\w+_2x16", printed)
    assert "the schedule of Convolution2d:2: expected a tile of" in printed


WORDS = ["zero", "one", "two", "three", "four", "five", "<end>"]


def add_counter(g, key, count):
    """A language model whose next word is the number of the tokens in its cache that are "one"."""
    tokens, positions, cache = g.input((1, count), "int32"), g.input((count,), "int32"), g.input((1, 12, 1), "int32")
    start = g.add("MUL", g.add("SLICE", positions, [0], [1]), [0, 1, 0])
    new = g.add("DYNAMIC_UPDATE_SLICE", cache, g.add("RESHAPE", tokens, [1, count, 1]), start)
    ones = g.add("SUM", g.add("CAST", g.add("EQUAL", new, 1, dtype="bool"), dtype="int32"), [1, 2])
    logits = g.add("ONE_HOT", g.add("ADD", ones, g.add("DIV", g.add("SLICE", positions, [0], [1]), 8)), 7, 1, 0, axis=1)
    outputs = {"kv": new} | ({"logits": logits} if count == 1 else {})
    g.returns(*outputs.values())
    g.signature(key, {"tokens": tokens, "input_pos": positions, "kv": cache}, outputs)


def test_generate_text(tmp_path):
    m = Model()
    add_counter(m, "decode", 1)
    add_counter(m.subgraph(), "prefill_4", 4)
    (tmp_path / "model").write_bytes(m.build())
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "zero"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(tmp_path / "tokenizer"))
    printed = run("generate_text", tmp_path / "model", tmp_path / "tokenizer", "one one two one one one")
    assert printed == " five five five\n"  # from position 8 on it counts one more, which is the end
