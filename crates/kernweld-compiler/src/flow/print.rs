//! A flow as text, to see what each pass has done.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Body, Control, Count, Counter, Extent, Flow, Item, Task};
use crate::Id;

/// Prints one flow again and again. Each kernel is shown once, and after that only named.
#[derive(Default)]
pub struct Printer {
    /// The number of each kernel that has been printed, by its body's address. Each body is kept alive, so that no
    /// other can get that address.
    kernels: FxHashMap<*const Body, (usize, Arc<Body>)>,
    /// The items as they were last printed.
    last: String,
    pub text: String,
}

impl Printer {
    /// It prints nothing if the flow is as it was.
    pub fn print(&mut self, title: &str, flow: &Flow) {
        let (mut items, mut new_kernels) = (String::new(), String::new());
        self.items(&flow.items, flow, "", [&mut items, &mut new_kernels]);
        if items != self.last {
            _ = write!(self.text, "== {title}\n{items}{new_kernels}\n");
            self.last = items;
        }
    }

    fn items(&mut self, items: &[Item], flow: &Flow, indent: &str, [text, kernels]: [&mut String; 2]) {
        for item in items {
            _ = match item {
                Item::Barrier => writeln!(text, "{indent}barrier"),
                Item::Task(task) => writeln!(text, "{indent}{}", self.task(task, flow, kernels)),
                Item::Loop(repeat) => {
                    let head = match repeat.control {
                        Control::Setup => "set-up".into(),
                        Control::Branch => format!("when {}", extent(repeat.count, flow)),
                        Control::Repeat | Control::Remainder => format!("repeat {}", extent(repeat.count, flow)),
                    };
                    let until = repeat.until.map(|flag| format!(", until {}", extent(Count::Stored(flag), flow)));
                    let counter = repeat.counter.map(|counter| match counter {
                        Counter::Value(slot) => format!(", counting with {}", extent(Count::Param(slot), flow)),
                        Counter::Stored(cell) => format!(", counting with {}", extent(Count::Stored(cell), flow)),
                    });
                    let written =
                        writeln!(text, "{indent}{head}{}{}", until.unwrap_or_default(), counter.unwrap_or_default());
                    self.items(&repeat.body, flow, &format!("{indent}    "), [text, kernels]);
                    written
                }
            };
        }
    }

    /// A kernel that is new is added to `kernels`.
    fn task(&mut self, task: &Task, flow: &Flow, kernels: &mut String) -> String {
        let next = self.kernels.len();
        let (number, _) = self.kernels.entry(Arc::as_ptr(&task.body)).or_insert_with(|| {
            _ = write!(kernels, "\nkernel {next}: {}", task.body.kernel);
            (next, Arc::clone(&task.body))
        });
        let buffers: Vec<&str> = task.buffers.iter().map(|&buffer| &*flow.buffers[buffer].name).collect();
        let grid = task.body.grid.map(|count| extent(count, flow)).join(" x ");
        format!("{}: kernel {number}({}) over {grid}", task.name(), buffers.join(", ")).replace(char::is_control, " ")
    }
}

fn extent(count: Extent, flow: &Flow) -> String {
    match count {
        Count::Fixed(count) => count.to_string(),
        Count::Param(slot) => format!("param {}", slot.index()),
        Count::Stored(word) => format!("{}[{}]", flow.buffers[word.allocation].name, word.index),
    }
}
