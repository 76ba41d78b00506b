"""Checking a module against the TOSA 1.0 specification, with upstream's validator."""

from collections.abc import Sequence

from mlir import ir

from ..modules import body, operations, run_upstream

PROFILES = ("pro_int", "pro_fp")
EXTENSIONS = ("doubleround", "inexactround", "int16", "int4", "controlflow", "dynamic", "fft")
_CONSTANTS = ("tosa.const", "tosa.const_shape")


def is_valid(module: ir.Module) -> bool:
    """Whether there are no `violations`. The validator is slow, so of ops that it cannot tell apart it sees one."""
    distinct = {}
    seen_as: dict[ir.Value, ir.Attribute | ir.Type] = {}
    for function in operations(module.body):
        for op in operations(body(function))[:-1]:
            if len(op.regions):
                return not violations(module)
            types = [result.type for result in op.results]
            if op.name in _CONSTANTS:
                seen_as[op.result] = op.attributes["values"]
                distinct[op.name, *types] = op
            else:
                operands = [seen_as.get(value) or value.type for value in op.operands]
                distinct[op.name, *op.attributes.items(), *operands, *types] = op
    samples = ir.Module.create(ir.Location.unknown(module.context))
    try:
        for op in distinct.values():
            op.clone(ir.InsertionPoint(samples.body))
        return not violations(samples, verify=False)  # MLIR's verifier refuses operands from another module
    finally:
        for op in operations(samples.body):  # they use the module's own values
            op.erase()


def violations(
    module: ir.Module,
    profiles: Sequence[str] = PROFILES,
    extensions: Sequence[str] = EXTENSIONS,
    level: str = "none",
    *,
    verify: bool = True,
) -> list[tuple[str | None, str]]:
    """The layer and the reason for each op that the target does not allow. The defaults are what we compile."""
    attributes = module.operation.attributes
    stated = attributes["tosa.target_env"] if "tosa.target_env" in attributes else None  # noqa: SIM401
    target = f"profiles={','.join(profiles)} level={level}" + (f" extensions={','.join(extensions)}" * bool(extensions))
    try:
        run_upstream(
            module.operation,
            f"tosa-attach-target{{{target}}},tosa-validate{{strict-op-spec-alignment}}",
            verify_each=verify,
        )
    except ir.MLIRError as error:
        return [
            (d.location.name_str if d.location.is_a_name() else None, " ".join(d.message.split()))
            for d in error.error_diagnostics
        ]
    finally:
        if stated is not None:
            attributes["tosa.target_env"] = stated
        elif "tosa.target_env" in attributes:
            del attributes["tosa.target_env"]
    return []
