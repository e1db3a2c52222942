//! Says when it pays to specialize for some numbers: when runs have repeated them for long enough.

/// A wait that was rewarded with this many runs starts over.
const LONG_STREAK: u32 = 4096;
const GROWTH: u32 = 4;

/// The first numbers are taken at once. Each time that numbers which were taken change, the wait for the next grows, so
/// numbers that keep changing are specialized for only a few times.
#[derive(Clone, Debug)]
pub(crate) struct Patience<T> {
    last: Option<T>,
    runs: u32,
    needed: u32,
}

impl<T> Default for Patience<T> {
    fn default() -> Self {
        Patience { last: None, runs: 0, needed: 1 }
    }
}

impl<T: PartialEq> Patience<T> {
    /// Ends the streak, so that the next run starts one whatever its numbers.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    /// Counts a run. It is true once for each streak of runs that is long enough.
    pub fn runs_out(&mut self, now: T) -> bool {
        if self.last.as_ref() != Some(&now) {
            match self.runs.checked_sub(self.needed) {
                Some(LONG_STREAK..) => self.needed = GROWTH,
                Some(_) => self.needed = self.needed.saturating_mul(GROWTH),
                None => {}
            }
            (self.last, self.runs) = (Some(now), 0);
        }
        self.runs = self.runs.saturating_add(1);
        self.runs == self.needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_keep_changing_are_waited_for_longer() {
        let mut patience = Patience::default();
        let taken: Vec<u32> = (0..1000).filter(|run| patience.runs_out(run / 20)).collect();
        assert_eq!(taken, [0, 23, 55]);
        assert_eq!((0..10_000).filter(|_| patience.runs_out(7)).count(), 1);
        assert_eq!((0..9).position(|_| patience.runs_out(8)), Some(3));
    }
}
