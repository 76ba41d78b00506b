"""Our passes, in the order in which they run."""

from .base import Pass
from .kernels_to_vector import KernelsToVector
from .name_layers import NameLayers
from .plan_memory import PlanMemory
from .remove_dead_nodes import RemoveDeadNodes
from .select_signature import SelectSignature
from .tap_layers import TapLayers
from .tfl_to_tosa import TflToTosa
from .tie_state import TieState
from .tosa_to_kernels.choose_schedules import ChooseSchedules
from .tosa_to_kernels.choose_winograd import ChooseWinograd
from .tosa_to_kernels.find_idioms import FindIdioms
from .tosa_to_kernels.fold_padding import FoldPadding
from .tosa_to_kernels.fuse import Fuse
from .tosa_to_kernels.fuse_rows import FuseRows
from .tosa_to_kernels.legalize import Legalize
from .tosa_to_kernels.lower_bodies import LowerBodies
from .tosa_to_kernels.merge_pixels import MergePixels
from .tosa_to_kernels.merge_repeats import MergeRepeats
from .tosa_to_kernels.pack_weights import PackWeights
from .tosa_to_kernels.prune_channels import PruneChannels
from .tosa_to_kernels.remove_dead_kernels import RemoveDeadKernels
from .tosa_to_kernels.rescale_in_floats import RescaleInFloats
from .tosa_to_kernels.rewrite_products import RewriteProducts
from .tosa_to_kernels.share_heads import ShareHeads
from .tosa_to_kernels.simplify_bodies import SimplifyBodies
from .tosa_to_kernels.skip_zeros import SkipZeros
from .tosa_to_kernels.to_buffers import TosaToBuffers
from .vector_to_llvm import VectorToLlvm

TOSA_TO_KERNELS = (
    FindIdioms,
    TosaToBuffers,
    FoldPadding,
    ShareHeads,
    RewriteProducts,
    MergePixels,
    RemoveDeadKernels,
    Legalize,
    Fuse,
    MergeRepeats,
    PruneChannels,
    RescaleInFloats,
    ChooseWinograd,
    ChooseSchedules,
    SkipZeros,
    LowerBodies,
    SimplifyBodies,
    FuseRows,
    PackWeights,
)

BY_STAGE: dict[str, tuple[type[Pass], ...]] = {
    "tfl": (SelectSignature,),
    "named": (NameLayers,),
    "tosa": (RemoveDeadNodes, TflToTosa),
    "kernels": (*TOSA_TO_KERNELS, TieState, PlanMemory),
    "vector": (KernelsToVector,),
    "llvm": (VectorToLlvm,),
}
"""The passes that lead to each stage."""

SEQUENCE: tuple[type[Pass], ...] = tuple(kind for kinds in BY_STAGE.values() for kind in kinds)

ON_REQUEST: tuple[type[Pass], ...] = (TapLayers,)

BY_NAME: dict[str, tuple[type[Pass], ...]] = {
    **{kind.name(): (kind,) for kind in (*SEQUENCE, *ON_REQUEST)},
    "tosa-to-kernels": TOSA_TO_KERNELS,
}
