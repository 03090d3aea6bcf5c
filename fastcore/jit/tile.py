"""A Numba type that lives in vector registers, so that a kernel reads as its formula.

A `Tile` is a rows × columns grid of vectors. Operations unroll over the grid and broadcast as NumPy's do, scalars
included. Addresses are tiles too: grids of integer offsets, made from `down` and `across`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from .host import host

_I32 = ir.IntType(32)
_FUSE = ("contract",)  # a * b + c may become one instruction; nothing is reordered


class Tile(types.Type):
    def __init__(self, dtype: Any, lanes: int = 1, rows: int = 1, columns: int = 1) -> None:
        self.dtype = getattr(types, dtype) if isinstance(dtype, str) else dtype
        self.lanes, self.rows, self.columns = lanes, rows, columns
        super().__init__(f"Tile({self.dtype}, {lanes}, {rows}, {columns})")

    def cells(self) -> list[tuple[int, int]]:
        return list(product(range(self.rows), range(self.columns)))

    def of(self, dtype: Any) -> Tile:
        return Tile(dtype, self.lanes, self.rows, self.columns)


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        cell = _vector(manager.lookup(tile.dtype).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(cell, tile.rows * tile.columns))


def _vector(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _shuffle(builder: Any, a: ir.Value, b: ir.Value, picks: Sequence[int]) -> ir.Value:
    if len(picks) == 1:
        return builder.extract_element(a, _I32(picks[0]))
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(picks)), list(picks)))


def _splat(builder: Any, value: ir.Value, lanes: int) -> ir.Value:
    if lanes == 1 or isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _I32(0))
    return _shuffle(builder, first, first, [0] * lanes)


def _call(builder: Any, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Calls an LLVM intrinsic. LLVM derives the proper type suffix itself; ours only keeps overloads apart."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    suffix = "".join(filter(str.isalnum, str(kind)))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), arguments)


def _cell(builder: Any, kind: types.Type, value: ir.Value, row: int, column: int) -> ir.Value:
    if not isinstance(kind, Tile):
        return value
    return builder.extract_value(value, row % kind.rows * kind.columns + column % kind.columns)


def _broadcast(kinds: Sequence[types.Type]) -> Tile:
    """The shape that covers all the tiles among `kinds`, with the last one's dtype."""
    tiles = [kind for kind in kinds if isinstance(kind, Tile)]
    shape = (max(getattr(tile, side) for tile in tiles) for side in ("lanes", "rows", "columns"))
    return Tile(tiles[-1].dtype, *shape)


