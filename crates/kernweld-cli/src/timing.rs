//! `kernweld run --time`: wall-clock times, taken as a caller would take them.

use std::time::{Duration, Instant};

use kernweld::Program;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::terminal::{field, spinner};

const MIN_RUNS: usize = 3;

pub struct Timing {
    compiling: Duration,
    /// Of each run, in ascending order.
    times: Vec<Duration>,
}

impl Timing {
    /// Warms up for a quarter of `span`, and then times runs for all of it.
    pub fn measure(program: &mut Program, span: Duration, compiling: Duration) -> Result<Timing> {
        let _shown = spinner("timing".into());
        time_runs(program, span / 4, 1)?;
        let mut times = time_runs(program, span, MIN_RUNS)?;
        times.sort_unstable();
        Ok(Timing { compiling, times })
    }

    fn median(&self) -> Duration {
        (self.times[(self.times.len() - 1) / 2] + self.times[self.times.len() / 2]) / 2
    }

    pub fn text(&self) -> String {
        let (median, runs, compiling) = (self.median(), self.times.len(), self.compiling);
        field("timed", &format!("{median:.3?}, the median of {runs} runs; compiled in {compiling:.0?}"))
    }

    pub fn json(&self) -> Value {
        let [median, min, compile] = [self.median(), self.times[0], self.compiling].map(|t| 1e3 * t.as_secs_f64());
        json!({ "median_ms": median, "min_ms": min, "runs": self.times.len(), "compile_ms": compile })
    }
}

fn time_runs(program: &mut Program, span: Duration, at_least: usize) -> Result<Vec<Duration>> {
    let (mut times, started) = (Vec::new(), Instant::now());
    while times.len() < at_least || started.elapsed() < span {
        let began = Instant::now();
        program.run()?;
        times.push(began.elapsed());
    }
    Ok(times)
}
