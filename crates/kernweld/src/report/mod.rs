//! The reports. Every figure is counted or measured, unless its doc says that it comes from a model.

mod optimization;
mod statistics;

pub use optimization::{GraphAnalysis, OptimizationReport};
pub use statistics::GraphStatistics;

use std::time::Duration;

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// `part / whole`, or `None` where that is not a number.
fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A size in the unit that suits it, in powers of 1000.
fn bytes_text(bytes: u64) -> String {
    match bytes.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{bytes} B"),
        power => {
            let power = power.min(4) as usize;
            format!("{:.1} {}", bytes as f64 / 1000_f64.powi(power as i32), ["kB", "MB", "GB", "TB"][power - 1])
        }
    }
}
