//! Launches in which a thread or a workgroup owns several cells, and may use them in any order.

use super::Generator;
use super::indices::{comparison, short_loop};
use super::kernel::{Kernel, Layout};
use super::spellings::fill_in;
use super::values::as_float;
use crate::case::Node;

impl Generator<'_> {
    /// Each thread owns a few cells: a run of them, or one in each part of the buffer.
    pub(super) fn several_cells(&mut self) -> Node {
        let (target, dice) = (self.target(), self.dice);
        let (cells, count) =
            dice.pick(&[(2, "len / 2"), (2, "(len + 1) / 2"), (3, "len / 3"), (4, "len / 4"), (12, "len / 12 + 1")]);
        let cell = dice.pick(&[
            "i * %%u + #",
            "i * %%u + #",
            "# * n + i",
            "i * %%u + %%u - 1u - #",
            "i * %%u + # + 1u",
            "i * (%%u + 1u) + #",
        ]);
        let cell = cell.replace("%%", &cells.to_string());
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Scalar, Some("own"));
        let mut statement = |position: &str| {
            let own = cell.replace('#', &format!("{}u", dice.roll(..cells)));
            format!("{{ let own = {own}; {} }} ", kernel.statement(&output, &cell.replace('#', position)))
        };
        let work = match dice.roll(..4) {
            0 => format!("for (var j = 0u; j < {cells}u; j++) {{ {} }}", statement("j")),
            1 => format!("{} if (j < {cells}u) {{ {} }} }}", short_loop(dice), statement("j")),
            2 if cells < 12 => (0..cells).map(|position| statement(&format!("{position}u"))).collect(),
            _ => (0..dice.roll(1..4)).map(|_| statement(&format!("{}u", dice.roll(..cells)))).collect(),
        };
        let finished = kernel.finish("16", "threads = ['#']", count, fill_in("let i = id.x; if (i < n) { @ }", &work));
        self.launch(finished)
    }

    /// Stores to each `vec3` of a new buffer, which leaves only padding to its zeroing.
    pub(super) fn padded(&mut self) -> Node {
        let target = self.declare("f32", "4 * len", self.role());
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Vec3, None);
        let work = format!("{}[i] = vec3f(wrap({}), 1.0, 2.0);", output.name, kernel.value(0));
        let finished = kernel.finish("16", "threads = ['#']", "n", fill_in("let i = id.x; if (i < n) { @ }", &work));
        self.launch(finished)
    }

    /// Reads one part of a buffer and writes another.
    pub(super) fn within_one_buffer(&mut self) -> Node {
        let (target, dice) = (self.target_of(self.element(), "len"), self.dice);
        let (read, written) = dice.pick(&[
            ("i", "n + i"),
            ("2u * n - 1u - i", "i"),
            ("2u * i + 1u", "2u * i"),
            ("2u * i + 2u", "2u * i + 1u"),
            ("2u * i - 1u", "2u * i"),
            ("0", "i + 1u"),
        ]);
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Scalar, Some(read));
        let value = format!("wrap({} + {})", kernel.load(target), kernel.value(0));
        let work = format!("{}[{written}] = {};", output.name, kernel.convert(value, output.element));
        let finished =
            kernel.finish("16", "threads = ['#']", "len / 2", fill_in("let i = id.x; if (i < n) { @ }", &work));
        self.launch(finished)
    }

    /// Threads of a workgroup exchange values through a buffer, with a barrier between.
    pub(super) fn through_storage(&mut self) -> Node {
        let (first, second, dice) = (self.target(), self.target(), self.dice);
        let (workgroup, grid, ids) = dice.pick(&[
            ("16", "threads = ['#']", "let i = id.x; let partner = i ^ 5u;"),
            ("4", "threads = ['#']", "let i = id.x; let partner = ids.group.x * 4u;"),
            (
                "4, 4",
                "threads = ['w', 'h']",
                "let x = id.x; let y = id.y; let i = y * w + x; let partner = (y ^ 1u) * w + x;",
            ),
        ]);
        let mut kernel = Kernel::new(self);
        let shared = kernel.claim(first, Layout::Scalar, Some("i"));
        let output = if second == first { shared.clone() } else { kernel.claim(second, Layout::Scalar, Some("i")) };
        let inside = if self.odd() { format!("x < w && {}", comparison(dice)) } else { "x < w".into() };
        let (store, seen) =
            (kernel.statement(&shared, "i"), as_float(format!("{}[partner]", shared.name), shared.element));
        let work = format!(
            "if ({inside}) {{ {store} }} storageBarrier(); var seen = 0.0; if (x < w) {{ seen = {seen}; }} storageBarrier();\n        \
             if (x < w && i < n) {{ {}[i] = {}; }}",
            output.name,
            kernel.convert("seen".into(), output.element)
        );
        let finished = kernel.finish(workgroup, grid, "n", fill_in(&format!("{ids} @"), &work));
        self.launch(finished)
    }
}
