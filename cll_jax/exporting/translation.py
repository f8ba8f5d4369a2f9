"""A function of JAX as a graph of ONNX, one primitive at a time.

It covers what networks use to predict. Whatever does not depend on the input is computed here and
stored. The converters that exist patch JAX and Flax from within, and lag behind their releases.
"""

import dataclasses
import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn
from onnx import helper, numpy_helper

from cll_jax._base.errors import InputError

OPSET, IR_VERSION = 18, 9

_SAME = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "pow")},
    **{name: name.capitalize() for name in ("neg", "abs", "sign", "floor", "ceil", "exp", "log")},
    **{name: name.capitalize() for name in ("sqrt", "tanh", "sin", "cos", "erf")},
    **{name: name.capitalize() for name in ("and", "or", "not")},
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p", "name"), "Identity"),
    "logistic": "Sigmoid",
}
# These are written in other primitives.
_REWRITTEN: dict[str, Callable[..., jax.Array]] = {
    "ne": lambda a, b: ~(a == b),
    "square": lambda x: x * x,
    "integer_pow": lambda x, y: jax.lax.pow(x, x.dtype.type(y)),
    "rsqrt": lambda x, **_: 1 / jax.lax.sqrt(x),
    "log1p": lambda x, **_: jax.lax.log(1 + x),
    "expm1": lambda x, **_: jax.lax.exp(x) - 1,
    "erfc": lambda x, **_: 1 - jax.lax.erf(x),
    "is_finite": lambda x: abs(x) < np.inf,
    "clamp": lambda low, x, high: jax.lax.min(jax.lax.max(x, low), high),
    "stack": lambda *xs, axis: jax.lax.concatenate(
        [jax.lax.expand_dims(x, [axis]) for x in xs], axis
    ),
}
_REDUCTIONS = {f"reduce_{name}": f"Reduce{name.capitalize()}" for name in ("sum", "max", "min")}
# The parameters under which a call keeps its own program.
_INNER = ("jaxpr", "call_jaxpr")


@dataclasses.dataclass(frozen=True)
class Node:
    """A value that depends on the input."""

    name: str
    shape: tuple[int, ...]


Value = Node | np.ndarray


