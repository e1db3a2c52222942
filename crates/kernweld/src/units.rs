//! Times, sizes and ratios, as reports give them.

use std::time::Duration;

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub(crate) fn duration(milliseconds: f64) -> Duration {
    Duration::try_from_secs_f64(milliseconds.max(0.0) / 1e3).unwrap_or(Duration::MAX)
}

/// `part / whole`, or `None` where that is not a number.
pub(crate) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A size in the unit that suits it, in powers of 1000.
pub(crate) fn bytes_text(bytes: u64) -> String {
    match bytes.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{bytes} B"),
        power => {
            let power = power.min(4) as usize;
            format!("{:.1} {}", bytes as f64 / 1000_f64.powi(power as i32), ["kB", "MB", "GB", "TB"][power - 1])
        }
    }
}

/// Milliseconds, to three digits, in the unit that suits them.
pub(crate) fn time_text(milliseconds: f64) -> String {
    let units = [(1e3, "s"), (1.0, "ms"), (1e-3, "us")];
    let (size, unit) = units.into_iter().find(|(size, _)| milliseconds >= *size).unwrap_or((1e-6, "ns"));
    let time = milliseconds / size;
    format!("{time:.*} {unit}", if unit == "ns" { 0 } else { usize::from(time < 100.0) + usize::from(time < 10.0) })
}
