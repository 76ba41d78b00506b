"""The delegate as one interpreter sees it: the functions that LiteRT calls while it sets a model up."""

import ctypes
from typing import Any

from tosajit.dialects.errors import InputError, UnsupportedError, require

from ..request import Request
from . import structures
from .claims import Claim, claims_on
from .kernel import Kernel, Resources, invoke_address
from .structures import FAILED, OK, TYPES, Context, listed, packed


class Session:
    def __init__(self, request: Request) -> None:
        self.claims = claims_on(request.recipe)
        self._threads = request.threads
        self._resources = Resources()
        self._claim_of: dict[int, Claim] = {}
        """By the address of the context."""
        self._kernels: dict[tuple[int, tuple[int, ...]], Kernel] = {}
        """By subgraph and nodes. After a resize LiteRT may apply the delegate again, and gets the same ones."""
        self._registration = structures.Registration(
            init=structures.Initialize(self._initialize),
            prepare=structures.PrepareNode(self._prepare_node),
            invoke=invoke_address(),
            custom_name=b"tosajit",
            version=1,
        )
        self._native = structures.NativeDelegate(
            Prepare=structures.PrepareSubgraph(self._prepare_subgraph), flags=structures.ALLOWS_DYNAMIC_TENSORS
        )
        self.address = ctypes.addressof(self._native)

    def _prepare_subgraph(self, pointer: Any, delegate: int) -> int:
        context: Context = pointer.contents
        with context.reporting():
            claim = next((claim for claim in self.claims if context.is_subgraph(claim.entry)), None)
            if claim is None:
                return OK
            _require_same(context, claim)
            self._claim_of[ctypes.addressof(context)] = claim
            return context.ReplaceNodeSubsetsWithDelegateKernels(
                context, self._registration, packed(claim.nodes), delegate
            )
        return FAILED

    def _initialize(self, pointer: Any, parameters: Any, _: int) -> int | None:
        """It gives the node its `user_data`. LiteRT makes a subgraph's partitions in the order in which they run."""
        context: Context = pointer.contents
        with context.reporting():
            claim = self._claim_of[ctypes.addressof(context)]
            nodes = listed(parameters.contents.nodes)
            if (key := (claim.entry, nodes)) not in self._kernels:
                piece = claim.piece(nodes, listed(parameters.contents.outputs))
                self._kernels[key] = Kernel(context, claim, piece, self._threads, self._resources)
            return self._kernels[key].address
        return None

    def _prepare_node(self, pointer: Any, node: Any) -> int:
        with pointer.contents.reporting():
            for kernel in self._kernels.values():
                if kernel.address == node.contents.user_data:
                    self._require_shapes(kernel)
                    kernel.prepare()
                    return OK
        return FAILED

    def _require_shapes(self, kernel: Kernel) -> None:
        """A SHAPE may read a tensor that is inside another partition, where LiteRT has cut a whole model apart."""
        claim = kernel.claim
        known = {i for other in self._kernels.values() if other.claim is claim for i in other.outputs}
        for i in set(kernel.inputs) - known:
            reason = f"tensor {i} is in another partition: leave LiteRT's clustering and node fusion on"
            require(claim.graph.writers.get(i) not in claim.nodes, reason)


def _require_same(context: Context, claim: Claim) -> None:
    """That what we read in LiteRT's structures is the model, before we write to them."""
    graph = claim.graph
    if context.tensors_size < len(graph.tensors) or any(
        context.tensors[i].type != TYPES[graph.tensors[i].dtype]
        for i in range(len(graph.tensors))
        if graph.tensors[i].dtype in TYPES and i not in graph.writers
    ):
        raise UnsupportedError("LiteRT's tensors are not those of the model: its structures are not the known ones")
    if context.plan() != tuple(range(len(graph.nodes))):
        raise InputError("experimental_delegates: expected tosajit.Delegate before any other")
