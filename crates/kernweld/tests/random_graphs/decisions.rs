//! Counts the graphs in which the optimizer makes each kind of decision. A pass that never fires is not tested.

use std::fmt;

/// Words that the steps of each kind contain.
const KINDS: [&str; 15] = [
    "each thread uses only its own results",
    "visits each element exactly once",
    "each element depends only on its index",
    "each workgroup uses only its own results",
    "takes a band",
    "side by side",
    "nothing reads what it writes",
    "out of its loop",
    "their ranges are adjacent",
    "writes to the right buffer at once",
    "the buffers take turns",
    "two counters take turns",
    "allocated nothing",
    "one allocation",
    "kept",
];

#[derive(Default)]
pub struct Decisions([u64; KINDS.len()]);

impl Decisions {
    pub fn count(&mut self, steps: &[String]) {
        for (kind, count) in KINDS.iter().zip(&mut self.0) {
            *count += u64::from(steps.iter().any(|step| step.contains(kind) && !step.starts_with("did not")));
        }
    }

    pub fn missing(&self) -> Vec<&'static str> {
        KINDS.into_iter().zip(self.0).filter(|&(_, count)| count == 0).map(|(kind, _)| kind).collect()
    }
}

impl fmt::Display for Decisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        KINDS.iter().zip(self.0).try_for_each(|(kind, count)| writeln!(f, "{count:8}  {kind}"))
    }
}
