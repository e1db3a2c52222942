//! One suite for every device. A case is a graph file, its kernels and the values that it must give.
//!
//! kernweld's `conformance` test and `kernweld selftest` both run it.

mod case;
mod table;
mod trial;
mod value;

mod atomics;
mod control;
mod floats;
mod fused;
mod grids;
mod integers;
mod language;
mod large;
mod layout;
mod local_arrays;
mod loops;
mod meaning;
mod narrow;
mod nodes;
mod products;
mod programs;
mod recurrences;
mod remainders;
mod subgroups;
mod textures;
mod workgroups;

pub use case::Case;
pub use trial::{Outcome, Verdict, plan, run};

const TOPICS: &[case::Topic] = &[
    atomics::CASES,
    control::CASES,
    floats::CASES,
    fused::CASES,
    grids::CASES,
    integers::CASES,
    language::CASES,
    large::CASES,
    layout::CASES,
    local_arrays::CASES,
    loops::CASES,
    meaning::CASES,
    narrow::CASES,
    nodes::CASES,
    products::CASES,
    programs::CASES,
    recurrences::CASES,
    remainders::CASES,
    subgroups::CASES,
    textures::CASES,
    workgroups::CASES,
];

/// A case's name, as `topic::case`, and what makes it.
pub type Entry = (&'static str, fn() -> Case);

pub fn cases() -> impl Iterator<Item = Entry> {
    TOPICS.iter().copied().flatten().map(|&(path, build)| (path.trim_start_matches("kernweld_conformance::"), build))
}
