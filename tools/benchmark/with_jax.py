"""JAX as a contestant: one `jit` of the whole run, with loops by `fori_loop` and the states donated."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from benchmark.library import SCRATCH, Library, Prepared
from benchmark.outcome import Failure
from workload import Arrays, Workload


class Jax(Library):
    def __init__(self, device: str) -> None:
        if device == "cuda" and jax.devices()[0].platform == "cpu":
            raise Failure("JAX sees no GPU")
        jax.block_until_ready(jnp.ones(64) + 1)
        self.device, self.description = device, f"JAX {jax.__version__}"

    def compile(self, peer: str, workload: Workload, inputs: Arrays) -> Any:
        reference, sizes = workload.reference, workload.sizes | {"scratch": SCRATCH[self.device, True]}
        fixed = {name: jax.ShapeDtypeStruct(array.shape, array.dtype) for name, array in inputs.items()}
        state = {name: fixed.pop(name) for name in workload.buffers("state")}

        def whole_run(state: dict[str, Any], fixed: dict[str, Any]) -> Any:
            arrays = state | fixed
            if not hasattr(reference, "step"):
                return reference.compute(jnp, arrays, sizes)
            last = jax.lax.fori_loop(
                0,
                sizes["steps"],
                lambda _, carried: reference.step(jnp, carried, arrays, sizes),
                reference.start(jnp, arrays, sizes),
                unroll=2 if peer == "jax-unroll" else 1,  # two steps a pass spare XLA a copy of the state
            )
            return reference.finish(last)

        return jax.jit(whole_run, donate_argnums=0).lower(state, fixed).compile()

    def prepare(self, peer: str, compiled: Any, workload: Workload, inputs: Arrays) -> Prepared:
        state_names = workload.buffers("state")
        fixed = {name: jax.device_put(array) for name, array in inputs.items() if name not in state_names}
        state: dict[str, Any] = {}

        def call() -> dict[str, Any]:
            results: dict[str, Any] = compiled(state, fixed)
            state.update({name: results[name] for name in state_names})
            return results

        def reset() -> None:
            # On the CPU an array may share NumPy's memory, and these are given away.
            for name in state_names:
                state[name] = jax.device_put(inputs[name].copy() if self.device == "cpu" else inputs[name])
            self.wait(state)

        reset()
        self.wait(fixed)
        return call, reset

    def wait(self, results: dict[str, Any]) -> dict[str, Any]:
        jax.block_until_ready(results)
        return results

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)
