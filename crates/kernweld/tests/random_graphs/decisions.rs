//! Counts the graphs in which the optimizer makes each kind of decision. A pass that never fires is not tested.

use std::fmt;

use kernweld::Backend;

/// The kinds that plans for a GPU have never, or only for the few largest graphs.
const ON_THE_HOST: [&str; 8] = [
    "round its loops together",
    "takes a band",
    "reuses a few rows",
    "its grid is coarser",
    "rows at once",
    "they read the same rows",
    "too: it is zero",
    "too: it is that of",
];

const ON_A_GPU: [&str; 1] = ["that its mask drops"];

/// Words that the steps of each other kind contain.
const KINDS: [&str; 24] = [
    "planned for",
    "each thread uses only its own results",
    "visits each element exactly once",
    "stores to each element exactly once",
    "each element depends only on its index",
    "each workgroup uses only its own results",
    "quicker than a launch of its own",
    "combines its updates",
    "loads a batch at a time",
    "loads what its loops do not change",
    "takes a tile",
    "passes of",
    "the rest of its loop only reads it",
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

pub struct Decisions(Vec<u64>);

impl Default for Decisions {
    fn default() -> Decisions {
        Decisions(kinds().map(|_| 0).collect())
    }
}

fn kinds() -> impl Iterator<Item = &'static str> {
    KINDS.into_iter().chain(ON_THE_HOST).chain(ON_A_GPU)
}

impl Decisions {
    pub fn count(&mut self, steps: &[String]) {
        for (kind, count) in kinds().zip(&mut self.0) {
            *count += u64::from(steps.iter().any(|step| step.contains(kind) && !step.starts_with("did not")));
        }
    }

    pub fn missing(&self, backend: Backend) -> Vec<&'static str> {
        let is_host = matches!(backend, Backend::Reference | Backend::Cpu);
        let is_due = |kind| !if is_host { &ON_A_GPU[..] } else { &ON_THE_HOST }.contains(&kind);
        let counts = kinds().zip(self.0.iter().copied());
        counts.filter(|&(kind, count)| count == 0 && is_due(kind)).map(|(kind, _)| kind).collect()
    }
}

impl fmt::Display for Decisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        kinds().zip(&self.0).try_for_each(|(kind, count)| writeln!(f, "{count:8}  {kind}"))
    }
}
