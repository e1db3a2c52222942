//! A plan as text, in the user's names.

use std::fmt::{Display, Formatter, Result};

use super::{Control, Count, Launch, Loop, Plan, Step};
use crate::graph::BufferId;

impl Plan {
    /// The buffers that a launch reads, and those that it writes.
    pub fn traffic(&self, launch: &Launch) -> (Vec<BufferId>, Vec<BufferId>) {
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        launch.touches.iter().for_each(|touch| if touch.writes { &mut writes } else { &mut reads }.push(touch.buffer));
        for list in [&mut reads, &mut writes] {
            list.sort_unstable();
            list.dedup();
        }
        (reads, writes)
    }

    fn count_text(&self, count: Count) -> String {
        match count {
            Count::Fixed(count) => count.to_string(),
            Count::Param(_) => "(by params)".to_owned(),
            Count::Stored(word) => format!("{}[{}]", self.allocations[word.allocation].name, word.index),
        }
    }

    pub(crate) fn loop_text(&self, repeat: &Loop) -> String {
        match repeat.control {
            Control::Setup => return "set-up, before the first run only".into(),
            Control::Branch => return format!("when {}", self.count_text(repeat.count)),
            Control::Repeat | Control::Remainder => {}
        }
        let until =
            repeat.until.and(repeat.controls.last()).map(|touch| format!(", until {}", self.names[touch.buffer]));
        let iterations = (repeat.unrolling > 1).then(|| format!(", {} passes each time", repeat.unrolling));
        format!(
            "repeat {}{}{}",
            self.count_text(repeat.count),
            iterations.unwrap_or_default(),
            until.unwrap_or_default()
        )
    }

    fn shape_text(&self, launch: &Launch) -> String {
        let axes = |counts: [Count; 3]| {
            let used = counts.iter().rposition(|&count| count != Count::Fixed(1)).unwrap_or(0) + 1;
            counts[..used].iter().map(|&count| self.count_text(count)).collect::<Vec<_>>().join(" x ")
        };
        match self.kernels[launch.kernel].workgroup {
            None => format!("threads: {}", axes(launch.grid)),
            Some(size) => format!("workgroups: {} of {}", axes(launch.grid), axes(size.map(Count::Fixed))),
        }
    }

    fn print_steps(&self, f: &mut Formatter<'_>, steps: &[Step], indent: &str) -> Result {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    writeln!(f, "{indent}launch {} ({})", launch.kernel, self.shape_text(launch))?;
                    let names = |buffers: Vec<BufferId>| buffers.iter().map(|&id| self.names[id].as_str()).collect();
                    let (reads, writes) = self.traffic(launch);
                    let nodes = launch.origins.iter().map(|origin| origin.name.as_str()).collect();
                    for (label, names) in [("runs", nodes), ("reads", names(reads)), ("writes", names(writes))] {
                        print_list(f, &format!("{indent}  {label:<7}"), names)?;
                    }
                }
                Step::Loop(repeat) => {
                    writeln!(f, "{indent}{}", self.loop_text(repeat))?;
                    self.print_steps(f, &repeat.body, &format!("{indent}  "))?;
                }
            }
        }
        Ok(())
    }
}

/// Names after a label, wrapped to leave an indent in 100 columns.
fn print_list(f: &mut Formatter<'_>, label: &str, names: Vec<&str>) -> Result {
    let mut line = label.to_owned();
    for (position, name) in names.iter().enumerate() {
        if position > 0 && line.len() + name.len() + 3 > 98 {
            writeln!(f, "{line},")?;
            line = " ".repeat(label.len());
        } else if position > 0 {
            line.push_str(", ");
        }
        line.push_str(&name.replace(char::is_control, " "));
    }
    if names.is_empty() { Ok(()) } else { writeln!(f, "{line}") }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.print_steps(f, &self.steps, "")
    }
}
