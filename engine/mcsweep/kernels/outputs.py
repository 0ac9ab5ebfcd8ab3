"""The call, from a stage's kernel, of each of its outputs' writers."""

from typing import Any

from numba import types

from mcsweep.kernels.driver import OUTPUT_SIZE, Call, load_output
from mcsweep.kernels.writers import write_numbers, write_true_number, writer_for
from mcsweep.native.intrinsics import Floats, Words, address_of, at
from mcsweep.native.packing import size_of
from mcsweep.native.routines import inline, routine, try_address

MOST_INLINED = 4
_write_numbers_inline = inline(write_numbers.function)


@routine
def _call_writers(
    outputs: Words, count: int, values: Words, rows: Floats, memos: Floats, levels: Floats, first: int, level_count: int
) -> int:
    for index in range(count):
        output = load_output(at(outputs, index * OUTPUT_SIZE))
        if address_of(output.target) and (output.defined_at < 0 or values[output.defined_at]):
            arguments = at(values, output.value_at), output.form, output.target, rows, memos, levels, first, level_count
            error = try_address(output.writer, arguments)
            if error:
                return error
    return 0


def output_writer(kinds: list[Any], count: int) -> Any:
    """A function that writes the last `count` of a stage's packed values, of these types, and returns an error code.

    For a few truths or Estimates with no arrays, the writer is inlined, where most of its tests fold away.
    """
    outputs, start = kinds[len(kinds) - count :], sum(map(size_of, kinds[: len(kinds) - count]))
    are_truths = all(kind == types.float64 for kind in outputs)
    are_numbers = all(
        isinstance(kind, types.Optional) and writer_for(kind.type)[0] is write_numbers for kind in outputs
    )
    write, size = (write_true_number, 1) if are_truths else (_write_numbers_inline, size_of(outputs[0]))

    def by_address(call: Call, values: Words, rows: Floats, memos: Floats, first: int, level_count: int) -> int:
        return _call_writers(call.outputs, call.output_count, values, rows, memos, call.levels, first, level_count)

    def inlined(call: Call, values: Words, rows: Floats, memos: Floats, first: int, level_count: int) -> int:
        for index in range(count):
            output, value = load_output(at(call.outputs, index * OUTPUT_SIZE)), at(values, start + index * size)
            if address_of(output.target) and (are_truths or value[size - 1]):
                write(value, output.form, output.target, rows, memos, call.levels, first, level_count)
        return 0

    return inline(inlined if (are_truths or are_numbers) and count <= MOST_INLINED else by_address)
