//! How much one run of a plan does.

use super::{LoopId, Plan, Slot, Step};
use crate::Arena;

/// The distinct bytes that a launch reads, plus those that it writes. Where its indices follow data, this is a bound.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub most: f64,
    /// The extents of its grid that are params, and the bytes for each unit of their product.
    pub by_grid: Option<(Vec<Slot>, f64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub launches: f64,
    pub bytes: f64,
}

impl Traffic {
    pub fn bytes(&self, params: &Arena<Slot, u64>) -> f64 {
        let Some((extents, each)) = &self.by_grid else { return self.most };
        extents.iter().fold(*each, |bytes, &slot| bytes * params[slot] as f64).min(self.most)
    }
}

impl Plan {
    /// `iterations` has how often the body of each loop that [follows data](super::Loop::follows_data) ran, in all.
    pub fn activity(&self, params: &Arena<Slot, u64>, iterations: &Arena<LoopId, u64>) -> Activity {
        let mut activity = Activity::default();
        activity.add(&self.steps, 1.0, params, iterations);
        activity
    }
}

impl Activity {
    fn add(&mut self, steps: &[Step], times: f64, params: &Arena<Slot, u64>, iterations: &Arena<LoopId, u64>) {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    self.launches += times;
                    self.bytes += times * launch.traffic.bytes(params);
                }
                Step::Loop(repeat) if repeat.follows_data() => {
                    self.add(&repeat.body, iterations[repeat.id] as f64, params, iterations)
                }
                Step::Loop(repeat) => {
                    self.add(&repeat.body, times * f64::from(repeat.count.resolve(params, |_| 0)), params, iterations)
                }
            }
        }
    }
}
