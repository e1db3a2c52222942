//! Random choices through a shared reference, so that they can nest in one expression.

use std::cell::RefCell;
use std::ops::RangeBounds;

pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn roll(&self, range: impl RangeBounds<u32>) -> u32 {
        self.0.borrow_mut().u32(range)
    }

    pub fn percent(&self, chance: u32) -> bool {
        self.roll(..100) < chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.roll(..choices.len() as u32) as usize].clone()
    }
}