def to_onnx(function: Callable[[jax.Array], jax.Array], shape: tuple[int, ...]) -> onnx.ModelProto:
    """The graph of a function from one float32 array of this shape to another."""
    traced, graph = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(shape, np.float32)), _Graph()
    (result,) = graph.run(traced, [Node("inputs", shape)])
    output = graph.add("Identity", result)
    first, last = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, each)]
        for name, each in (("inputs", shape), (output.name, result.shape))
    ]
    return helper.make_model(
        helper.make_graph(graph.nodes, "network", first, last, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


class _Graph:
    """The nodes so far. A method `on_NAME` translates the primitive of that name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Value | Sequence[int], **attributes: Any) -> Node:
        """Adds an operator. A list of whole numbers is a constant too."""
        names = []
        for value in inputs:
            names.append(value.name if isinstance(value, Node) else f"c{len(self.constants)}")
            if not isinstance(value, Node):
                array = np.asarray(value, None if hasattr(value, "dtype") else np.int64)
                self.constants.append(numpy_helper.from_array(array, names[-1]))
        self.nodes.append(helper.make_node(operator, names, [f"n{len(self.nodes)}"], **attributes))
        return Node(self.nodes[-1].output[0], ())

    def run(self, program: ClosedJaxpr | Jaxpr, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", [])
        variables = [*jaxpr.constvars, *jaxpr.invars]
        known = dict(zip(variables, [*constants, *arguments], strict=True))

        def read(atom: Any) -> Value:
            return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else known[atom]

        for equation in jaxpr.eqns:
            results = self._translate(equation, list(map(read, equation.invars)))
            for variable, value in zip(equation.outvars, results, strict=True):
                is_node = isinstance(value, Node)
                shape = getattr(variable.aval, "shape", ())
                known[variable] = Node(value.name, shape) if is_node else value
        return list(map(read, jaxpr.outvars))

    def _translate(self, equation: JaxprEqn, inputs: list[Value]) -> list[Any]:
        primitive, params = equation.primitive, equation.params
        name = primitive.name
        out: Any = equation.outvars[0].aval
        inner = next((params[key] for key in _INNER if key in params), None)
        if inner is not None and name != "scan":
            return self.run(inner, inputs)
        if not any(isinstance(value, Node) for value in inputs):
            results = primitive.bind(*inputs, **params)
            return list(results) if primitive.multiple_results else [results]
        if not primitive.multiple_results and 0 in out.shape:
            # To ONNX, a length of 0 in a shape means the length that there was before.
            return [np.zeros(out.shape, out.dtype)]
        if name == "scan":
            return self._unrolled(equation, inputs)
        if name in _SAME:
            return [self.add(_SAME[name], *inputs)]
        if name in _REDUCTIONS:
            axes = {"keepdims": 0, "noop_with_empty_axes": 1}
            return [self.add(_REDUCTIONS[name], *inputs, params["axes"], **axes)]
        if name in _REWRITTEN:
            rewritten = jax.make_jaxpr(functools.partial(_REWRITTEN[name], **params))
            return self.run(rewritten(*(atom.aval for atom in equation.invars)), inputs)
        if not hasattr(self, f"on_{name}"):
            raise _unsupported(name)
        results = getattr(self, f"on_{name}")(out, *inputs, **params)
        return results if isinstance(results, list) else [results]

    def on_reshape(self, out: Any, x: Node, dimensions: Any = None, **_: Any) -> Node:
        return self.add("Reshape", self._moved(x, dimensions or ()), out.shape)

    def on_squeeze(self, out: Any, x: Node, **_: Any) -> Node:
        return self.on_reshape(out, x)

    def on_transpose(self, out: Any, x: Node, permutation: Sequence[int], **_: Any) -> Value:
        return self._moved(x, permutation)

    def on_broadcast_in_dim(self, out: Any, x: Node, broadcast_dimensions: Any, **_: Any) -> Node:
        shape = np.ones(len(out.shape), np.int64)
        shape[list(broadcast_dimensions)] = x.shape
        return self.add("Expand", self.add("Reshape", x, shape), out.shape)

    def on_convert_element_type(self, out: Any, x: Node, **_: Any) -> Node:
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(out.dtype))

    def on_select_n(self, out: Any, which: Value, *cases: Value) -> Node:
        if len(cases) != 2:
            raise _unsupported("select_n")
        return self.add("Where", which, *cases[::-1])

    def on_concatenate(self, out: Any, *parts: Value, dimension: int) -> Node:
        return self.add("Concat", *parts, axis=dimension)

    def on_split(self, out: Any, x: Node, sizes: Sequence[int], axis: int) -> list[Node]:
        ends = zip(np.cumsum(sizes), sizes, strict=True)
        return [self.add("Slice", x, [end - size], [end], [axis]) for end, size in ends]

    def on_slice(
        self, out: Any, x: Node, start_indices: Any, limit_indices: Any, strides: Any
    ) -> Node:
        steps = strides or [1] * len(x.shape)
        return self.add("Slice", x, start_indices, limit_indices, range(len(x.shape)), steps)

    def on_rev(self, out: Any, x: Node, dimensions: Sequence[int]) -> Node:
        back = [-1] * len(dimensions)
        return self.add("Slice", x, back, [-(2**62)] * len(back), dimensions, back)

    def on_pad(self, out: Any, x: Node, value: Value, padding_config: Any) -> Node:
        before, after, between = zip(*padding_config, strict=True)
        if any(between):
            raise _unsupported("pad")
        return self.add("Pad", x, [*before, *after], value)

    def on_gather(self, out: Any, x: Value, indices: Value, **params: Any) -> Value:
        """Only the form of `jnp.take`, which picks along one axis."""
        numbers, (axis, *further) = (
            params["dimension_numbers"],
            params["dimension_numbers"].start_index_map,
        )
        picked = range(axis, axis + len(indices.shape) - 1)
        whole = tuple(at for at in range(len(out.shape)) if at not in picked)
        sizes = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        if further or (numbers.offset_dims, tuple(params["slice_sizes"])) != (whole, sizes):
            raise _unsupported("gather")
        return self.add("Gather", x, self.add("Reshape", indices, indices.shape[:-1]), axis=axis)

    def on_dot_general(
        self, out: Any, a: Value, b: Value, dimension_numbers: Any, **_: Any
    ) -> Node:
        (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
        left, right = string.ascii_lowercase[: len(a.shape)], [*"nopqrstuvwxyz"[: len(b.shape)]]
        for in_a, in_b in zip([*summed_a, *batch_a], [*summed_b, *batch_b], strict=True):
            right[in_b] = left[in_a]
        free = [letter for letter in [*left, *right] if (letter in left) != (letter in right)]
        result = "".join([*(left[axis] for axis in batch_a), *free])
        return self.add("Einsum", a, b, equation=f"{left},{''.join(right)}->{result}")

    def on_conv_general_dilated(self, out: Any, x: Value, kernel: Value, **params: Any) -> Value:
        of_input, of_kernel, of_output = params["dimension_numbers"]
        if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
            raise _unsupported("a transposed convolution")
        result = self.add(
            "Conv",
            self._moved(x, of_input),
            self._moved(kernel, of_kernel),
            strides=params["window_strides"],
            pads=np.transpose(params["padding"]).ravel().tolist(),
            dilations=params["rhs_dilation"],
            group=params["feature_group_count"],
        )
        return self._moved(result, np.argsort(of_output).tolist())

    def on_reduce_window_max(self, out: Any, x: Node, **params: Any) -> Value:
        return self._pooled("MaxPool", x, params)

    def on_reduce_window_sum(self, out: Any, x: Node, **params: Any) -> Value:
        means = self._pooled("AveragePool", x, params, count_include_pad=1)
        return self.add("Mul", means, np.array(np.prod(params["window_dimensions"]), out.dtype))

    def _unrolled(self, scan: JaxprEqn, inputs: list[Value]) -> list[Value]:
        """What is scanned over, or stacked, has one more axis outside the loop than inside."""
        jaxpr, length = scan.params["jaxpr"], scan.params["length"]
        whole, carried = (
            sum(outer.aval.shape == inner.shape for outer, inner in zip(*pair, strict=True))
            for pair in ((scan.invars, jaxpr.in_avals), (scan.outvars, jaxpr.out_avals))
        )
        fixed = whole - carried
        carry, steps = list(inputs[fixed:whole]), {}
        for step in range(length)[:: -1 if scan.params["reverse"] else 1]:
            sliced = [
                Node(self.add("Gather", x, np.array(step)).name, x.shape[1:])
                if isinstance(x, Node)
                else np.asarray(x[step])
                for x in inputs[whole:]
            ]
            results = self.run(jaxpr, [*inputs[:fixed], *carry, *sliced])
            carry = results[:carried]
            steps[step] = [self.add("Unsqueeze", each, [0]) for each in results[carried:]]
        by_output = zip(*(steps[step] for step in range(length)), strict=True)
        return [*carry, *(self.add("Concat", *parts, axis=0) for parts in by_output)]

    def _pooled(self, operator: str, x: Node, params: dict[str, Any], **more: int) -> Value:
        """Pools images whose channels come last."""
        window, rank = params["window_dimensions"], len(x.shape)
        dilations = {*params["base_dilation"], *params["window_dilation"]}
        if rank < 3 or {window[0], window[-1], *dilations} != {1}:
            raise _unsupported("this kind of pooling")
        pooled = self.add(
            operator,
            self._moved(x, [0, rank - 1, *range(1, rank - 1)]),
            kernel_shape=window[1:-1],
            strides=params["window_strides"][1:-1],
            pads=np.transpose(params["padding"][1:-1]).ravel().tolist(),
            **more,
        )
        return self._moved(pooled, [0, *range(2, rank), 1])

    def _moved(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self.add("Transpose", x, perm=list(order))


def _unsupported(operation: str) -> InputError:
    return InputError(f"The model uses {operation}, which cannot be exported to ONNX.")
