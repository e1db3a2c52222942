//! Nodes that meet all but one condition of some rule. Chance alone seldom puts them together.

use super::Generator;
use super::kernel::{Kernel, Layout};
use super::spellings::{VISITS, fill_in};
use super::transfers::copy;
use crate::case::Node;

impl Generator<'_> {
    pub(super) fn lure(&mut self) -> Vec<Node> {
        let role = self.dice.pick(&["state", "output", "temp"]);
        let target = self.declare("f32", "len", role);
        let mut nodes = match self.dice.roll(..7) {
            // Each pass of a thread's loop reads what the one before it stored.
            0 => vec![self.stores(target, "groups = [1]", "for (var i = id.x; i < n; i += 4u) { @ }", "i", "i - 4u")],
            1 => vec![self.stores(target, "threads = ['#']", "let i = id.x; @", "2u * i", "n")],
            2 => self.chained_copies(),
            3 => {
                let size = self.dice.pick(&[4, 16]);
                let first = self.shared_tile(size);
                let stencils = std::mem::replace(&mut self.stencils, 80);
                let second = self.shared_tile(size);
                self.stencils = stencils;
                vec![first, second]
            }
            // The same, where the passes are few enough for each to get a thread.
            4 => {
                let body = "for (var k = 0u; k < 4u; k++) { let i = 4u * id.x + k; @ }";
                let read = self.dice.pick(&["i", "i ^ 1u", "4u * id.x"]);
                vec![self.stores(target, "threads = ['(# + 3) / 4']", body, "i", read)]
            }
            // A sum that may stop before the last of the elements that were just stored.
            5 => {
                let first = self.stores(target, "threads = ['#']", "let i = id.x; @", "i", "i");
                self.written.push(target);
                vec![first, self.reduction(16, VISITS, "n", "8")]
            }
            _ => vec![self.through_storage()],
        };
        let result = self.declare("f32", "len", "output");
        nodes.push(self.elementwise(result));
        nodes
    }

    fn stores(&mut self, target: usize, grid: &str, body: &str, written: &str, read: &'static str) -> Node {
        let mut kernel = Kernel::new(self);
        let to = kernel.claim(target, Layout::Scalar, Some(read)).name;
        let work = format!("{to}[{written}] = wrap({} + {});", kernel.load(target), kernel.value(0));
        let finished = kernel.finish("4", grid, "len", fill_in(body, &work));
        self.launch(finished)
    }

    /// Copies of adjacent ranges, each of which may read what the one before it wrote.
    fn chained_copies(&mut self) -> Vec<Node> {
        let (buffer, dice) = (self.declare("f32", "len", "state"), self.dice);
        self.written.push(buffer);
        let piece = |at: u32| format!("{}[len / 4 * {at}..len / 4 * {}]", self.buffers[buffer].name, at + 1);
        let (by, order, is_upwards) = (dice.pick(&[1, 1, 2]), dice.pick(&[[0, 1], [1, 0]]), dice.percent(50));
        let shift = |at| if is_upwards { copy(&piece(at), &piece(at + by)) } else { copy(&piece(at + by), &piece(at)) };
        order.map(shift).into()
    }

    /// A step that stores to only some cells of `next`, and perhaps changes `field` as well, before the copy back.
    pub(super) fn partial_step(&mut self) -> Vec<Node> {
        let (field, next) = (self.declare("f32", "len", "state"), self.declare("f32", "len", self.role()));
        let mut kernel = Kernel::new(self);
        let to = kernel.claim(next, Layout::Scalar, None).name;
        let from = kernel.bind(field, self.buffers[field].name.clone(), Layout::Scalar);
        let condition = self.dice.pick(&["i > 1u", "x > 0u && y > 0u", "$[i] > 0.0"]).replace('$', &from.name);
        let work = format!("if ({condition}) {{ {to}[i] = wrap({} + 1.0); }}", kernel.stencil(&from));
        let finished = kernel.finish("16", "threads = ['#']", "len", fill_in("let i = id.x; if (i < n) { @ }", &work));
        let mut body = vec![self.launch(finished), self.copy(next, field)];
        if self.dice.percent(50) {
            body.push(self.stores(field, "threads = ['#']", "let i = id.x; if (i < n) { @ }", "i", "i"));
        }
        self.written.push(field);
        body
    }
}
