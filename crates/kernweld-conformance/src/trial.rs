//! What is done with a case.

use std::time::Duration;

use kernweld::{Backend, CompileOptions, Device, DeviceInfo, Element, ErrorKind, Graph, Limits, Plan, Program, Role};

use crate::case::{Case, Results};

pub type Outcome<T> = Result<T, Failed>;
type Failed = Box<dyn std::error::Error + Send + Sync>;

pub enum Verdict {
    Passed,
    /// With the reason.
    Skipped(&'static str),
}

/// Turns a hang into a failure. No case comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a case optimized and as written. Within other limits than the device's own, it runs only optimized.
pub fn run(case: &Case, device: &Device, limits: Option<Limits>) -> Outcome<Verdict> {
    let (graph, info) = (load(case)?, device.info());
    let strict = matches!(info.backend, Backend::Cuda | Backend::Cpu | Backend::Reference);
    if case.strict_only && !strict {
        return Ok(Verdict::Skipped("graphics drivers do not promise IEEE arithmetic"));
    }
    let effective = limits.map_or(info.limits, |limits| info.limits.within(limits));
    let mut ways = Vec::new();
    for (optimize, way) in [(true, "optimized"), (false, "unoptimized")].into_iter().take(2 - limits.iter().len()) {
        let mut options = CompileOptions::default();
        // A length past its buffers shows whether each access has kept its bounds check.
        options.allow_overruns = true;
        (options.optimize, options.limits) = (optimize, limits);
        let results = unless_refused(case, effective, device.compile_with(&graph, &options))
            .and_then(|program| program.map(|program| execute(case, &graph, program, strict)).transpose());
        let is_excused =
            |error: &Failed| info.software && case.software_error.is_some_and(|text| error.to_string().contains(text));
        let results = results.or_else(|error| if is_excused(&error) { Ok(None) } else { Err(error) });
        ways.extend(results.map_err(|error| format!("{way}: {error}"))?);
    }
    if let [optimized, as_written] = &ways[..]
        && strict
    {
        optimized.iter().zip(as_written).try_for_each(|(a, b)| require_same_bits(case, &graph, a, b))?;
    }
    Ok(Verdict::Passed)
}

fn load(case: &Case) -> Outcome<Graph> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("k.wgsl"), &case.wgsl)?;
    std::fs::write(folder.path().join("graph.toml"), &case.toml)?;
    Ok(Graph::load(folder.path().join("graph.toml"))?)
}

/// `None` if the device lacks what the case needs, and says so as it should.
pub fn plan(case: &Case, device: &DeviceInfo, options: &CompileOptions) -> Outcome<Option<Plan>> {
    unless_refused(case, device.limits, Plan::new(&load(case)?, device, options))
}

/// Gives nothing if the case needs what the limits lack, and is refused for that by name and at a line.
fn unless_refused<T>(case: &Case, limits: Limits, compiled: kernweld::Result<T>) -> Outcome<Option<T>> {
    let lacking: Vec<_> = case.needs.iter().filter(|(present, _)| !present(&limits)).map(|(_, name)| *name).collect();
    let error = match compiled {
        compiled if lacking.is_empty() => return Ok(Some(compiled?)),
        Ok(_) => return Err(format!("it compiles without {lacking:?}").into()),
        Err(error) => error,
    };
    let message = error.to_string();
    let is_named = lacking.iter().any(|name| message.lines().take(1).any(|headline| headline.contains(name)));
    let is_shown =
        |(line, number): (&str, u32)| message.contains(&format!("k.wgsl:{number}:")) && message.contains(line);
    if error.kind() == ErrorKind::Unsupported && is_named && case.wgsl.lines().zip(1..).any(is_shown) {
        Ok(None)
    } else {
        Err(format!("this is no refusal of {lacking:?} at a line: {error:?}").into())
    }
}

fn execute(case: &Case, graph: &Graph, mut program: Program, strict: bool) -> Outcome<Vec<Results>> {
    match (case.warning, program.plan().warnings()) {
        (None, []) => {}
        (Some(text), warnings) if warnings.iter().any(|warning| warning.contains(text)) => {}
        (expected, warnings) => return Err(format!("the warnings are {warnings:#?}, not {expected:?}").into()),
    }
    program.set_timeout(Some(PATIENCE));
    let mut history = Vec::new();
    for (number, run) in case.runs.iter().enumerate() {
        run.writes.iter().try_for_each(|(buffer, bytes)| program.write_bytes(buffer, bytes))?;
        run.settings.iter().try_for_each(|&(param, value)| program.set(param, value))?;
        program.run()?;
        let visible = graph.buffers().filter(|buffer| matches!(buffer.role, Role::Output | Role::State));
        let buffers = visible.map(|buffer| Ok((buffer.name.to_owned(), program.read_bytes(buffer.name)?)));
        let results = Results { buffers: buffers.collect::<Outcome<_>>()?, strict };
        let faults: Vec<String> = run.checks.iter().filter_map(|check| check(&results).err()).collect();
        if !faults.is_empty() {
            return Err(format!("run {number}: {}", faults.join("\n")).into());
        }
        history.push(results);
    }
    Ok(history)
}

fn require_same_bits(case: &Case, graph: &Graph, optimized: &Results, as_written: &Results) -> Outcome<()> {
    for (name, bytes) in &as_written.buffers {
        if case.unordered.contains(&name.as_str()) || *bytes == optimized.buffers[name] {
            continue;
        }
        let same = match graph.buffer(name)?.element {
            Element::F16 => optimized.require(name, &as_written.get::<half::f16>(name)),
            Element::BF16 => optimized.require(name, &as_written.get::<half::bf16>(name)),
            Element::F32 => optimized.require(name, &as_written.get::<f32>(name)),
            Element::F64 => optimized.require(name, &as_written.get::<f64>(name)),
            _ => optimized.require(name, bytes),
        };
        same.map_err(|fault| format!("optimizing changes the bits: {fault}"))?;
    }
    Ok(())
}
