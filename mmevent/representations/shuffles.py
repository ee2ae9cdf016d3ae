"""Moving a row of bytes 16 at a time, with instructions that Numba does not choose by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mmevent.events.packed import kernel
from mmevent.representations.geometry import BLANK

BLOCK = 16
# The fields of one block of a plan: where it writes, where it reads, then a byte order and each byte's ceiling.
TARGET, SOURCE = 0, 1
_ORDER, _CEILING = 0, BLOCK
_VECTOR = ir.VectorType(ir.IntType(8), BLOCK)


def _address(context: Any, builder: Any, signature: Any, args: Any, array: int, extra: int = 0) -> Any:
    """Point at a block of the argument number ``array``. The argument after it is the offset."""
    data = context.make_array(signature.args[array])(context, builder, args[array]).data
    offset = builder.add(args[array + 1], args[array + 1].type(extra))
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _shuffled(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba cannot vectorise an indexed load. Spelled like this, LLVM emits one byte shuffle where the CPU has one."""
    values = builder.load(_address(context, builder, signature, args, 2), align=1)
    order = builder.load(_address(context, builder, signature, args, 4, _ORDER), align=1)
    ceiling = builder.load(_address(context, builder, signature, args, 4, _CEILING), align=1)
    result = ir.Constant(_VECTOR, ir.Undefined)
    for lane in map(ir.IntType(32), range(BLOCK)):
        value = builder.extract_element(values, builder.extract_element(order, lane))
        result = builder.insert_element(result, value, lane)
    return builder.select(builder.icmp_unsigned('<', result, ceiling), result, ceiling)


@intrinsic
def shuffle_block(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, plan: Any, plan_at: Any) -> Any:
    """Do ``target[target_at + k] = min(source[source_at + order[k]], ceiling[k])`` for 16 bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, 0)
        builder.store(_shuffled(context, builder, signature, args), address, align=1)

    return types.void(target, types.int64, source, types.int64, plan, types.int64), generate


@intrinsic
def stream_block(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, plan: Any, plan_at: Any) -> Any:
    """Do as ``shuffle_block``, but write past the CPU's cache. The target's address must be a multiple of 16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, 0)
        store = builder.store(_shuffled(context, builder, signature, args), address, align=BLOCK)
        store.set_metadata('nontemporal', builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(target, types.int64, source, types.int64, plan, types.int64), generate


@intrinsic
def finish_streaming(_: Any) -> Any:
    """Wait until other threads and processes see all that ``stream_block`` has written."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence('seq_cst')

    return types.void(), generate


@kernel
def plan_row(columns: np.ndarray, source_width: int, ceiling: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Cover a row with blocks that each read 16 neighbouring bytes. Also gives the first byte left uncovered."""
    places = np.zeros((len(columns), 2), np.int64)
    shuffles = np.zeros((len(columns), 2 * BLOCK), np.uint8)
    count = start = 0
    while start + BLOCK <= len(columns) and source_width >= BLOCK:
        low, high, length = source_width, -1, 0
        while length < BLOCK:
            column = columns[start + length]
            if column != BLANK:
                if max(high, column) - min(low, column) >= BLOCK:
                    break
                low, high = min(low, column), max(high, column)
            length += 1
        low = min(low, source_width - BLOCK)
        places[count, TARGET], places[count, SOURCE] = start, low
        for k in range(length):
            if columns[start + k] != BLANK:
                shuffles[count, _ORDER + k] = columns[start + k] - low
                shuffles[count, _CEILING + k] = ceiling
        count += 1
        start += length  # The next block overwrites the rest of this one.
    return places[:count], shuffles[:count].ravel(), start
