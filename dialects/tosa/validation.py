"""Checking a module against the TOSA 1.0 specification, with upstream's validator."""

from collections.abc import Sequence

from mlir import ir

from ..modules import run_upstream

PROFILES = ("pro_int", "pro_fp")
EXTENSIONS = ("doubleround", "inexactround", "int16", "int4", "controlflow", "dynamic", "fft")


def violations(
    module: ir.Module,
    profiles: Sequence[str] = PROFILES,
    extensions: Sequence[str] = EXTENSIONS,
    level: str = "none",
) -> list[tuple[str | None, str]]:
    """The layer and the reason for each op that the target does not allow. The defaults are what we compile."""
    attributes = module.operation.attributes
    stated = attributes["tosa.target_env"] if "tosa.target_env" in attributes else None  # noqa: SIM401
    target = f"profiles={','.join(profiles)} level={level}" + (f" extensions={','.join(extensions)}" * bool(extensions))
    try:
        run_upstream(module.operation, f"tosa-attach-target{{{target}}},tosa-validate{{strict-op-spec-alignment}}")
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
