//! Expressions for a thread that knows `i`, `x` and `y`. Every stored float is between -8 and 8.

use super::indices::{comparison, index, short_loop};
use super::kernel::{Binding, Kernel};
use crate::case::Arithmetic;

/// A load as an `f32` between -8 and 8.
pub fn as_float(load: String, element: &str) -> String {
    match element {
        "f32" => load,
        "f16" => format!("f32({load})"),
        _ => format!("(f32({load} % 17u) - 8.0)"),
    }
}

impl Kernel<'_> {
    /// A value to store in a buffer of `element`.
    pub fn stored(&mut self, element: &str) -> String {
        let value = self.value(self.graph.dice.pick(&[0, 1, 1, 1, 2]));
        self.convert(value, element)
    }

    pub fn convert(&mut self, value: String, element: &str) -> String {
        match element {
            "f32" => value,
            "f16" => format!("f16({value})"),
            _ => format!("(u32(({value} + 9.0) * 4096.0) * {}u)", self.graph.dice.pick(&[1, 2654435761_u32])),
        }
    }

    pub fn value(&mut self, depth: u32) -> String {
        let dice = self.graph.dice;
        if depth == 0 {
            return self.leaf();
        }
        let whole = ["wrap(A + B)", "wrap(A * B + 3.0)", "wrap(A - 3.0 * B)", "max(A, B)", "select(A, 2.0, B > 1.0)"];
        let rounded = ["(0.7 * A - 0.3 * B)", "((A + B) * 0.5)", "(A / (abs(B) + 1.0))", "min(sqrt(abs(A)), B)"];
        let approximate = ["(sin(A) * B)", "(exp(-abs(A)) + tanh(B))", "log(abs(A * B) + 1.5)"];
        let template = match self.graph.arithmetic {
            Arithmetic::Approximate if dice.percent(50) => dice.pick(&approximate),
            Arithmetic::Rounded | Arithmetic::Approximate if dice.percent(50) => dice.pick(&rounded),
            _ => dice.pick(&whole),
        };
        let (first, second) = (self.value(depth - 1), self.value(dice.roll(..depth)));
        template.replace('A', &first).replace('B', &second)
    }

    fn leaf(&mut self) -> String {
        let (graph, dice) = (self.graph, self.graph.dice);
        match (dice.roll(..100), graph.counters.is_empty()) {
            (0..3, _) => format!("f32({})", dice.roll(1..8)),
            (3..8, _) => format!("f32({} % 7u)", dice.pick(&["i", "(x + 2u * y)", "(i + n)"])),
            (8, _) => format!("f32({} % 7u)", dice.pick(&["ids.local.x", "ids.group.x", "ids.groups.x"])),
            (14, _) => format!("f32({} % 7u)", index(dice)),
            (15..19, _) => {
                let mask = dice.pick(&["x <= y", "x > y", "x + 3u > y && x < y + 2u", "!(i < w * y + y)"]);
                let load = self.load(graph.source());
                format!("select({}, {mask})", dice.pick(&["2.0, @", "@, -1.0", "@, 0.0 - @"]).replace('@', &load))
            }
            (9, _) => format!("f32({})", self.uniform("steps")),
            (10..14, false) => format!("f32({})", self.uniform(&dice.pick(&graph.counters))),
            _ => self.load(graph.source()),
        }
    }

    pub fn load(&mut self, buffer: usize) -> String {
        let (graph, dice) = (self.graph, self.graph.dice);
        if let Some(cell) = self.own_cell(buffer) {
            return as_float(cell, graph.buffers[buffer].element);
        }
        let binding = self.readable(buffer);
        let natural = match graph.buffers[binding.buffer].len {
            "1" if binding.element != "f16"
                && binding.view == graph.buffers[binding.buffer].name
                && dice.percent(30) =>
            {
                return as_float(self.uniform_of(&binding.view, binding.element), binding.element);
            }
            "1" => "0",
            "h" => dice.pick(&["y", "i / w"]),
            "w" => "x",
            "8" => dice.pick(&["i", "i", "ids.group.x", "i / 64u", "i % 8u"]),
            "len / 2" => "i / 2u",
            "2 * len" => dice.pick(&["2u * i", "2u * i + 1u"]),
            _ if dice.percent(graph.stencils) => return self.stencil(&binding),
            _ => "i",
        };
        let index = if graph.odd() { self.odd_index(&binding) } else { natural.into() };
        self.cell(&binding, &index)
    }

    fn cell(&self, binding: &Binding, index: &str) -> String {
        let member = self.graph.dice.pick(binding.layout.members());
        as_float(format!("{}[{index}]{member}", binding.name), binding.element)
    }

    fn odd_index(&mut self, binding: &Binding) -> String {
        let (graph, dice) = (self.graph, self.graph.dice);
        match (dice.roll(..10), graph.counters.last()) {
            (0, _) => format!("arrayLength(&{}) - 1u - i", binding.name),
            (1, _) => format!("(i + u32({} + 9.0) * 5u) % n", self.leaf()),
            (2, Some(_)) if dice.percent(50) => format!("i + {}", self.uniform(&format!("max({}, 0)", graph.moving()))),
            (2, Some(counter)) => format!("i + {}", self.uniform(counter)),
            (3..6, _) => index(dice),
            _ => {
                let near = ["i + 1u", "i - 1u", "i + w", "i ^ 1u", "y + 1u", "i / (w + 1u)", "i % h", "min(i, n - 2u)"];
                let far =
                    ["n - 1u - i", "x * h + y", "0", "n - 1u", "i / 2u", "2u * i", "4u * i + 3u", "x", "i * 7u % n"];
                dice.pick(&[dice.pick(&near), dice.pick(&far)]).into()
            }
        }
    }

    /// A few neighbours under one rule for the edges.
    pub fn stencil(&mut self, binding: &Binding) -> String {
        let dice = self.graph.dice;
        let (rule, is_flat) = (dice.roll(..6), dice.percent(40));
        let tap = |[dx, dy]: [i32; 2]| {
            let along = |at: &str, size: &str, by: i32| match (rule, by.abs()) {
                (_, 0) => at.to_owned(),
                (0, _) => format!("u32(clamp(i32({at}) + ({by}), 0, i32({size}) - 1))"),
                (1, far) if by < 0 => format!("(max({at}, {far}u) - {far}u)"),
                (1, far) => format!("min({at} + {far}u, {size} - 1u)"),
                (2, _) => format!("(u32(i32({at} + {size}) + ({by})) % {size})"),
                (3, far) if by < 0 => format!("select({at} - {far}u, {size} - 1u, {at} < {far}u)"),
                (3, far) => format!("select({at} + {far}u, 0u, {at} + {far}u >= {size})"),
                (_, far) => format!("({at} {} {far}u)", if by < 0 { '-' } else { '+' }),
            };
            let (column, row) = (along("x", "w", dx), along("y", "h", dy));
            let (index, inside) = match along("i", "n", dx + dy) {
                flat if is_flat => (flat.clone(), format!("{flat} < n")),
                _ => (format!("{row} * w + {column}"), format!("{column} < w && {row} < h")),
            };
            let cell = self.cell(binding, &index);
            if rule == 4 { format!("select(1.0, {cell}, {inside})") } else { cell }
        };
        let shapes: [&[[i32; 2]]; 5] = [
            &[[-1, 0], [1, 0]],
            &[[0, -1], [0, 0], [0, 1]],
            &[[-1, 0], [1, 0], [0, -1], [0, 1]],
            &[[0, 0], [1, 0], [0, 1], [1, 1]],
            &[[-2, 0], [0, 0], [1, 2]],
        ];
        format!("wrap({})", dice.pick(&shapes).iter().copied().map(tap).collect::<Vec<_>>().join(" + "))
    }

    /// Statements that leave in `v` a value which takes branches or a loop to compute.
    pub fn branching_value(&mut self) -> String {
        let (graph, dice) = (self.graph, self.graph.dice);
        let (binding, start) = (self.readable(graph.source()), self.value(0));
        let [left, right, moving] = ["i - 1u", "i + 1u", "i + j"].map(|index| self.cell(&binding, index));
        let statements = match dice.roll(..6) {
            0 => format!(
                "if (x == 0u) {{ v = {right}; }} else if (x == w - 1u) {{ v = {left}; }} else {{ v = wrap(v + {left} - {right}); }}"
            ),
            1 => format!("if (i > 0u) {{ v += {left}; }} if (i + 1u < n) {{ v += {right}; }} v = wrap(v);"),
            2 | 3 => format!("{} v = wrap(v + {moving}); }}", short_loop(dice)),
            4 => format!(
                "var kept: array<f32, 4>; kept[{} % 5u] = {left}; kept[i % 4u] += v; v = wrap(kept[1] + kept[x % 4u]);",
                index(dice)
            ),
            _ => format!("for (var j = 0u; j < 4u; j++) {{ if (v > 2.0) {{ break; }} v = wrap(v + {moving}); }}"),
        };
        format!("var v = {start}; {statements}")
    }

    pub fn condition(&mut self) -> String {
        let dice = self.graph.dice;
        let by_place = [
            "i > 0u && i < n - 1u",
            "x > 0u && y > 0u && x < w - 1u && y < h - 1u",
            "x == 0u || y == h - 1u",
            "i % 2u == 0u",
            "(x + y) % 2u == 1u",
            "i < n / 2u",
            "i >= n / 2u",
            "i != 3u",
            "i == 0u",
            "x < w - 1u",
        ];
        match (dice.roll(..10), self.graph.counters.last()) {
            (0..3, _) => format!("{} > 0.0", self.value(0)),
            (3, Some(counter)) => format!("(i + {}) % 2u == 0u", self.uniform(counter)),
            (4, _) => format!("{} < {}", dice.pick(&["2u", "i"]), self.uniform("steps")),
            (5..8, _) => comparison(dice),
            _ => dice.pick(&by_place).into(),
        }
    }
}
