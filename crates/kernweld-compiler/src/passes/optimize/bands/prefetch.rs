//! Keeps memory busy while the stages of a band work in the cache.
//!
//! Only the first stage to touch a row has to wait for memory. So each stage prefetches a stretch of the rows that the
//! next step starts on, in proportion to its own time, and memory streams at an even rate.

use super::chain::BandStage;
use super::rows::{RowLayout, Rows};
use crate::graph::BufferId;

/// More stretches than this in one stage would only wait for each other.
const MAX_STRETCHES: u32 = 4;
/// A stretch's rate counts words for this many threads.
pub const RATE_UNIT: u32 = 16;
/// A resizable graph's stretches are dealt out as if its widest stage had this many threads, so that rounding does not
/// change their number from one width to the next.
const NOMINAL_WIDTH: f64 = 4096.0;

/// A plane of a buffer that the steps go through row by row.
#[derive(Clone, Copy)]
pub struct Stream {
    pub buffer: BufferId,
    pub layout: RowLayout,
    pub plane: u32,
    /// How far ahead of the band's front the row is that the next step will be the first to touch.
    pub lead: i64,
}

/// Part of a stream's row. Thread `x` prefetches the word `first_word + x * rate / RATE_UNIT`.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub stream: Stream,
    pub first_word: u32,
    pub rate: u32,
}

/// The stretches of each stage. Like stages get as many at the same rate, and so stay alike.
pub fn share_out(stages: &[BandStage], streams: &[Stream], is_resizable: bool) -> Vec<Vec<Stretch>> {
    let widest = stages.iter().map(|stage| stage.rows.threads()).fold(1, u32::max);
    let scale = if is_resizable { NOMINAL_WIDTH / f64::from(widest) } else { 1.0 };
    let scaled = |count: u32| (f64::from(count) * scale).round() as u32;
    let words = |stream: &Stream| scaled((stream.layout.pitch / 4) as u32);
    // The estimate of its operations follows the share of threads at the edges.
    let weight = |rows: &Rows| if is_resizable { rows.sketch.kernel.accesses().len() as f64 } else { rows.operations };
    let time = |stage: &BandStage| match stage.is_broad() {
        true => f64::from(scaled(stage.rows.threads())) * weight(&stage.rows) / f64::from(stage.rows.period),
        false => 0.0,
    };
    let all_words: f64 = streams.iter().map(|stream| f64::from(words(stream))).sum();
    let words_by_time = all_words / stages.iter().map(time).sum::<f64>();
    let deal = |slack: f64| {
        // The number of the stream goes on past the last, so that it shows whether all have been dealt out.
        let (mut number, mut next_word) = (0, 0);
        let of_stage = |stage: &BandStage| {
            let width = scaled(stage.rows.threads());
            let share = if time(stage) > 0.0 { slack * words_by_time * time(stage) / f64::from(width) } else { 0.0 };
            let count = (share.ceil() as u32).min(MAX_STRETCHES.div_ceil(stage.rows.period).max(2));
            let take = |_| {
                let rate = ((share / f64::from(count) * f64::from(RATE_UNIT)).ceil() as u32).min(RATE_UNIT);
                let first_word = (f64::from(next_word) / scale) as u32;
                let stretch = Stretch { stream: streams[number % streams.len()], first_word, rate };
                next_word += width / RATE_UNIT * rate + width % RATE_UNIT;
                if next_word >= words(&stretch.stream) {
                    (number, next_word) = (number + 1, 0);
                }
                stretch
            };
            (0..count).map(take).collect()
        };
        let stretches: Vec<Vec<Stretch>> = stages.iter().map(of_stage).collect();
        (stretches, number >= streams.len())
    };
    // A stretch that runs past the end of its row is partly wasted, and the others have to make up for that.
    [1.0, 1.2, 1.5].into_iter().map(deal).find(|(_, is_all)| *is_all).unwrap_or_else(|| deal(2.0)).0
}
