"""Chooses the kernels and their tile shapes for one kind of problem on this CPU, and lays out its weights."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..jit.cache import kernel
from ..jit.host import host
from ..runtime.buffers import aligned_zeros

_LOSS_LANES = 16  # the rows that blocks are padded to
_BROAD_OUTPUTS = 24  # from which it pays to rearrange dense rows before they are multiplied
_PAGE_WEIGHTS = 512
_NAMES = {2: "float16", 4: "float32", 8: "float64"}


def plan_for(X: Any, outputs: int, *, precise: bool = False, shifted: bool = False, one_row: bool = False) -> Plan:
    """Kernels compute in float64 if X has it or if `precise`, else in float32. `one_row` suits up to three rows."""
    index = None if isinstance(X, np.ndarray) else X.indices.itemsize
    stored = X.dtype.itemsize
    return _plan(stored, index, 8 if precise else max(stored, 4), X.shape[1], outputs, shifted, one_row)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Plan:
    """Each kernel is an address, compiled or loaded when first asked for."""

    stored_width: int
    index_width: int | None  # None if X is dense
    width: int
    features: int
    outputs: int
    shifted: bool
    one_row: bool

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A plan holds addresses that are valid in this process only.")

    @cached_property
    def sparse(self) -> bool:
        return self.index_width is not None

    @cached_property
    def reads(self) -> tuple[int, int, int]:
        """The X that it is for: the bytes of a value and of an index, and the features."""
        return self.stored_width, self.index_width or 0, self.features

    @cached_property
    def dtype(self) -> str:
        return _NAMES[self.width]

    @cached_property
    def _lanes(self) -> int:
        return host().vector_bytes // self.width

    @cached_property
    def _output_lanes(self) -> int:
        """For CSR, whose kernels are vectorised across outputs."""
        lanes = min(self._lanes, 1 << (self.outputs - 1).bit_length())
        wasteful = lanes * self.width > 32 and _round_up(self.outputs, lanes // 2) < _round_up(self.outputs, lanes)
        return lanes // 2 if wasteful else lanes  # they wait for memory, so padding costs more than short vectors do

    @cached_property
    def _broad(self) -> bool:
        return self.outputs >= _BROAD_OUTPUTS and not self.one_row

    @cached_property
    def _tile_outputs(self) -> int:
        """The outputs that a kernel handles at once."""
        if self.sparse:
            panels = -(-self.outputs // (6 * self._output_lanes))
            return _round_up(-(-self.outputs // panels), self._output_lanes)
        if self.outputs <= 3:
            return self.outputs
        if self.one_row:
            return 4
        if self._broad:
            sizes = (6, 5) if host().registers < 32 else (12, 10)
            return min(sizes, key=lambda size: _round_up(self.outputs, size) * (1 + 0.5 / size))
        # Padding is wasted work, and an oblong tile loads more for each multiplication.
        costs = {2: 1.12, 3: 1.0, 4: 1.04, 5: 1.08} if host().registers < 32 else {3: 1.05, 4: 1.0, 5: 1.0}
        return min(costs, key=lambda size: _round_up(self.outputs, size) * costs[size])

    @cached_property
    def _tile_depth(self) -> int:
        """The tile's other side: as long as the registers allow."""
        return min(8, host().registers * 3 // 4 // self._tile_outputs)

    @cached_property
    def geometry(self) -> tuple[int, int, int, int, int, int]:
        """Outputs, padded outputs, W's stride, where the intercepts start, the size, and the bytes of a number."""
        padded = _round_up(self.outputs, self._tile_outputs)
        if self.sparse:
            stride, bias = padded, self.features * padded
        else:
            stride = _round_up(self.features, 16) | 16  # an odd multiple spreads the outputs over the cache's sets
            bias = padded * stride
        return self.outputs, padded, stride, bias, _round_up(bias + padded + 15, 16), self.width

    def zeros(self, dtype: str | None = None) -> np.ndarray:
        """A flat buffer of weights."""
        weights = aligned_zeros(self.geometry[4], dtype or self.dtype)
        if len(weights) > _PAGE_WEIGHTS:  # a fresh page that is read before it is written interrupts every thread
            weights[::_PAGE_WEIGHTS] = 0
        return weights

    def views(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs × features and the intercepts within a flat buffer."""
        outputs, _, stride, bias, _, _ = self.geometry
        grid = weights[:bias].reshape(-1, stride)
        return (grid.T if self.sparse else grid)[:outputs, : self.features], weights[bias : bias + outputs]

    def laid_out(self, coef: np.ndarray, intercept: np.ndarray, dtype: str | None = None) -> np.ndarray:
        """A flat buffer that holds these."""
        weights = self.zeros(dtype)
        own_coef, own_intercept = self.views(weights)
        own_coef[...], own_intercept[...] = coef, intercept
        return weights

    def per_feature(self, values: np.ndarray | float) -> np.ndarray:
        """A value for each feature, padded for the kernels."""
        padded = np.zeros(self.features + 16, self.dtype)
        padded[: self.features] = values
        return padded

    def _sparse_kernel(self, name: str, *more: object) -> int:
        assert self.index_width is not None
        return kernel(f"sparse.{name}", _NAMES[self.stored_width], f"int{8 * self.index_width}", self.dtype, *more)

    def sparse_product(self, name: str, squared: bool, *variant: str) -> int:
        return self._sparse_kernel(
            name, self._output_lanes, self._tile_outputs // self._output_lanes, squared, *variant
        )

    def _forward(self, squared: bool) -> int:
        if self.sparse:
            return self.sparse_product("forward", squared)
        vectors = -(-self.features // self._lanes)
        shape: tuple[int, ...]
        if self._broad:
            width = min(2, _LOSS_LANES // self._lanes)
            ahead = 1 << ((width * self._lanes - 1) // (self.outputs // self._tile_outputs)).bit_length()
            name, shape = "broad_forward", (self._tile_outputs, width, ahead)
        elif vectors <= 2 and self.outputs >= 3 and not self.one_row:
            name, shape = "narrow_forward", (vectors,)
        else:
            height = 1 if self.one_row else self._tile_depth
            tiles = self.geometry[1] // self._tile_outputs
            ahead = -(-height // tiles)  # between them, a row of tiles prefetches the next
            name, shape = "forward", (height, self._tile_outputs, ahead, vectors if vectors <= 2 else 0)
        return kernel(
            f"dense.{name}", _NAMES[self.stored_width], self.dtype, self._lanes, *shape, self.shifted, squared
        )

    def _backward(self, squared: bool) -> int:
        if self.sparse:
            return self.sparse_product("backward", squared)
        lanes = min(self._lanes, 1 << self.features.bit_length() - 1)
        vectors = -(-self.features // lanes)
        width = self._tile_depth if vectors > 4 else min(1 << (vectors - 1).bit_length(), self._tile_depth)
        if not (self._broad or host().triple.startswith("x86")):  # on ARM, LLVM holds both sides' operands as well
            width = min(width, (host().registers - self._tile_outputs) // (self._tile_outputs + 1))
        tile = (lanes, self._tile_outputs, width, self._broad)
        return kernel("dense.backward", _NAMES[self.stored_width], self.dtype, *tile, self.shifted, squared)

    @cached_property
    def forward(self) -> int:
        return self._forward(squared=False)

    @cached_property
    def backward(self) -> int:
        return self._backward(squared=False)

    @cached_property
    def forward_squared(self) -> int:
        return self._forward(squared=True)

    @cached_property
    def backward_squared(self) -> int:
        return self._backward(squared=True)

    @cached_property
    def pack(self) -> int:
        if self.sparse:
            return self._sparse_kernel("pack")
        return kernel("dense.pack", _NAMES[self.stored_width], self.dtype, self._lanes)

    @cached_property
    def tally(self) -> int:
        if self.index_width:
            return kernel("columns.sparse", _NAMES[self.stored_width], f"int{8 * self.index_width}")
        lanes = min(host().vector_bytes // 8, 1 << self.features.bit_length() - 1)
        return kernel("columns.dense", _NAMES[self.stored_width], lanes)

    @cached_property
    def gram(self) -> int:
        return kernel("dense.gram", self.dtype, self._lanes, 4 if host().registers < 32 else 8, 2)

    @cached_property
    def penalise(self) -> int:
        return kernel("rules.penalise", self.dtype)

    @cached_property
    def _row_lanes(self) -> int:
        """Two of the CPU's vectors at once, since `exp` is one long chain of waits."""
        return 1 if self.one_row else min(2 * self._lanes, _LOSS_LANES)

    def link(self, coupled: bool, logarithms: bool) -> int:
        name = "sigmoids" if not coupled else "pair" if self.outputs == 1 else "softmax"
        return kernel("answers.probabilities", self.dtype, self._row_lanes, name, logarithms)

    def loss(self, name: str, *, soft: bool = False, curved: bool = False) -> int:
        return kernel("gradients.gradients", name, self.dtype, self._row_lanes, soft, curved)

    def dual_point(self, name: str, *, soft: bool, given: bool) -> int:
        assert self.dtype == "float64"
        return kernel("duals.dual_point", name, self._row_lanes, soft, given)

    def dual_step(self, name: str) -> int:
        return kernel("duals.dual_step", name, self.dtype, min(self._lanes, 1 << (self.outputs - 1).bit_length()))

    def update(self, rule: str) -> int:
        if self.sparse and self.outputs > 1:
            return kernel("rules.update", rule, self.dtype, self._output_lanes, "sparse")
        return kernel("rules.update", rule, self.dtype, self._lanes, "lone" if self.sparse else "dense")


_plan = lru_cache(maxsize=256)(Plan)
