"""Makes a call of a `jit` function one node of `torch.autograd`. It is imported only once a tensor requires that."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from ._adjoints import STORES_TO_ALIAS, differentiate, is_leaf
from ._gradients import WEIGHTS, kept, wrapped
from ._jit import Function
from ._libraries import is_array
from ._surroundings import Surroundings, without_draws
from ._trees import taken_apart, unflatten
from .errors import InputError, UnsupportedError

torch = sys.modules["torch"]


@dataclass
class _Call:
    function: Function
    structure: Any
    #: The leaves that the function stores to. The node has their new contents as outputs, after the results.
    written: tuple[int, ...]
    form: Any = None


def _detached(leaves: Any) -> list[Any]:
    return [it.detach() if torch.is_tensor(it) else it for it in leaves]


def call(function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    structure, leaves = taken_apart((arguments, keywords), is_leaf)
    # Gradients are still on here, so this refuses a tensor that needs one and is no argument.
    entry = function._find(*unflatten(structure, iter(_detached(leaves))))[0]
    if entry.stores_to_alias:
        raise InputError(STORES_TO_ALIAS)
    if not all(at < len(leaves) and torch.is_tensor(leaves[at]) for at in entry.written):
        raise UnsupportedError("under autograd, a function can store only to tensors that are its arguments")
    for at in entry.written:
        if any(it is not None and it.is_leaf and it.requires_grad for it in (leaves[at], leaves[at]._base)):
            raise InputError("this function stores to a leaf tensor that requires a gradient. Give its `clone()`")

    # PyTorch notices later stores to the tensors that a node saves, but not to other arrays.
    inputs = [it if torch.is_tensor(it) and at not in entry.written else kept(it) for at, it in enumerate(leaves)]
    own = _Call(function, structure, entry.written)
    outputs = _Node.apply(own, *inputs)
    count = len(outputs) - len(own.written)
    for at, new in zip(own.written, outputs[count:], strict=True):
        leaves[at].copy_(new)
    form, sources = own.form
    return unflatten(form, (outputs[at] if source is None else leaves[source] for at, source in enumerate(sources)))


class _Node(torch.autograd.Function):  # type: ignore[name-defined, misc]
    @staticmethod
    def forward(context: Any, own: _Call, *inputs: Any) -> tuple[Any, ...]:
        leaves = [it.clone() if at in own.written else it for at, it in enumerate(inputs)]
        arguments, keywords = unflatten(own.structure, iter(leaves))
        form, results = taken_apart(own.function(*arguments, **keywords), is_array)
        # An argument that is returned is the caller's own object, and so no output of the node.
        sources = [next((at for at, leaf in enumerate(leaves) if leaf is it), None) for it in results]
        outputs = [it if source is None else None for it, source in zip(results, sources, strict=True)]
        if not all(it is None or torch.is_tensor(it) for it in outputs):
            raise UnsupportedError("these results are not tensors, and would lose a gradient. Give only tensors")
        own.form = form, sources
        context.own, context.watched = own, Surroundings(own.function, arguments, keywords)
        context.others = [None if torch.is_tensor(it) else it for it in inputs]
        context.save_for_backward(*(it if torch.is_tensor(it) else None for it in inputs))
        context.set_materialize_grads(False)
        return (*outputs, *(leaves[at] for at in own.written))

    @staticmethod
    def backward(context: Any, *weights: Any) -> tuple[Any, ...]:
        own = context.own
        leaves = [other if it is None else it for it, other in zip(context.saved_tensors, context.others, strict=True)]
        context.watched.require_unchanged()
        chosen = tuple(at for at, is_needed in enumerate(context.needs_input_grad[1:]) if is_needed)
        arguments, keywords = unflatten(own.structure, iter(leaves))
        # The weights come last, under a name that the keywords of a backward pass do not have already.
        keywords[f"{WEIGHTS} {len(keywords)}"] = weights
        found = wrapped(_backward, own.function, chosen, own.written)(*arguments, **keywords)
        by_leaf = dict(zip(chosen, found, strict=True))
        return (None, *map(by_leaf.get, range(len(leaves))))


def _backward(
    function: Function,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    chosen: tuple[int, ...],
    written: tuple[int, ...],
) -> list[Any]:
    weights = keywords.popitem()[1]

    def outputs(*arguments: Any, **keywords: Any) -> list[Any]:
        leaves = taken_apart((arguments, keywords), is_leaf)[1]
        return taken_apart(function(*arguments, **keywords), is_array)[1] + [leaves[at] for at in written]

    def seeds(results: list[Any]) -> list[tuple[Any, Any]]:
        return [pair for pair in zip(results, weights, strict=True) if pair[1] is not None]

    with without_draws(function, arguments, keywords):
        return differentiate(outputs, (arguments, keywords), chosen, seeds, None)[1]