def _cellwise(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Code generation that applies `emit(builder, dtype, *vectors)` to each cell of the broadcast operands."""

    def generate(context: Any, builder: Any, call: Any, values: Sequence[ir.Value]) -> ir.Value:
        shape = _broadcast(call.args)

        def operand(kind: types.Type, value: ir.Value, cell: tuple[int, int]) -> ir.Value:
            if not isinstance(kind, Tile):
                value = context.cast(builder, value, kind, shape.dtype)
            return _splat(builder, _cell(builder, kind, value, *cell), shape.lanes)

        operands = list(zip(call.args, values, strict=True))
        # LLVM keeps our order. Walking the longer side holds only the shorter side's operands in registers.
        order = sorted(shape.cells(), key=lambda cell: cell[shape.columns > shape.rows])
        cells = {cell: emit(builder, shape.dtype, *(operand(*o, cell) for o in operands)) for cell in order}
        return cgutils.pack_array(builder, [cells[cell] for cell in shape.cells()])

    return generate


def _operator(functions: Sequence[Any], emit: Callable[..., ir.Value], result: Any = None, arity: int = 2) -> None:
    """Teaches Numba what Python's `functions` do to tiles."""

    class Typing(templates.AbstractTemplate):
        def generic(self, operands: Sequence[types.Type], _: Any) -> Any:
            if len(operands) == arity and any(isinstance(operand, Tile) for operand in operands):
                shape = _broadcast(operands)
                return signature(shape.of(result or shape.dtype), *operands)
            return None

    for function in functions:
        templates.infer_global(function)(Typing)
        for kinds in product((Tile, types.Number), repeat=arity):
            if Tile in kinds:
                lower_builtin(function, *kinds)(_cellwise(emit))


def _arithmetic(name: str) -> Callable[..., ir.Value]:
    def emit(builder: Any, dtype: Any, *operands: ir.Value) -> ir.Value:
        if isinstance(dtype, types.Float):
            return getattr(builder, "f" + name)(*operands, flags=_FUSE)
        return getattr(builder, name)(*operands)

    return emit


def _comparison(sign: str) -> Callable[..., ir.Value]:
    def emit(builder: Any, dtype: Any, a: ir.Value, b: ir.Value) -> ir.Value:
        return (builder.fcmp_ordered if isinstance(dtype, types.Float) else builder.icmp_signed)(sign, a, b)

    return emit


def _extreme(sign: str) -> Callable[..., ir.Value]:
    """`min` or `max`. A NaN in the first operand comes through."""
    return lambda builder, dtype, a, b: builder.select(_comparison(sign)(builder, dtype, b, a), b, a)


_operator((operator.add, operator.iadd), _arithmetic("add"))
_operator((operator.sub, operator.isub), _arithmetic("sub"))
_operator((operator.mul, operator.imul), _arithmetic("mul"))
_operator((operator.truediv,), _arithmetic("div"))
_operator((operator.neg,), _arithmetic("neg"), arity=1)
_operator((abs,), lambda builder, _, a: _call(builder, "fabs", a.type, a), arity=1)
_operator((operator.lshift,), lambda builder, _, a, b: builder.shl(a, b))
_operator((operator.rshift,), lambda builder, _, a, b: builder.ashr(a, b))
_operator((operator.lt,), _comparison("<"), types.boolean)
_operator((operator.le,), _comparison("<="), types.boolean)
_operator((operator.eq,), _comparison("=="), types.boolean)


def _choosing(sign: str, a: Any, b: Any) -> Any:
    if isinstance(a, Tile) or isinstance(b, Tile):
        return _broadcast((a, b))(a, b), _cellwise(_extreme(sign))
    # Numba's own `min` and `max` of integers are functions that it would first have to compile.
    return types.int64(types.int64, types.int64), lambda _, builder, __, ints: _extreme(sign)(
        builder, types.int64, *ints
    )


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _choosing("<", a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _choosing(">", a, b)


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    select = _cellwise(lambda builder, _, *operands: builder.select(*operands))
    return _broadcast((condition, a, b))(condition, a, b), select


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _cellwise(lambda builder, _, a: _call(builder, "sqrt", a.type, a))


@intrinsic
def copysign(_: Any, size: Any, sign: Any) -> Any:
    return _broadcast((size, sign))(size, sign), _cellwise(
        lambda builder, _, a, b: _call(builder, "copysign", a.type, a, b)
    )


def polynomial(coefficients: Sequence[float]) -> Any:
    """The function x → Σ coefficients[i] xⁱ."""

    def evaluate(builder: Any, _: Any, x: ir.Value) -> ir.Value:
        # Horner's rule in x² on even and odd terms at once halves the chain of waits. The constant comes last, as
        # it dominates the rounding.
        square = builder.fmul(x, x)

        def fused(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        odd, even = (
            reduce(lambda total, term: fused(total, square, term), map(x.type, coefficients[start::2][::-1]))
            for start in (1, 2)
        )
        return fused(fused(even, x, odd), x, x.type(coefficients[0]))

    return intrinsic(lambda _, x: (x(x), _cellwise(evaluate)))


@intrinsic
def reinterpret(_: Any, a: Any, dtype: Any) -> Any:
    """The same bits as another dtype."""
    result = a.of(dtype.instance_type)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        cell = context.get_value_type(result).element
        return cgutils.pack_array(builder, [builder.bitcast(v, cell) for v in cgutils.unpack_tuple(builder, values[0])])

    return result(a, dtype), generate


def _constant(tile: Tile, value_of: Callable[[int, int, int], int], argument: Any) -> Any:
    def generate(context: Any, *_: Any) -> ir.Value:
        kind = context.get_value_type(tile)
        cells = [[value_of(*cell, lane) for lane in range(tile.lanes)] for cell in tile.cells()]
        return kind([kind.element(lanes if tile.lanes > 1 else lanes[0]) for lanes in cells])

    return tile(argument), generate


@intrinsic
def zeros(_: Any, tile: Any) -> Any:
    return _constant(tile.instance_type, lambda *_: 0, tile)


@intrinsic
def down(_: Any, tile: Any) -> Any:
    """The tile's row numbers."""
    return _constant(Tile("int64", rows=tile.instance_type.rows), lambda row, *_: row, tile)


@intrinsic
def across(_: Any, tile: Any) -> Any:
    """The tile's column numbers."""
    return _constant(Tile("int64", columns=tile.instance_type.columns), lambda _, column, __: column, tile)


@intrinsic
def along(_: Any, tile: Any) -> Any:
    """The lane numbers of one of the tile's vectors."""
    return _constant(Tile("int64", tile.instance_type.lanes), lambda _, __, lane: lane, tile)


def _addresses(builder: Any, shape: Tile, pointer: ir.Value, kind: types.Type, at: ir.Value) -> list[ir.Value]:
    vector = _vector(pointer.type.pointee, shape.lanes).as_pointer()
    starts = (builder.gep(pointer, [_cell(builder, kind, at, *cell)]) for cell in shape.cells())
    return [builder.bitcast(start, vector) for start in starts]


def _from_half(builder: Any, half: ir.Value) -> ir.Value:
    """float32 from the bits of float16."""
    lanes = getattr(half.type, "count", 1)
    floats, integers = _vector(ir.FloatType(), lanes), _vector(_I32, lanes)
    if host().converts_halves:
        return builder.fpext(builder.bitcast(half, _vector(ir.HalfType(), lanes)), floats)
    # LLVM would call a library for each number.
    bits = builder.zext(half, integers)
    size = builder.and_(bits, integers(0x7FFF))
    rebias = builder.select(builder.icmp_signed("<", size, integers(0x7C00)), integers(112 << 23), integers(224 << 23))
    normal = builder.add(builder.shl(size, integers(13)), rebias)
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, floats), floats(2.0**-24)), integers)
    unsigned = builder.select(builder.icmp_signed("<", size, integers(0x400)), subnormal, normal)
    return builder.bitcast(builder.or_(unsigned, builder.shl(builder.xor(bits, size), integers(16))), floats)


