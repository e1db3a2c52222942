//! Counts the graphs in which the optimizer makes each kind of decision. A pass that never fires is not tested.

use std::fmt;

use kernweld::Backend;

/// The one kind that plans for a GPU never have.
const BANDS: &str = "takes a band";

/// Words that the steps of each kind contain.
const KINDS: [&str; 18] = [
    "each thread uses only its own results",
    "visits each element exactly once",
    "each element depends only on its index",
    "each workgroup uses only its own results",
    BANDS,
    "takes a tile",
    "passes of",
    "side by side",
    "nothing reads what it writes",
    "out of its loop",
    "peeled the last pass",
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

    pub fn missing(&self, backend: Backend) -> Vec<&'static str> {
        let is_due = |kind| kind != BANDS || matches!(backend, Backend::Reference | Backend::Cpu);
        let counts = KINDS.into_iter().zip(self.0);
        counts.filter(|&(kind, count)| count == 0 && is_due(kind)).map(|(kind, _)| kind).collect()
    }
}

impl fmt::Display for Decisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        KINDS.iter().zip(self.0).try_for_each(|(kind, count)| writeln!(f, "{count:8}  {kind}"))
    }
}
