"""Vector operations for the kernels, written in LLVM's portable vector types.

Left to itself, the compiler runs a 16-column loop one number at a time. These work on whole
64-byte lines in a fixed order, so they are also repeatable. Nothing here checks bounds: pass
matrices from `padded_rows`.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from nearwise.core.workers import spans


def _has_avx512() -> bool:
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    try:
        return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot list the features of every CPU.
        return False


LINE_BYTES = 64  # A cache line, which is also the widest vector register.
GATE_WIDTH = 32  # queries that are tested at once, so that two rows' answers fill a 64-bit word
STRIP = 8  # rows that they are tested against at once
# The rows whose products fit in the vector registers beside the queries. A third spills on AVX2.
_HELD_ROWS = STRIP if _has_avx512() else 2


def padded_rows(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Return a matrix of zeros, widened so that each row fills whole, aligned cache lines."""
    row_bytes = -(-n_columns * np.dtype(dtype).itemsize // LINE_BYTES) * LINE_BYTES
    raw = np.zeros(n_rows * row_bytes + LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % LINE_BYTES
    return raw[start : start + n_rows * row_bytes].reshape(n_rows, row_bytes).view(dtype)


class _Lanes:
    """Emits loads and stores of `width` numbers on the array arguments of an intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any, width: int = 0):
        self.context, self.builder, self.types, self.args = context, builder, signature.args, args
        dtype = self.types[0].dtype
        self.width = width or LINE_BYTES * 8 // dtype.bitwidth
        self.vector = ir.VectorType(context.get_value_type(dtype), self.width)
        self.suffix = f"v{self.width}f{dtype.bitwidth}"

    def array(self, position: int) -> Any:
        return self.context.make_array(self.types[position])(
            self.context, self.builder, self.args[position]
        )

    def _columns(self, position: int) -> Any:
        return self.builder.extract_value(self.array(position).shape, 1)

    def _cast(self, position: int, to: Any) -> Any:
        return self.context.cast(self.builder, self.args[position], self.types[position], to)

    def pointer(self, array: int, index: int) -> Any:
        """Point at an element of a vector, or at a row of a matrix."""
        offset = self._cast(index, types.intp)
        if self.types[array].ndim == 2:
            offset = self.builder.mul(offset, self._columns(array))
        element = self.builder.gep(self.array(array).data, [offset])
        return self.builder.bitcast(element, self.vector.as_pointer())

    def load(self, pointer: Any, line: Any = None) -> Any:
        return self.builder.load(self.builder.gep(pointer, [line]) if line else pointer, align=4)

    def each_line(self) -> Any:
        columns = self._columns(0)
        return cgutils.for_range(self.builder, self.builder.udiv(columns, columns.type(self.width)))

    def broadcast(self, position: int) -> Any:
        return self.spread(self._cast(position, self.types[0].dtype))

    def spread(self, scalar: Any) -> Any:
        lane = ir.IntType(32)
        one = self.builder.insert_element(self.vector(None), scalar, lane(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(lane, self.width)(None))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        shape = ir.FunctionType(self.vector, [self.vector] * 3)
        name = f"llvm.fmuladd.{self.suffix}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, shape, name), [a, b, c]
        )


def sum_of_lanes(builder: Any, values: Any) -> Any:
    """Emit the sum of a vector, by halves, so that its order is fixed."""
    lane, width = ir.IntType(32), values.type.count
    while width := width // 2:
        halves = (list(range(first, first + width)) for first in (0, width))
        masks = map(ir.VectorType(lane, width), halves)
        values = builder.fadd(*(builder.shuffle_vector(values, values, mask) for mask in masks))
    return builder.extract_element(values, lane(0))


@intrinsic
def squared_gap(_: Any, A: Any, i: Any, B: Any, j: Any) -> Any:
    """``sum((A[i] - B[j]) ** 2)``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        a, b = lanes.pointer(0, 1), lanes.pointer(2, 3)
        sums = cgutils.alloca_once_value(builder, lanes.vector(None))
        with lanes.each_line() as line:
            gap = builder.fsub(lanes.load(a, line.index), lanes.load(b, line.index))
            builder.store(lanes.multiply_add(gap, gap, builder.load(sums)), sums)
        return sum_of_lanes(builder, builder.load(sums))

    return A.dtype(A, i, B, j), emit


@intrinsic
def add_force(_: Any, F: Any, E: Any, i: Any, j: Any, weight: Any) -> Any:
    """``F[i] += weight * (E[i] - E[j])``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        force, a, b = lanes.pointer(0, 2), lanes.pointer(1, 2), lanes.pointer(1, 3)
        scale = lanes.broadcast(4)
        with lanes.each_line() as line:
            gap = builder.fsub(lanes.load(a, line.index), lanes.load(b, line.index))
            updated = lanes.multiply_add(scale, gap, lanes.load(force, line.index))
            builder.store(updated, builder.gep(force, [line.index]), align=4)
        return context.get_dummy_value()

    return types.void(F, E, i, j, weight), emit


@intrinsic
def dot_rows(_: Any, A: Any, i: Any, B: Any, j: Any) -> Any:
    """``A[i] @ B[j]``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        a, b = lanes.pointer(0, 1), lanes.pointer(2, 3)
        sums = cgutils.alloca_once_value(builder, lanes.vector(None))
        with lanes.each_line() as line:
            factors = lanes.load(a, line.index), lanes.load(b, line.index)
            builder.store(lanes.multiply_add(*factors, builder.load(sums)), sums)
        return sum_of_lanes(builder, builder.load(sums))

    return A.dtype(A, i, B, j), emit


@intrinsic
def add_row(_: Any, A: Any, i: Any, B: Any, j: Any, weight: Any) -> Any:
    """``A[i] += weight * B[j]``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        a, b, scale = lanes.pointer(0, 1), lanes.pointer(2, 3), lanes.broadcast(4)
        with lanes.each_line() as line:
            total = lanes.multiply_add(scale, lanes.load(b, line.index), lanes.load(a, line.index))
            builder.store(total, builder.gep(a, [line.index]), align=4)
        return context.get_dummy_value()

    return types.void(A, i, B, j, weight), emit


@intrinsic
def scale_row(_: Any, A: Any, i: Any, factor: Any) -> Any:
    """``A[i] *= factor``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        a, scale = lanes.pointer(0, 1), lanes.broadcast(2)
        with lanes.each_line() as line:
            scaled = builder.fmul(scale, lanes.load(a, line.index))
            builder.store(scaled, builder.gep(a, [line.index]), align=4)
        return context.get_dummy_value()

    return types.void(A, i, factor), emit


@intrinsic
def multiply(_: Any, V: Any, i: Any, M: Any, j: Any) -> Any:
    """``V[i] = V[j] @ M``, for different i and j."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, signature, args)
        result, matrix = lanes.pointer(0, 1), lanes.array(2)
        factors = builder.bitcast(lanes.pointer(0, 3), matrix.data.type)
        n_rows, n_columns = cgutils.unpack_tuple(builder, matrix.shape)
        # Four sums take turns, so that no product waits for the one before it.
        sums = [cgutils.alloca_once(builder, lanes.vector) for _ in range(4)]
        with lanes.each_line() as line:
            for slot in sums:
                builder.store(lanes.vector(None), slot)
            with cgutils.for_range(builder, n_rows) as row:
                start = builder.gep(matrix.data, [builder.mul(row.index, n_columns)])
                part = lanes.load(builder.bitcast(start, lanes.vector.as_pointer()), line.index)
                factor = lanes.spread(builder.load(builder.gep(factors, [row.index])))
                oldest, *rest = map(builder.load, sums)
                moved_up = *rest, lanes.multiply_add(factor, part, oldest)
                for value, slot in zip(moved_up, sums, strict=True):
                    builder.store(value, slot)
            a, b, c, d = map(builder.load, sums)
            total = builder.fadd(builder.fadd(builder.fadd(a, b), c), d)
            builder.store(total, builder.gep(result, [line.index]), align=4)
        return context.get_dummy_value()

    return types.void(V, i, M, j), emit


@intrinsic
def open_gates(
    _: Any,
    panel: Any,
    sides: Any,
    i: Any,
    rows: Any,
    halves: Any,
    gates: Any,
    j: Any,
    out: Any,
    mirrored: Any,
) -> Any:
    """Test `GATE_WIDTH` queries, the columns of `panel`, against `STRIP` rows from j on.

    With ``dot = panel[:, b] @ rows[j + r]`` and ``half, gate = (side[i + b] for side in sides)``,
    bit ``GATE_WIDTH * r + b`` of the words in `out` is
    ``dot - halves[j + r] >= gate or dot - half >= gates[j + r]``. The products stay in registers.
    Past the end of `rows`, row j is used again. It returns whether any bit is set, and if none
    is, `out` may be stale. Unless `mirrored`, the rows' `gates` must be shut.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, index = _Lanes(context, builder, signature, args, GATE_WIDTH), args[6].type
        n_rows, width = cgutils.unpack_tuple(builder, lanes.array(3).shape)
        numbers = [builder.add(args[6], index(r)) for r in range(STRIP)]
        numbers = [builder.select(builder.icmp_signed("<", r, n_rows), r, args[6]) for r in numbers]
        starts = [builder.gep(lanes.array(3).data, [builder.mul(r, width)]) for r in numbers]
        dots = [cgutils.alloca_once(builder, lanes.vector) for _ in starts]
        for dot in dots:
            builder.store(lanes.vector(None), dot)
        columns = builder.bitcast(lanes.array(0).data, lanes.vector.as_pointer())
        for held in spans(STRIP, _HELD_ROWS):
            with cgutils.for_range(builder, width) as loop:
                column = lanes.load(columns, loop.index)
                for start, dot in zip(starts[held], dots[held], strict=True):
                    factor = lanes.spread(builder.load(builder.gep(start, [loop.index])))
                    builder.store(lanes.multiply_add(factor, column, builder.load(dot)), dot)

        def of_queries(side: Any) -> Any:
            data = context.make_array(signature.args[1].dtype)(context, builder, side).data
            return lanes.load(builder.bitcast(builder.gep(data, [args[2]]), columns.type))

        def of_row(argument: int, number: Any) -> Any:
            return lanes.spread(builder.load(builder.gep(lanes.array(argument).data, [number])))

        def as_bits(passes: Any) -> Any:
            return builder.bitcast(passes, word)

        half, gate = map(of_queries, cgutils.unpack_tuple(builder, args[1]))
        word, sums = ir.IntType(GATE_WIDTH), [*map(builder.load, dots)]
        scores = [builder.fsub(dot, of_row(4, j)) for j, dot in zip(numbers, sums, strict=True)]
        opened = cgutils.alloca_once_value(builder, word(1))
        with builder.if_then(builder.not_(args[8])):
            # Nearly every strip is shut, and one test of its best scores shows that sooner.
            best = lanes.vector(-np.inf)
            for score in scores:
                best = builder.select(builder.fcmp_ordered(">", score, best), score, best)
            builder.store(as_bits(builder.fcmp_ordered(">=", best, gate)), opened)
        with builder.if_then(cgutils.is_true(builder, builder.load(opened))):
            words, all_bits = builder.bitcast(lanes.array(7).data, word.as_pointer()), word(0)
            for r, (number, dot, score) in enumerate(zip(numbers, sums, scores, strict=True)):
                for_query = builder.fcmp_ordered(">=", score, gate)
                for_row = builder.fcmp_ordered(">=", builder.fsub(dot, half), of_row(5, number))
                bits = as_bits(builder.or_(for_query, for_row))
                builder.store(bits, builder.gep(words, [index(r)]))
                all_bits = builder.or_(all_bits, bits)
            builder.store(all_bits, opened)
        return cgutils.is_true(builder, builder.load(opened))

    return types.boolean(
        panel, sides, types.intp, rows, halves, gates, types.intp, out, mirrored
    ), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return bits(bits), emit


@intrinsic
def prefetch_row(_: Any, A: Any, i: Any) -> Any:
    """Begin to bring ``A[i]`` into the cache. `A` may be any matrix whose rows lie in one piece."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(A)(context, builder, args[0])
        byte, word = ir.IntType(8), ir.IntType(32)
        row = context.cast(builder, args[1], i, types.intp)
        offset = builder.mul(row, builder.extract_value(array.strides, 0))
        start = builder.gep(builder.bitcast(array.data, byte.as_pointer()), [offset])
        size = builder.mul(builder.extract_value(array.shape, 1), array.itemsize)
        kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LINE_BYTES)) as (at, _):
            # The flags mean: for reading, into every level of the cache, as data.
            builder.call(fetch, [builder.gep(start, [at]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(A, i), emit
