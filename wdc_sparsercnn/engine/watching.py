"""Noting which config keys and spec fields some code reads."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from detectron2.config import CfgNode

from wdc_sparsercnn.modeling import ModelSpec

_reads: ContextVar[set[str] | None] = ContextVar("reads", default=None)


def _note(name: str) -> None:
    if (reads := _reads.get()) is not None:
        reads.add(name)


class _WatchedNode(CfgNode):
    def __getitem__(self, name: str) -> Any:
        _note(vars(self).get("_path", "") + name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:  # with this, `**node` goes through `__getitem__`
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def items(self) -> Any:
        return [(name, self[name]) for name in self]


class _WatchedSpec(ModelSpec):
    def __getattribute__(self, name: str) -> Any:
        _note(name)
        return super().__getattribute__(name)


@contextmanager
def watching() -> Iterator[set[str]]:
    """Gives a set that fills with the dotted keys and the fields that are read from the results of `watched_*`."""
    reads: set[str] = set()
    token = _reads.set(reads)
    try:
        yield reads
    finally:
        _reads.reset(token)


def watched_config(cfg: CfgNode, path: str = "") -> CfgNode:
    """Inside `watching`, a copy of `cfg` whose reads are noted. Elsewhere, `cfg`."""
    if _reads.get() is None:
        return cfg
    node = _WatchedNode()
    object.__setattr__(node, "_path", path)
    for name, value in dict.items(cfg):
        node[name] = watched_config(value, f"{path}{name}.") if isinstance(value, CfgNode) else value
    return node


def watched_spec(spec: ModelSpec) -> ModelSpec:
    """Inside `watching`, a copy of `spec` whose reads are noted. Elsewhere, `spec`."""
    if _reads.get() is not None:
        object.__setattr__(spec := copy.copy(spec), "__class__", _WatchedSpec)
    return spec
