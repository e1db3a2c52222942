//! Fits a buffer's values to the 8 bits of an image's samples.

use image::ColorType;

/// NaN gives 0.
pub fn to_byte(sample: f64) -> u8 {
    (sample * 255.0).round() as u8
}

/// Also gives notes on what was done.
pub fn fit(values: impl Iterator<Item = f64> + Clone, color: ColorType, name: &str) -> (Vec<u8>, Vec<String>) {
    let finite = values.clone().filter(|value| value.is_finite());
    let (low, high) = finite.clone().fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
    let (mut scale, mut notes) = (Scale { black: 0.0, white: 1.0, background: None }, Vec::new());
    if low < 0.0 || high > 1.0 {
        let mut action = "clipped to 0 to 1";
        if color == ColorType::L8 && low < high {
            scale = Scale::fitting(finite.collect(), low, high);
            action = if scale.background.is_some() { "scaled to fit, by cube root" } else { "scaled to fit" };
        }
        notes.push(format!("`{name}` runs from {low:.3e} to {high:.3e}, so its image is {action}"));
    }
    match values.clone().filter(|value| !value.is_finite()).count() {
        0 => {}
        count => notes.push(format!("`{name}` has {count} NaN or infinite values, which are drawn black or white")),
    }
    (values.map(|value| to_byte(scale.level(value))).collect(), notes)
}

/// Maps values to gray levels from 0 to 1, in order.
struct Scale {
    black: f64,
    white: f64,
    /// The level of the median, if a few peaks are so high that a linear scale would show nothing else.
    background: Option<f64>,
}

impl Scale {
    fn fitting(mut values: Vec<f64>, black: f64, white: f64) -> Scale {
        let linear = Scale { black, white, background: None };
        let mut percentile = |percent: usize| {
            let rank = values.len() * percent / 100;
            linear.level(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
        };
        let spread = percentile(95) - percentile(5);
        // With no spread at all, the background hides no detail.
        let is_washed_out = spread > 0.0 && spread < 0.01;
        Scale { background: is_washed_out.then(|| percentile(50)), ..linear }
    }

    /// The cube root stretches each side of the background, and leaves it and the two ends where they are.
    fn level(&self, value: f64) -> f64 {
        let linear = (value - self.black) / (self.white - self.black);
        let Some(background) = self.background else { return linear };
        let reach = if linear < background { background } else { 1.0 - background };
        background + ((linear - background) * reach * reach).cbrt()
    }
}
