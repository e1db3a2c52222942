//! `kernweld selftest`
//!
//! Each device is tried in a process of its own, which is this command again. A driver that crashes or hangs then
//! costs one case, and the report can name it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use kernweld::{Availability, Device, DeviceInfo, DeviceOptions};
use kernweld_conformance::{Entry, Verdict};
use serde_json::{Value, json};

use super::Answer;
use crate::arguments::Selftest;
use crate::failure::{Failure, Result};
use crate::terminal::{self, field, spinner};

/// For one case. It is longer than a run may take, so only a compiler or a driver that hangs comes to it.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_FAILURES_SHOWN: usize = 10;
const MAX_LINES_OF_A_FAILURE: usize = 6;

/// The first case of each topic, then the second of each, and so on, so that a short time covers every topic.
fn cases() -> Vec<Entry> {
    let (mut cases, mut counts): (Vec<_>, HashMap<_, usize>) =
        (kernweld_conformance::cases().collect(), HashMap::new());
    cases.sort_by_cached_key(|(name, _)| *counts.entry(name.split("::").next()).and_modify(|n| *n += 1).or_default());
    cases
}

pub fn selftest(Selftest { device, seconds, from_case }: &Selftest) -> Result<Answer> {
    // The device's compiler is under test too, and the user's cache has better things to hold.
    let mut options = DeviceOptions::default();
    options.cache_directory = None;
    let chosen = device.as_deref().map(|selector| Device::open_with(selector, &options)).transpose()?;
    if let (Some(device), Some(first)) = (&chosen, from_case) {
        return work(device, *first, *seconds);
    }
    let (chosen, survey) = (chosen.map(|device| device.info().clone()), Device::survey());
    let present = survey.iter().flat_map(|found| found.devices.clone()).filter(|device| device.obstacle.is_none());
    let devices: Vec<DeviceInfo> = chosen.map_or_else(|| present.collect(), |chosen| vec![chosen]);
    let tallies = devices.iter().map(|device| Tally::of(device, *seconds)).collect::<io::Result<Vec<_>>>();
    let tallies = tallies.map_err(|error| Failure::Run(format!("cannot start the self-test: {error}")))?;

    let (version, system) = (env!("CARGO_PKG_VERSION"), system());
    let variables = std::env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let settings: Vec<String> = variables.filter(|setting| setting.starts_with("KERNWELD_")).collect();
    let mut text = field("kernweld", &format!("{version} on {system}"));
    text.extend(settings.iter().map(|setting| field("setting", setting)));
    for Availability { backend, devices, reason, .. } in &survey {
        let obstacles = devices.iter().filter_map(|device| Some((label(device), device.obstacle.as_ref()?)));
        text.extend(obstacles.map(|(label, obstacle)| field(&label, &format!("not tested: {obstacle}"))));
        text.extend(reason.iter().map(|reason| field(&backend.to_string(), &format!("not available: {reason}"))));
    }
    text.extend(tallies.iter().map(Tally::text));
    let passed = tallies.iter().all(|tally| tally.failures.is_empty());
    text += &field("selftest", if passed { "passed" } else { "failed" });
    let devices: Vec<Value> = tallies.iter().map(Tally::json).collect();
    let json = json!({
        "version": version, "system": system, "settings": settings, "backends": survey, "devices": devices, "passed": passed,
    });
    Ok(Answer { text, json, is_fault: !passed })
}

/// The child's side. It prints a line once the device is open, and one for each case. It stops after a failure, which
/// may have cost it the device.
fn work(device: &Device, first: usize, time: Duration) -> Result<Answer> {
    let began = Instant::now();
    terminal::print(json!({ "verdict": "ready" }))?;
    for (_, build) in cases().into_iter().skip(first) {
        let outcome = kernweld_conformance::run(&build(), device, None);
        terminal::print(match &outcome {
            Ok(Verdict::Passed) => json!({ "verdict": "passed" }),
            Ok(Verdict::Skipped(_)) => json!({ "verdict": "skipped" }),
            Err(error) => json!({ "verdict": "failed", "cause": error.to_string() }),
        })?;
        if outcome.is_err() || began.elapsed() >= time {
            break;
        }
    }
    Ok(Answer::new(String::new(), Value::Null))
}

/// A child, which is killed if it is dropped early.
struct Worker {
    child: Child,
    lines: Receiver<Value>,
    errors: std::fs::File,
}

