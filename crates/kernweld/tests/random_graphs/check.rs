//! Runs one graph with and without the optimizer, and compares the results.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use half::f16;
use kernweld::{Backend, CompileOptions, Device, Element, Graph, Limits, Pass, Program, Role, Slices};

use crate::case::{Arithmetic, Case};
use crate::fenced::Fenced;

/// The interpreter would take minutes over a larger graph.
const MAX_INTERPRETED: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    DoesNotLoad,
    FailsUnoptimized,
    FailsOptimized,
    PassFails,
    Differs,
    Panics,
}

pub struct Fault {
    pub symptom: Symptom,
    detail: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.symptom, self.detail)
    }
}

fn fault<E: fmt::Display>(symptom: Symptom) -> impl Fn(E) -> Fault {
    move |error| Fault { symptom, detail: error.to_string() }
}

/// Gives the optimizer's decisions for a graph that runs clean.
pub fn check(case: &Case, device: &Device) -> Result<Vec<String>, Fault> {
    catch_unwind(AssertUnwindSafe(|| compare(case, device)))
        .unwrap_or_else(|_| Err(fault(Symptom::Panics)("see the message above")))
}

fn compare(case: &Case, device: &Device) -> Result<Vec<String>, Fault> {
    let graph = case.load().map_err(fault(Symptom::DoesNotLoad))?;
    let reference = Device::open("reference").unwrap();
    let is_own_oracle = case.arithmetic == Arithmetic::Approximate || case.w * case.h > MAX_INTERPRETED;
    let mut options = CompileOptions::default();
    // A length past its buffers shows whether each access has kept its bounds check.
    options.allow_overruns = true;
    options.disabled = Pass::all().collect();
    let expected = (if is_own_oracle { device } else { &reference })
        .compile_with(&graph, &options)
        .and_then(|mut program| results(case, &graph, &mut program))
        .map_err(fault(Symptom::FailsUnoptimized))?;

    options.disabled = case.disabled.iter().map(|pass| pass.to_string().parse().unwrap()).collect();
    options.limits = case.apple_limits.then_some(Limits::APPLE);
    let mut program = device.compile_with(&graph, &options).map_err(fault(Symptom::FailsOptimized))?;
    if case.spare.is_some() {
        program.allocate().map_err(fault(Symptom::FailsOptimized))?;
    }
    let report = program.plan().report().clone();
    if !report.success {
        return Err(fault(Symptom::PassFails)(report.error_message.unwrap_or_default()));
    }
    let found = results(case, &graph, &mut program).map_err(fault(Symptom::FailsOptimized))?;
    for ((place, expected), (_, found)) in expected.iter().zip(&found) {
        if let Some(at) = expected.iter().zip(found).position(|(expected, found)| expected != found) {
            let (expected, found, steps) = (expected[at], found[at], report.optimization_steps.join("\n"));
            let detail = format!("element {at} of {place} has the bits {found:#x}, not {expected:#x}\n{steps}");
            return Err(Fault { symptom: Symptom::Differs, detail });
        }
    }
    Ok(report.optimization_steps)
}

/// The bits of each output and state after each run.
fn results(case: &Case, graph: &Graph, program: &mut Program) -> kernweld::Result<Vec<(String, Vec<u32>)>> {
    let is_lent = program.compiled().device().info().backend == Backend::Cpu && !case.seed.is_multiple_of(3);
    let lent = graph.buffers().filter(|buffer| is_lent && buffer.role != Role::Temp);
    let mut lent: Vec<_> = lent.map(|buffer| Fenced::new(buffer, case.seed % 3 == 1)).collect();
    for buffer in graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State)) {
        // By name, so that the contents stay as they are when shrinking drops another buffer.
        let seed = buffer.name.bytes().fold(case.seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let contents = contents(seed, buffer.element, buffer.elements(), case.arithmetic);
        match lent.iter_mut().find(|lent| lent.buffer == buffer) {
            Some(lent) => lent.bytes().copy_from_slice(&contents),
            None => program.write_bytes(buffer.name, &contents)?,
        }
    }
    let mut results = Vec::new();
    for (number, &run) in case.runs.iter().enumerate() {
        for (param, value) in case.params(run) {
            program.set(param, value)?;
        }
        if case.spare.is_some() {
            // Otherwise new lengths would get a plan of their own only after several runs.
            program.allocate()?;
        }
        program.run_on(lent.iter_mut().fold(Slices::new(), |slices, lent| lent.lend(slices)))?;
        for buffer in graph.buffers().filter(|buffer| matches!(buffer.role, Role::Output | Role::State)) {
            let lent = lent.iter_mut().find(|lent| lent.buffer == buffer);
            let bytes = lent.map_or_else(|| program.read_bytes(buffer.name), |lent| Ok(lent.bytes().to_vec()))?;
            let bits = bits(&bytes, buffer.element, case.arithmetic);
            results.push((format!("`{}` after run {number}", buffer.name), bits));
        }
    }
    Ok(results)
}

fn contents(seed: u64, element: Element, count: u64, arithmetic: Arithmetic) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    for _ in 0..count {
        let value = random.f32() * 16.0 - 8.0;
        let value = if arithmetic == Arithmetic::Whole { value.floor() } else { value };
        match element {
            Element::F32 => bytes.extend_from_slice(&value.to_le_bytes()),
            Element::F16 => bytes.extend_from_slice(&f16::from_f32(value).to_le_bytes()),
            _ => bytes.extend_from_slice(&random.u32(..).to_le_bytes()),
        }
    }
    bytes
}

fn bits(bytes: &[u8], element: Element, arithmetic: Arithmetic) -> Vec<u32> {
    let mut words: Vec<u32> = match element {
        Element::F16 => bytemuck::pod_collect_to_vec::<_, u16>(bytes).into_iter().map(u32::from).collect(),
        _ => bytemuck::pod_collect_to_vec(bytes),
    };
    // The drivers that get whole numbers need not keep the sign of a zero.
    if arithmetic == Arithmetic::Whole && element != Element::U32 {
        let negative_zero = 1 << (8 * element.size() - 1);
        words.iter_mut().filter(|word| **word == negative_zero).for_each(|word| *word = 0);
    }
    words
}
