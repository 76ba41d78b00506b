"""Building small TFLite models in memory."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_OPTION_TABLES = {name.lower(): name for name in vars(schema) if name.endswith("OptionsT")}
_SHARED_OPTIONS = {
    "Random": "RANDOM_UNIFORM",
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
}
_ENUMERATIONS = (schema.Padding, schema.ActivationFunctionType, schema.TensorType, schema.MirrorPadMode)


@dataclass(frozen=True)
class Ref:
    """A tensor of a `Model`."""

    index: int
    shape: tuple
    dtype: str
    q: tuple | None


class Model:
    """One subgraph. `q` is (scale, zero point), or (scales, zero points, axis) for one pair a channel.

    m = Model()
    x = m.input((1, 4), "int8", q=(0.1, 3))
    content = m.build(m.add("SOFTMAX", x, q=(1 / 256, -128), beta=1.0))
    """

    def __init__(self, parent=None):
        self.file = parent.file if parent else schema.ModelT()
        if not parent:
            self.file.version, self.file.buffers = 3, [schema.BufferT()]
            self.file.operatorCodes, self.file.subgraphs, self.file.signatureDefs = [], [], []
        self.index, self.graph = len(self.file.subgraphs), schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.file.subgraphs.append(self.graph)

    def subgraph(self):
        """Another subgraph of the same file. End it with `returns`."""
        return Model(self)

    def tensor(self, shape=(), dtype="float32", q=None, name=None, data=None, variable=False):
        tensor, index = schema.TensorT(), len(self.graph.tensors)
        tensor.name = f"t{index}" if name is None else name
        tensor.shape, tensor.type, tensor.isVariable = list(shape), getattr(schema.TensorType, dtype.upper()), variable
        if q is not None:
            tensor.quantization = quantization = schema.QuantizationParametersT()
            quantization.scale = np.atleast_1d(q[0]).astype(np.float32)
            quantization.zeroPoint = np.broadcast_to(q[1], quantization.scale.shape).astype(np.int64)
            quantization.quantizedDimension = q[2] if len(q) > 2 else 0
        if data is not None:
            tensor.buffer = len(self.file.buffers)
            self.file.buffers.append(schema.BufferT())
            self.file.buffers[-1].data = np.frombuffer(data, np.uint8)
        self.graph.tensors.append(tensor)
        return Ref(index, tuple(shape), dtype, q)

    def input(self, shape, dtype="float32", q=None, name=None):
        ref = self.tensor(shape, dtype, q, name)
        self.graph.inputs.append(ref.index)
        return ref

    def constant(self, values, dtype=None, q=None, name=None):
        """Python integers become int32, and Python floats float32."""
        array = np.asarray(values)
        if dtype is None:
            typed = isinstance(values, np.ndarray | np.generic)
            dtype = array.dtype.name if typed else {"f": "float32", "i": "int32", "b": "bool"}[array.dtype.kind]
        if dtype in ("int2", "int4", "uint4"):
            bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, count=int(dtype[-1]), bitorder="little")
            return self.tensor(array.shape, dtype, q, name, np.packbits(bits, bitorder="little").tobytes())
        if dtype == "bfloat16":
            return self.tensor(array.shape, dtype, q, name, array.astype("f4").ravel().view("u2")[1::2].tobytes())
        return self.tensor(array.shape, dtype, q, name, array.astype(dtype).tobytes())

    def in_blocks(self, values, dtype, scales, zero_points=None):
        """A constant matrix with the float16 `scales` [row, block]."""
        ref = self.constant(values, dtype)
        tensors = [-1 if x is None else self.constant(x, "float16").index for x in (scales, zero_points)]
        details = schema.BlockwiseQuantizationT(*tensors, ref.shape[1] // scales.shape[1])
        kind = schema.QuantizationDetails.BlockwiseQuantization
        self.graph.tensors[ref.index].quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
        return ref

    def add(self, operator, *inputs, dtype=None, q=None, shape=(), outputs=None, intermediates=(), **options):
        """Add a node. An input may be a `Ref`, None for an absent one, or values for a constant.

        The result has the type and quantization of the first `Ref` unless given. Its shape may be left out, since
        both runtimes compute it. `outputs` is a list of tensors for a node without exactly one result. Options are
        spelled as in the schema, and `CUSTOM:<code>` takes bytes in `custom_options`.
        """
        first = next((x for x in inputs if isinstance(x, Ref)), Ref(0, (), "float32", None))
        refs = [x if x is None or isinstance(x, Ref) else self.constant(x) for x in inputs]
        q = q or (first.q if dtype in (None, first.dtype) else None)
        results = [self.tensor(shape, dtype or first.dtype, q)] if outputs is None else outputs
        node = schema.OperatorT()
        node.inputs = [-1 if ref is None else ref.index for ref in refs]
        node.outputs, node.intermediates = [ref.index for ref in results], [ref.index for ref in intermediates]
        node.opcodeIndex = self._opcode(operator)
        if "custom_options" in options:
            node.customOptions = np.frombuffer(options.pop("custom_options"), np.uint8)
        if options:
            _set_options(node, operator, options)
        self.graph.operators.append(node)
        return results[0] if outputs is None else results

    def resource(self, first):
        """The handle of a resource variable, which a subgraph of its own starts at the values `first`."""
        start = self.subgraph()
        inner, own = (g.add("VAR_HANDLE", dtype="resource", container="", shared_name="v") for g in (start, self))
        start.add("ASSIGN_VARIABLE", inner, first, outputs=[])
        self.add("CALL_ONCE", outputs=[], init_subgraph_index=start.index)
        return own

    def _opcode(self, operator):
        code = schema.OperatorCodeT()
        builtin, _, custom = operator.partition(":")
        code.builtinCode, code.customCode = getattr(schema.BuiltinOperator, builtin), custom or None
        code.version = 2 if builtin == "BROADCAST_TO" else 1  # which has no version 1
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        self.file.operatorCodes.append(code)
        return len(self.file.operatorCodes) - 1

    def returns(self, *outputs):
        self.graph.outputs = [ref.index for ref in outputs]
        return self.index

    def signature(self, key, inputs, outputs):
        """`inputs` and `outputs` map names to this subgraph's tensors."""

        def entries(refs):
            found = [schema.TensorMapT() for _ in refs]
            for entry, (name, ref) in zip(found, refs.items(), strict=True):
                entry.name, entry.tensorIndex = name, ref.index
            return found

        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, self.index
        signature.inputs, signature.outputs = entries(inputs), entries(outputs)
        self.file.signatureDefs.append(signature)

    def build(self, *outputs):
        """The bytes of the file."""
        if outputs:
            self.returns(*outputs)
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.file.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _set_options(node, operator, options):
    shared = next((table for table, operators in _SHARED_OPTIONS.items() if operator in operators.split()), operator)
    name = _OPTION_TABLES[f"{shared.replace('_', '').lower()}optionst"]
    table = getattr(schema, name)()
    for option, value in options.items():
        head, *rest = option.split("_")
        field = head + "".join(word.capitalize() for word in rest)
        assert hasattr(table, field), f"{name} has no {field}"
        if isinstance(value, str):
            value = next((getattr(kind, value) for kind in _ENUMERATIONS if hasattr(kind, value)), value)
        setattr(table, field, value)
    if hasattr(schema.BuiltinOptions, name[:-1]):
        node.builtinOptionsType, node.builtinOptions = getattr(schema.BuiltinOptions, name[:-1]), table
    else:
        node.builtinOptions2Type, node.builtinOptions2 = getattr(schema.BuiltinOptions2, name[:-1]), table