def _convert(builder: Any, value: ir.Value, target: ir.Type) -> ir.Value:
    if getattr(value.type, "element", value.type) == ir.IntType(16):  # Numba has no float16 on a CPU
        value = _from_half(builder, value)
    source, element = (getattr(kind, "element", kind) for kind in (value.type, target))
    if source == element:
        return value
    if isinstance(source, ir.IntType):
        return builder.sext(value, target)
    return (builder.fpext if isinstance(element, ir.DoubleType) else builder.fptrunc)(value, target)


@intrinsic
def widen(_: Any, tile: Any) -> Any:
    """The same numbers in float64."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> ir.Value:
        cell = context.get_value_type(call.return_type).element
        return cgutils.pack_array(
            builder, [_convert(builder, v, cell) for v in cgutils.unpack_tuple(builder, values[0])]
        )

    return tile.of("float64")(tile), generate


def _loading(tile: Any, pointer: Any, at: Any, *count: Any) -> Any:
    shape = _broadcast((at, Tile(tile.instance_type.dtype, tile.instance_type.lanes)))

    def generate(context: Any, builder: Any, call: Any, values: Any) -> ir.Value:
        cells = []
        addresses = _addresses(builder, shape, values[1], call.args[2], values[2])
        for cell, address in zip(shape.cells(), addresses, strict=True):
            if count and shape.lanes > 1:
                lane = ir.VectorType(_I32, shape.lanes)(list(range(shape.lanes)))
                limit = builder.trunc(_cell(builder, call.args[3], values[3], *cell), _I32)
                live = builder.icmp_signed("<", lane, _splat(builder, limit, shape.lanes))
                stored = address.type.pointee
                value = _call(builder, "masked.load", stored, address, _I32(1), live, stored(None))
            else:
                value = builder.load(address, align=1)
            cells.append(_convert(builder, value, context.get_value_type(shape).element))
        return cgutils.pack_array(builder, cells)

    return shape(tile, pointer, at, *count), generate


@intrinsic
def load(_: Any, tile: Any, pointer: Any, at: Any) -> Any:
    """One vector with `tile`'s dtype and lanes from each offset in `at`."""
    return _loading(tile, pointer, at)


@intrinsic
def load_first(_: Any, tile: Any, pointer: Any, at: Any, count: Any) -> Any:
    """As `load`, but lanes from `count` on are zero, and their memory is not touched. One lane is always read."""
    return _loading(tile, pointer, at, count)


@intrinsic
def is_negative_zero(_: Any, pointer: Any, at: Any) -> Any:
    """1 or 0."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        bits = ir.IntType(pointer.dtype.bitwidth)
        found = builder.load(builder.bitcast(builder.gep(values[0], [values[1]]), bits.as_pointer()))
        return builder.zext(builder.icmp_signed("==", found, bits(-1 << bits.width - 1)), ir.IntType(64))

    return types.int64(pointer, at), generate


@intrinsic
def store(_: Any, pointer: Any, at: Any, tile: Any) -> Any:
    def generate(_: Any, builder: Any, call: Any, values: Any) -> None:
        addresses = _addresses(builder, tile, values[0], call.args[1], values[1])
        for address, value in zip(addresses, cgutils.unpack_tuple(builder, values[2]), strict=True):
            builder.store(_convert(builder, value, address.type.pointee), address, align=1)

    return types.void(pointer, at, tile), generate


@intrinsic
def prefetch(_: Any, pointer: Any, at: Any) -> Any:
    """Asks for the cache lines at the offsets `at`. Never faults."""

    def generate(_: Any, builder: Any, call: Any, values: Any) -> None:
        for address in _addresses(builder, _broadcast((at, Tile("int64"))), values[0], call.args[1], values[1]):
            _call(builder, "prefetch", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(pointer, at), generate


@intrinsic
def unstack(_: Any, tile: Any) -> Any:
    """A column of scalars from each vector in a row."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        if tile.lanes == 1:
            return values[0]
        cells = product(range(tile.lanes), cgutils.unpack_tuple(builder, values[0]))
        return cgutils.pack_array(builder, [builder.extract_element(vector, _I32(lane)) for lane, vector in cells])

    return Tile(tile.dtype, rows=tile.lanes, columns=tile.columns)(tile), generate


