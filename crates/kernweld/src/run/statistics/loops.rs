//! How the loops with an `until` ended.

use std::fmt;

use serde::Serialize;

/// How one loop with an `until` has ended, in the runs of one [program](crate::Program::loops).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LoopReport {
    /// The loop's name.
    pub name: String,
    /// Where it is written, as `file:line`.
    pub place: Option<String>,
    /// How many iterations it took when it last ran, or 0 if it never has.
    pub passes: u32,
    /// Whether its `until` was met then.
    pub met: bool,
    /// How often it has used up its iterations with its `until` not met. A loop within another may do so many times a run.
    pub times_unmet: u32,
}

impl fmt::Display for LoopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LoopReport { name, place, passes, met, times_unmet } = self;
        write!(f, "`{name}`")?;
        place.iter().try_for_each(|place| write!(f, " at {place}"))?;
        let plural = if *passes == 1 { "" } else { "es" };
        match (met, passes) {
            (true, _) => write!(f, " met its `until` after {passes} pass{plural}")?,
            (false, 0) => write!(f, " took no pass")?,
            (false, _) => write!(f, " ran out after {passes} pass{plural}, with its `until` not met")?,
        }
        match times_unmet.saturating_sub(u32::from(!met && *passes > 0)) {
            0 => Ok(()),
            1 => write!(f, "; it ran out once before"),
            earlier => write!(f, "; it ran out {earlier} times before"),
        }
    }
}
