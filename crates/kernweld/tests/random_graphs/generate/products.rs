//! Matrix products, with the kernels that make their factors and those that read their results.
//!
//! The factors are small whole numbers, so each device's order of addition gives the same sums.

use super::Generator;
use super::kernel::{Kernel, Layout};
use super::spellings::fill_in;
use crate::case::{Buffer, Node};

impl Generator<'_> {
    pub(super) fn product(&mut self) -> Vec<Node> {
        let dice = self.dice;
        let (len, m, n) = dice.pick(&[
            ("len", "h", "w"),
            ("len", "h", "w"),
            ("len", "h", "w"),
            ("2 * len", "2, h", "w"),
            ("h", "h", "1"),
            ("w", "1", "w"),
        ]);
        let (k, is_float) = (dice.pick(&["1", "4", "7", "20", "33"]), dice.percent(40));
        let (batch, m) = m.strip_prefix("2, ").map_or(([1, 1], m), |m| (dice.pick(&[[2, 2], [2, 1], [1, 2]]), m));
        let mut nodes = Vec::new();
        let mut args = String::new();
        for (role, count, mut sides) in [("a", batch[0], [m, k]), ("b", batch[1], [k, n])] {
            let element = if is_float { dice.pick(&["f32", "f32", "f16"]) } else { "u32" };
            let (has_flag, is_turned) = (dice.percent(40), count == 1 && dice.percent(25));
            if has_flag != is_turned {
                sides.reverse();
            }
            let mut name = self.operand(element, format!("{count}, '{}', '{}'", sides[0], sides[1]));
            nodes.push(self.whole_numbers(&name, element, &format!("{count} * {} * {}", sides[0], sides[1])));
            if is_turned {
                let turned = self.operand(element, format!("'{}', '{}'", sides[1], sides[0]));
                nodes
                    .push(Node::Plain(format!("op = 'transpose', args = {{ input = '{name}', output = '{turned}' }}")));
                name = turned;
            }
            args += &format!("{role} = '{name}', transpose_{role} = {has_flag}, ");
        }
        let multiply = |output: &str| Node::Plain(format!("op = 'matmul', args = {{ {args}output = '{output}' }}"));
        let target = self.target_of(if is_float { "f32" } else { "u32" }, len);
        if is_float {
            // Other kernels count on small floats, and a library may give either zero.
            let sums = self.operand("f32", format!("'{len}'"));
            let mut kernel = Kernel::new(self);
            let (input, output) = (kernel.operand(&sums, "f32"), kernel.claim(target, Layout::Scalar, Some("i")));
            let body = format!("let i = id.x; if (i < n) {{ {}[i] = wrap({input}[i] + 1.0); }}", output.name);
            let finished = kernel.finish("64", "threads = ['#']", len, body);
            nodes.extend([multiply(&sums), self.launch(finished)]);
        } else {
            nodes.push(multiply(&self.buffers[target].name));
            self.written.push(target);
        }
        if dice.percent(70) {
            let next = if dice.percent(30) { target } else { self.target_of(self.element(), len) };
            nodes.push(self.elementwise(next));
        }
        nodes
    }

    /// A temporary that only a product and its own kernels use.
    fn operand(&mut self, element: &'static str, shape: String) -> String {
        let name = self.name("operand");
        self.operands.push(Buffer { name: name.clone(), element, len: "", role: "temp", shape });
        name
    }

    fn whole_numbers(&mut self, operand: &str, element: &'static str, count: &str) -> Node {
        let mut kernel = Kernel::new(self);
        let (output, value) = (kernel.operand(operand, element), kernel.value(0));
        let work = format!("if (i < n) {{ {output}[i] = {}; }}", kernel.convert(format!("floor({value})"), element));
        let finished = kernel.finish("64", "threads = ['#']", count, fill_in("let i = id.x; @", &work));
        self.launch(finished)
    }
}