@intrinsic
def transposed(_: Any, tile: Any) -> Any:
    """For a column of as many vectors as they have lanes. Ever smaller blocks change places across the diagonal."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        vectors, lanes = cgutils.unpack_tuple(builder, values[0]), tile.lanes
        for block in (lanes >> level for level in range(1, lanes.bit_length())):
            upper = [lane + (lanes - block if lane & block else 0) for lane in range(lanes)]
            vectors = [
                _shuffle(builder, vectors[row & ~block], vectors[row | block], [pick + (row & block) for pick in upper])
                for row in range(lanes)
            ]
        return cgutils.pack_array(builder, vectors)

    return tile(tile), generate


def scratch(dtype: str, count: int) -> Any:
    """A function that gives room for `count` numbers on the stack, starting on a cache line."""
    number = getattr(types, dtype)

    def generate(context: Any, builder: Any, *_: Any) -> ir.Value:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(context.get_value_type(number), count))
        room.align = 64
        return builder.bitcast(room, context.get_value_type(number).as_pointer())

    return intrinsic(lambda _: (types.CPointer(number)(), generate))


def _stack(builder: Any, scalars: Sequence[ir.Value]) -> ir.Value:
    if len(scalars) == 1:
        return scalars[0]
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _I32(lane))
    return vector


def _sum_lanes(builder: Any, vectors: list[ir.Value], tile: Tile) -> list[ir.Value]:
    """The sum of each vector. Pairs are merged as they are added, first within 128 bits, where shuffles are cheap."""
    lanes, narrow = tile.lanes, min(tile.lanes, 128 // tile.dtype.bitwidth)
    count = len(vectors)
    while count == 1 and lanes > 1:  # with no partner, fold it in halves
        lanes //= 2
        low, high = (_shuffle(builder, vectors[0], vectors[0], range(start, start + lanes)) for start in (0, lanes))
        vectors = [builder.fadd(low, high)]
    if lanes == 1:
        return vectors
    for unit, span in [(1, narrow)] * (narrow.bit_length() - 1) + [(narrow, lanes)] * (
        (lanes // narrow).bit_length() - 1
    ):
        sides = product(range(0, lanes, span), (0, lanes), range(0, span, 2 * unit), range(unit))
        even = [sum(offsets) for offsets in sides]
        odd = [pick + unit for pick in even]
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [builder.fadd(_shuffle(builder, a, b, even), _shuffle(builder, a, b, odd)) for a, b in pairs]
    return [builder.extract_element(vectors[i // lanes], _I32(i % lanes)) for i in range(count)]


def _columnwise(tile: Tile, scalars_of: Callable[..., list[ir.Value]]) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        cells = cgutils.unpack_tuple(builder, values[0])
        columns = (cells[column :: tile.columns] for column in range(tile.columns))
        return cgutils.pack_array(builder, [_stack(builder, scalars_of(builder, column)) for column in columns])

    return Tile(tile.dtype, tile.rows, columns=tile.columns)(tile), generate


@intrinsic
def stack(_: Any, tile: Any) -> Any:
    """One vector from each column of scalars."""
    return _columnwise(tile, lambda _, column: column)


@intrinsic
def lane_sums(_: Any, tile: Any) -> Any:
    """One vector for each column: its lane r is the sum of the vector in row r."""
    return _columnwise(tile, lambda builder, column: _sum_lanes(builder, column, tile))


@intrinsic
def column_sums(_: Any, tile: Any) -> Any:
    """The sum of the rows."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> ir.Value:
        cells = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(
            builder, [reduce(builder.fadd, cells[c :: tile.columns]) for c in range(tile.columns)]
        )

    return Tile(tile.dtype, tile.lanes, columns=tile.columns)(tile), generate


@intrinsic
def scalar(_: Any, tile: Any) -> Any:
    """The number in a tile of one lane and one cell."""
    return tile.dtype(tile), lambda _, builder, __, values: builder.extract_value(values[0], 0)
