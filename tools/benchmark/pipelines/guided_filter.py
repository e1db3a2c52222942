"""The whole filter is one pipeline. Each box mean goes down the columns first, so only its source keeps many rows."""

from benchmark.halide_program import Expr, Func, Program, Schedule, clamped, x, y

AXES = [x, y]
SCHEDULES = [Schedule(256), Schedule(128, 256), Schedule(None)]


def build(p: Program) -> None:
    w, h, radius = p.sizes["w"], p.sizes["h"], p.reference.RADIUS
    taps = range(-radius, radius + 1)

    def box_means(*sources: Func) -> list[Expr]:
        padded = [clamped(f, w, h) for f in sources]
        columns = p.stages_together(*(sum(f[x, y + k] for k in taps) for f in padded))
        return [sum(f[x + k, y] for k in taps) / len(taps) ** 2 for f in columns]

    def smooth(guide: Func, image: Func) -> list[Expr]:
        products = p.inline(guide[x, y] * guide[x, y]), p.inline(guide[x, y] * image[x, y])
        mean_i, mean_p, mean_ii, mean_ip = box_means(guide, image, *products)
        a = (mean_ip - mean_i * mean_p) / (mean_ii - mean_i * mean_i + p.params["epsilon"])
        mean_a, mean_b = box_means(*p.stages_together(a, mean_p - a * mean_i))
        return [mean_b + mean_a * guide[x, y]]

    p.outputs["filtered"] = p.call(smooth, p.input("guide"), p.input("image"))
