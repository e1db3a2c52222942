//! What tuning a program found.

use std::fmt;

use serde::Serialize;

/// What [`Program::tune`](crate::Program::tune) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The median device time of a run, as the cost model planned it.
    pub default_time_ms: f64,
    /// The same as it is tuned.
    pub time_ms: f64,
    /// Each plan that was tried, in order.
    pub trials: Vec<TuningTrial>,
    /// Whether all this comes from the cache, so that nothing was measured now.
    pub from_cache: bool,
}

/// One decision, taken another way than the cost model's. Its words are for people, and may change in any release.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TuningTrial {
    /// The nodes that it concerns, or "the order of fusion".
    pub subject: String,
    /// What was tried.
    pub way: String,
    /// The median device time of a run, or `None` if the device could not run that plan.
    pub time_ms: Option<f64>,
    /// Whether the program now goes this way.
    pub kept: bool,
}

/// A line for the times, and one for each way that was kept.
impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, source) = (self.trials.len(), if self.from_cache { ", from the cache" } else { "" });
        write!(f, "{:<10}{:.3} ms -> {:.3} ms in {count} trials{source}", "tuned", self.default_time_ms, self.time_ms)?;
        self.trials
            .iter()
            .filter(|trial| trial.kept)
            .try_for_each(|TuningTrial { subject, way, .. }| write!(f, "\n{:<10}{subject}: {way}", ""))
    }
}
