"""A model's kernels as an object file each: found in the cache by their forms, or compiled and added to it."""

from collections.abc import Sequence

from mlir import ir

from tosajit.dialects.frame import Interface
from tosajit.dialects.modules import name_of
from tosajit.dialects.target import Target
from tosajit.passes.vector_to_llvm import convert_to_llvm

from .. import cache
from ..host.locks import stop_if_ending
from ..llvm.codegen import translate
from ..llvm.emitter import Emitter


class Library:
    def __init__(self, target: Target, emitter: Emitter, *, cached: bool) -> None:
        self._target = target
        self._emitter = emitter
        self._cached = cached
        self._objects: dict[tuple[str, str], bytes] = {}
        self._added: dict[tuple[str, str], Interface] = {}

    def find(self, name: str, digest: str) -> Interface | None:
        if not self._cached or not (found := cache.fetch(self._key(name, digest))):
            return None
        interface, self._objects[name, digest] = found
        return interface

    def add(self, function: ir.Operation, digest: str, interface: Interface) -> None:
        stop_if_ending()
        self._added[name_of(function), digest] = interface
        del function.attributes["llvm.linkage"]
        alone = ir.Module.create()
        alone.body.append(function)
        convert_to_llvm(alone)
        self._emitter.submit(translate(alone))

    def objects(self, emitted: Sequence[bytes]) -> list[bytes]:
        """All of them, given those of the added ones. Their order does not depend on which were found."""
        self._objects.update(zip(self._added, emitted, strict=True))
        if self._cached and self._added:
            cache.store({self._key(*kernel): (self._added[kernel], self._objects[kernel]) for kernel in self._added})
        return [self._objects[kernel] for kernel in sorted(self._objects)]

    def _key(self, name: str, digest: str) -> str:
        return cache.key_of(name, digest, self._target)
