//! Random race-free graphs give the same results with and without the optimizer. `docs/testing.md` has the settings.

mod case;
mod check;
mod decisions;
mod fenced;
mod generate;
mod shrink;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use kernweld::{Backend, Device};
use libtest_mimic::{Arguments, Failed, Trial};

use decisions::Decisions;

/// Each device, and how many graphs it gets by default.
const DEVICES: [(&str, u64); 6] =
    [("reference", 300), ("cpu", 30), ("cuda", 20), ("vulkan", 20), ("metal", 20), ("dx12", 20)];
/// Among this many graphs, every kind of decision has to appear.
const ENOUGH_FOR_EVERY_DECISION: u64 = 300;
/// More failures than this mostly repeat the first.
const MAX_FAILURES: usize = 5;

fn main() {
    let chosen: Option<String> = setting("DEVICE");
    let devices = chosen.as_deref().map_or(DEVICES.to_vec(), |name| vec![(name, DEVICES[0].1)]);
    let trial = |(name, count): (&str, u64)| {
        let device = Device::open(name);
        let is_skipped = device.is_err() && chosen.is_none();
        let selector = name.to_owned();
        Trial::test(format!("random_graphs_on_{name}"), move || {
            run(&selector, &device?, setting("COUNT").unwrap_or(count))
        })
        .with_ignored_flag(is_skipped)
    };
    // Each trial has jobs of its own.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, devices.into_iter().map(trial).collect()).exit();
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let name = format!("KERNWELD_RANDOM_{name}");
    let text = std::env::var(&name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

#[derive(Default)]
struct Tally {
    clean: u64,
    failed: Vec<u64>,
    decisions: Decisions,
}

fn run(selector: &str, shared: &Device, count: u64) -> Result<(), Failed> {
    let first = setting("SEED").unwrap_or(0_u64);
    let deadline = setting("SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (next, tally) = (AtomicU64::new(first), Mutex::new(Tally::default()));
    let job = || {
        // A CPU device runs one graph at a time.
        let own = (shared.info().backend == Backend::Cpu).then(|| Device::open(selector).unwrap());
        let device = own.as_ref().unwrap_or(shared);
        while deadline.is_none_or(|deadline| Instant::now() < deadline)
            && tally.lock().unwrap().failed.len() < MAX_FAILURES
        {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed - first >= count {
                break;
            }
            let case = generate::generate(seed, device.info());
            match check::check(&case, device) {
                Ok(steps) => {
                    let mut tally = tally.lock().unwrap();
                    tally.clean += 1;
                    tally.decisions.count(&steps);
                }
                Err(fault) => {
                    tally.lock().unwrap().failed.push(seed);
                    println!("\nseed {seed} fails on {selector}: {:?}", fault.symptom);
                    let (case, fault) = shrink::shrink(case, fault, device);
                    if shrink::is_lost(device, &case) {
                        println!("\n=== seed {seed} on {selector}, not shrunk: the device is lost\n{fault}\n{case}");
                        break;
                    }
                    println!("\n=== seed {seed} on {selector}, shrunk\n{fault}\n{case}");
                }
            }
        }
    };
    rayon::ThreadPoolBuilder::new().num_threads(setting("JOBS").unwrap_or(0)).build()?.broadcast(|_| job());

    let Tally { clean, failed, decisions } = tally.into_inner()?;
    println!(
        "\n  graphs  decision\n{decisions}{clean} graphs from seed {first} ran clean on {selector} ({})",
        shared.info().name
    );
    if !failed.is_empty() {
        return Err(format!("the seeds {failed:?} fail").into());
    }
    match decisions.missing(shared.info().backend) {
        missing if clean >= ENOUGH_FOR_EVERY_DECISION && !missing.is_empty() => {
            Err(format!("no graph had the decisions {missing:?}").into())
        }
        _ => Ok(()),
    }
}
