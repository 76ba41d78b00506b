"""Ways to damage a model. Each takes bytes and a `random.Random`, and gives bytes."""

import copy
import math
import re
import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

INTEGERS = (-(2**31), -129, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 17, 64, 255, 1000, 2**15, 10**5, 2**24, 2**31 - 1)
SIZES = (0, 1, 2, 3, 5, 9, 33, 300, 5000, 10**5, 10**7, 2**31 - 1)
FLOATS = (0.0, -1.0, 1.0, 1e-45, 1e-30, 1e-9, 300.0, 1e9, 3e38, math.inf, math.nan)
ELEMENTS = ("i1", "i4", "i8", "ui8", "i16", "i32", "i48", "i64", "f16", "f32", "f64", "index")


def damage_bytes(content, rng):
    """The first 8 bytes, which say what kind of file it is, stay."""
    content = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, kind = rng.randrange(8, len(content) - 4), rng.randrange(8)
        if kind < 3:
            content[at] ^= 1 << rng.randrange(8)
        elif kind < 5:
            content[at] = rng.randrange(256)
        elif kind < 7:
            struct.pack_into("<i", content, at & ~3, rng.choice(INTEGERS))
        else:
            return bytes(content[:at])
    return bytes(content)


def damage_fields(content, rng):
    """The result is a well-formed flatbuffer that says something else."""
    while True:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        try:
            for _ in range(rng.choice((1, 1, 2, 3))):
                rng.choice(_EDITS)(model, rng.choice(model.subgraphs), rng)
            builder = flatbuffers.Builder(1024)
            builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        except (IndexError, TypeError, ValueError, OverflowError, AttributeError, struct.error):
            continue  # there was nothing to choose from, or the field cannot hold the value
        return bytes(builder.Output())


def _fields(table):
    for name, value in vars(table).items():
        if value is not None and name != "data":
            yield table, name
        for item in value if isinstance(value, list) else [value]:
            if hasattr(item, "Pack"):
                yield from _fields(item)


def _changed(value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice((value + 1, value - 1, rng.choice(INTEGERS), rng.choice(INTEGERS)))
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, bytes | str):
        return rng.choice((b"", b'\xff"\0\n', b"main/1", b"x" * 300))
    if hasattr(value, "Pack"):
        return None
    items = value.tolist() if isinstance(value, np.ndarray) else list(value)
    at, kind = rng.randrange(len(items)), rng.randrange(6)
    if kind == 0:
        del items[at : rng.choice((at + 1, None))]
    elif kind == 1:
        items.insert(at, copy.deepcopy(rng.choice(items)))
    elif kind == 2:
        rng.shuffle(items)
    else:
        items[at] = _changed(items[at], rng)
    return items


def _change_one(table, rng):
    table, name = rng.choice(list(_fields(table)))
    setattr(table, name, _changed(getattr(table, name), rng))


def _any_field(model, graph, rng):
    _change_one(model, rng)


def _option(model, graph, rng):
    node = rng.choice(graph.operators)
    if node.customOptions is not None:
        node.customOptions = list(damage_bytes(bytes(node.customOptions), rng))
    else:
        _change_one(node.builtinOptions or node.builtinOptions2, rng)


def _quantization(model, graph, rng):
    _change_one(rng.choice(graph.tensors).quantization, rng)


def _constant(model, graph, rng):
    tensor = rng.choice([tensor for tensor in graph.tensors if tensor.buffer])
    buffer, dtype = model.buffers[tensor.buffer], np.float32 if tensor.type == schema.TensorType.FLOAT32 else np.int32
    values = np.frombuffer(bytes(buffer.data), dtype).copy()
    values[rng.randrange(values.size)] = _changed(values[0].item(), rng)
    buffer.data = values.view(np.uint8)


def _shape(model, graph, rng):
    tensor = graph.tensors[rng.choice(list(graph.inputs))] if rng.random() < 0.6 else rng.choice(graph.tensors)
    tensor.shape = _changed(tensor.shape, rng)


def _size_everywhere(model, graph, rng):
    """Operands that agreed still agree, so the lowering goes on."""
    computed = [tensor for tensor in graph.tensors if not tensor.buffer]
    old, new = rng.choice([size for tensor in computed for size in tensor.shape]), rng.choice(SIZES)
    for tensor in computed:
        tensor.shape = [new if size == old else size for size in tensor.shape]


def _type(model, graph, rng):
    chosen, new, everywhere = rng.choice(graph.tensors), rng.randrange(20), rng.random() < 0.5
    for tensor in [tensor for tensor in graph.tensors if tensor.type == chosen.type] if everywhere else [chosen]:
        tensor.type = new


def _operator(model, graph, rng):
    code = rng.choice(model.operatorCodes)
    code.builtinCode = rng.randrange(165)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)


def _operand(model, graph, rng):
    node = rng.choice(graph.operators)
    node.inputs = list(node.inputs)
    node.inputs[rng.randrange(len(node.inputs))] = rng.randrange(-1, len(graph.tensors))


def _constness(model, graph, rng):
    """A constant becomes an input, or an input a constant."""
    index = rng.choice(list(rng.choice(graph.operators).inputs))
    tensor, others = graph.tensors[index], [i for i in graph.inputs if i != index]
    if tensor.buffer:
        tensor.buffer, graph.inputs = 0, [*others, index]
    else:
        tensor.buffer, graph.inputs = len(model.buffers), others
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.array([rng.choice(INTEGERS[2:13]) for _ in range(600)], np.int32).view(np.uint8)


_EDITS = (
    *(_any_field, _option, _constant, _shape, _size_everywhere) * 2,
    *(_quantization, _type, _operator, _operand, _constness),
)

# What to find in IR, and what to put in its place. None stands for something else that the same pattern found.
_TOKENS = (
    (r"(?<![\w%.#])-?\d+(?![\w.])", (*INTEGERS, 2**40, 2**63 - 1)),
    (r"(?<![\w%.#])-?\d+(?![\w.])", range(-1, 9)),
    (r"(?<=[<x])\d+(?=x)", (*SIZES, "?", "*", "2x2")),
    (r"\d\.\d+([eE][-+]\d+)?", ("0.0", "-1.0", "1.0e30", "1.0e-40", "0x7FC00000")),
    (r"(?<=[<x ])(u?i|f)\d+\b", ELEMENTS),
    (r"tensor<[^<>]*>", None),
    (r"%\w+", None),
    (r'"\w*"', ('""', '"add"', '"gather"', '"reduce_sum"', '"conv2d"', '"pad"', '"tile"', '"int64"', '"tosa"', 3)),
    (r"(?<=\b(?:tosa| tfl|\"tfl)\.)\w+", ("add", "mul", "identity", "reshape", "concat", "reverse", "const", "cast")),
    (r"(?<![\w.])[\w.]+ = [^,{}<]+(<[^<>]*>)?, ", ("",)),
    (r"(?m)^.*\n", ("",)),
)


def damage_text(content, rng):
    """A token changes in one place, or in all places, so that the module may still verify."""
    text = content.decode()
    for _ in range(rng.choice((1, 1, 2))):
        pattern, choices = rng.choice(_TOKENS)
        if found := list(re.finditer(pattern, text)):
            old, new = rng.choice(found), str(rng.choice(choices)) if choices else rng.choice(found)[0]
            everywhere = rng.random() < 0.5
            for match in reversed(found):
                if match is old or (everywhere and match[0] == old[0]):
                    text = text[: match.start()] + new + text[match.end() :]
    return text.encode()
