"""Spares Triton's interpreter the work that it repeats. test_interpreter.py compares the results.

Most of its time goes to types and not to numbers. Triton still decides each question, but once.
"""

import numpy
import triton.language as tl
from triton.runtime import interpreter

from backpatch_kernels.triton_backend.target import TRITON_VERSION


def speed_up(patch):
    bind_once_a_launch(patch)
    # It works out overflow checks that it ignores outside debug mode.
    patch.setitem(vars(interpreter.interpreter_builder.options), "sanitize_overflow", False)
    if TRITON_VERSION == (3, 7):
        remember_types(patch)
        remember_promotions(patch)
        convert_zeros_at_once(patch)


def bind_once_a_launch(patch):
    """It rebinds all of Triton at every nested call. Triton's own functions bind other names."""
    bind, launch, bound = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def bind_once(function):
        package = function.__module__.partition(".")[0]
        if package in bound:
            return None
        bound.add(package)
        return bind(function)

    def launch_anew(*args, **options):
        bound.clear()
        return launch(*args, **options)

    patch.setattr(interpreter, "_patch_lang", bind_once)
    patch.setattr(interpreter.GridExecutor, "__call__", launch_anew)


def remember_types(patch):
    """A type's name spells out its elements and its shape."""
    to_numpy, numpy_types = interpreter._get_np_dtype, {}
    start_block, blocks = tl.block_type.__init__, {}
    start_tensor, tensors = tl.tensor.__init__, {}

    def numpy_type(dtype):
        if dtype.name not in numpy_types:
            numpy_types[dtype.name] = to_numpy(dtype)
        return numpy_types[dtype.name]

    def block_type(self, element_ty, shape):
        key = element_ty.name, *map(int, shape)
        if key not in blocks:
            start_block(self, element_ty, shape)
            blocks[key] = vars(self)
        self.__dict__ = blocks[key]

    def tensor(self, handle, type):
        if type.name not in tensors:
            start_tensor(self, None, type)
            tensors[type.name] = vars(self)
        self.__dict__ = {**tensors[type.name], "handle": handle}

    patch.setattr(interpreter, "_get_np_dtype", numpy_type)
    patch.setattr(tl.block_type, "__init__", block_type)
    patch.setattr(tl.tensor, "__init__", tensor)


def remember_promotions(patch):
    """Two operands get the types that they got before, and numpy broadcasts them for itself."""
    semantic = interpreter.interpreter_semantic
    promote, promoted = semantic.binary_op_type_checking_impl, {}

    def describe(operand):
        return operand.type.name if isinstance(operand, tl.tensor) else repr(operand)

    def like(example, operand):
        if not isinstance(operand, tl.tensor):
            return example
        if operand.dtype.name != example.dtype.name:
            operand = semantic.cast(operand, example.dtype)
        if operand.type.name != example.type.name:
            operand = tl.tensor(operand.handle, example.type)
        return operand

    def promote_once(left, right, *flags, **options):
        key = describe(left), describe(right), flags, *options.items()
        if key not in promoted:
            promoted[key] = promote(left, right, *flags, **options)
        examples = promoted[key]
        return like(examples[0], left), like(examples[1], right)

    patch.setattr(semantic, "binary_op_type_checking_impl", promote_once)


def convert_zeros_at_once(patch):
    """It converts a masked load's filler to bfloat16 field by field."""
    convert = interpreter._convert_float

    def convert_float(data, source, target, rounding):
        if data.view(f"uint{source.primitive_bitwidth}").any():
            return convert(data, source, target, rounding)
        return numpy.zeros(data.shape, f"uint{target.primitive_bitwidth}")

    patch.setattr(interpreter, "_convert_float", convert_float)