impl Worker {
    fn start(selector: &str, first: usize, time: Duration) -> io::Result<Worker> {
        let (errors, mut command) = (tempfile::tempfile()?, Command::new(std::env::current_exe()?));
        let seconds = time.as_secs_f64().max(1e-3).to_string();
        command.args(["selftest", "--device", selector, "--from-case", &first.to_string(), "--seconds", &seconds]);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.stderr(errors.try_clone()?).spawn()?;
        let (output, (sender, lines)) = (child.stdout.take().map(BufReader::new), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let lines = output.into_iter().flat_map(|output| output.split(b'\n').map_while(io::Result::ok));
            // A driver may print lines of its own.
            let values = lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok());
            values.filter(|value| value["verdict"].is_string()).try_for_each(|value| sender.send(value))
        })?;
        Ok(Worker { child, lines, errors })
    }

    /// `None` once the child has ended well. If it crashes or hangs, that is a failure like any other.
    fn next(&mut self) -> io::Result<Option<Value>> {
        let mut cause = match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => return Ok(Some(line)),
            Err(RecvTimeoutError::Timeout) => format!("no answer within {} s", PATIENCE.as_secs()),
            Err(RecvTimeoutError::Disconnected) => match self.child.wait()? {
                status if status.success() => return Ok(None),
                status => format!("the process ended ({status})"),
            },
        };
        let mut said = Vec::new();
        self.errors.rewind().and_then(|()| self.errors.read_to_end(&mut said))?;
        cause.extend(String::from_utf8_lossy(&said).trim().lines().flat_map(|line| ["\n", line]));
        Ok(Some(json!({ "verdict": "failed", "cause": cause })))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// How one device did.
struct Tally<'a> {
    device: &'a DeviceInfo,
    passed: usize,
    skipped: usize,
    /// Each case's name, and what went wrong.
    failures: Vec<(&'static str, String)>,
    not_reached: usize,
}

impl Tally<'_> {
    fn of(device: &DeviceInfo, time: Duration) -> io::Result<Tally<'_>> {
        let (selector, cases, began) = (format!("{}:{}", device.backend, device.index), cases(), Instant::now());
        let mut tally = Tally { device, passed: 0, skipped: 0, failures: Vec::new(), not_reached: cases.len() };
        let shown = spinner(format!("opening {selector}"));
        loop {
            let first = cases.len() - tally.not_reached;
            let mut worker = Worker::start(&selector, first, time.saturating_sub(began.elapsed()))?;
            let cause = |line: &Value| line["cause"].as_str().unwrap_or("the process ended").to_owned();
            let greeting = worker.next()?.unwrap_or_default();
            if greeting["verdict"] != "ready" {
                tally.failures.push(("opening the device", cause(&greeting)));
                return Ok(tally);
            }
            let mut names = cases[first..].iter().map(|(name, _)| *name);
            loop {
                let name = names.next();
                shown.set_message(format!("{selector}: {}", name.unwrap_or_default()));
                let Some(line) = worker.next()? else { return Ok(tally) };
                tally.not_reached -= usize::from(name.is_some());
                match line["verdict"].as_str() {
                    Some("passed") => tally.passed += 1,
                    Some("skipped") => tally.skipped += 1,
                    _ => break tally.failures.push((name.unwrap_or("closing the device"), cause(&line))),
                }
            }
            if tally.not_reached == 0 || began.elapsed() >= time {
                return Ok(tally);
            }
        }
    }

    fn text(&self) -> String {
        let Tally { device: DeviceInfo { name, software, .. }, passed, skipped, failures, not_reached } = self;
        let mut text = field(&label(self.device), &format!("{name}{}", if *software { " (in software)" } else { "" }));
        text += &field(
            "",
            &format!("{passed} passed, {} failed, {skipped} skipped, {not_reached} not reached", failures.len()),
        );
        for (case, cause) in failures.iter().take(MAX_FAILURES_SHOWN) {
            text += &field("", &format!("FAILED {case}"));
            text.extend(cause.lines().take(MAX_LINES_OF_A_FAILURE).map(|line| format!("{:12}{line}\n", "")));
        }
        let rest: Vec<&str> = failures.iter().skip(MAX_FAILURES_SHOWN).map(|(case, _)| *case).collect();
        text.extend((!rest.is_empty()).then(|| field("", &format!("FAILED {}", rest.join(", ")))));
        text
    }

    fn json(&self) -> Value {
        let Tally { device, passed, skipped, failures, not_reached } = self;
        let failures: Vec<Value> =
            failures.iter().map(|(case, cause)| json!({ "case": case, "cause": cause })).collect();
        json!({ "device": device, "passed": passed, "skipped": skipped, "not_reached": not_reached, "failures": failures })
    }
}

fn label(DeviceInfo { backend, index, .. }: &DeviceInfo) -> String {
    if *index == 0 { backend.to_string() } else { format!("{backend}:{index}") }
}

/// The operating system and its version, on which Metal's and DX12's drivers depend.
fn system() -> String {
    let (program, arguments): (_, &[_]) = match std::env::consts::OS {
        "macos" => ("sw_vers", &["-productVersion"]),
        "windows" => ("cmd", &["/c", "ver"]),
        _ => ("uname", &["-r"]),
    };
    let version = Command::new(program).args(arguments).output().map(|output| output.stdout).unwrap_or_default();
    format!("{} {}, {}", std::env::consts::OS, String::from_utf8_lossy(&version).trim(), std::env::consts::ARCH)
}
