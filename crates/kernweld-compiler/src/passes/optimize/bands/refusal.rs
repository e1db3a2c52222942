//! Why no band takes a launch together with those after it.

use super::rows::MAX_HALO;
use crate::flow::Flow;
use crate::graph::BufferId;

/// What keeps one launch out of any band.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    NotFree,
    Atomics,
    NoRows,
    WalksRows,
}

/// Launches are given by their names.
#[derive(Clone, Debug)]
pub enum Refusal {
    Launch(String, Obstacle),
    Far(String, BufferId),
    Pitches(BufferId),
    Small,
    Cached,
    TooLong,
    TooFewRows,
    LittleGain,
    /// With how many times as long a band would take.
    Cost(f64),
    Until,
    StoredCount,
    Nested,
    Effort,
}

impl Refusal {
    /// A clause that says why.
    pub fn describe(&self, flow: &Flow) -> String {
        let name = |buffer: &BufferId| &flow.buffers[*buffer].name;
        match self {
            Refusal::Launch(launch, Obstacle::NotFree) => {
                format!("{launch} uses its workgroups or a private array, or has a grid that is not fixed")
            }
            Refusal::Launch(launch, Obstacle::Atomics) => format!("{launch} uses an atomic"),
            Refusal::Launch(launch, Obstacle::NoRows) => {
                format!("the threads of {launch} do not divide into the rows of the others")
            }
            Refusal::Launch(launch, Obstacle::WalksRows) => format!("each thread of {launch} loops along a row"),
            Refusal::Far(launch, buffer) => {
                format!("nothing shows that {launch} stays within {MAX_HALO} rows of its own in `{}`", name(buffer))
            }
            Refusal::Pitches(buffer) => format!("they take `{}` to have rows of different lengths", name(buffer)),
            Refusal::Small => "the launches are too small to gain anything".into(),
            Refusal::Cached => "their buffers stay in the cache anyway".into(),
            Refusal::TooLong => "one kernel with all of them would be too large to compile quickly".into(),
            Refusal::TooFewRows => "their halos add up to more rows than the grid has".into(),
            Refusal::LittleGain => "by the cost model that saves too little".into(),
            Refusal::Cost(ratio) => format!("by the cost model that takes {ratio:.2} times as long"),
            Refusal::Until => "its `until` is tested after each pass".into(),
            Refusal::StoredCount => "its count is known only on the device".into(),
            Refusal::Nested => "it holds a loop, a branch or a barrier".into(),
            Refusal::Effort => "the graph has too many different stencils to look at them all".into(),
        }
    }
}
