//! Compiling, running and reports.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use kernweld::__binding::{Callable, Given};
use kernweld::{AggregateStatistics, CompileOptions, CompiledGraph, Language, Number, Run};
use parking_lot::{Mutex, MutexGuard};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList};
use smallvec::SmallVec;

use crate::arguments::Arguments;
use crate::device::{Buffer, Device};
use crate::graph::Graph;
use crate::{Report, exception, on_all_cores, released, report};

/// Python takes signals only between its own instructions. A run that is known to be this short goes on the caller's thread,
/// and any other on its queue's, while the caller looks for signals this often.
const PATIENCE: Duration = Duration::from_millis(20);

/// Where the memory for a buffer is. These numbers are also in `_call.py`.
const ON_HOST: u8 = 0;
const CONSTANT: u8 = 1;
const ON_CUDA: u8 = 2;

#[pyclass(frozen, module = "kernweld._native")]
#[derive(Default)]
pub struct Family(Mutex<kernweld::__binding::Family>);

#[pyclass(frozen, module = "kernweld._native")]
pub struct Program {
    compiled: CompiledGraph,
    /// For each buffer that a call gives: where its memory is, and its group unless that comes with the call.
    sources: Vec<(u8, Option<usize>)>,
    #[pyo3(get)]
    needs_zeros: bool,
    may_not_end: bool,
    state: Mutex<State>,
}

struct State {
    callable: Callable,
    /// For each param, the greatest integer that it has had in a short run since the last long one.
    short: Option<Vec<u128>>,
}

/// What one call gives a program.
struct Call<'a> {
    params: SmallVec<[Number; 8]>,
    memory: SmallVec<[Given<'a>; 8]>,
    stream: Option<usize>,
}

/// Addresses and buffers, for the sources that have no group.
type Others<'py> = SmallVec<[Bound<'py, PyAny>; 4]>;

#[pymethods]
impl Family {
    #[new]
    fn new() -> Family {
        Family::default()
    }

    fn compile(
        &self,
        py: Python<'_>,
        graph: &Graph,
        device: &Device,
        sources: Vec<(u8, Option<usize>)>,
        optimize: bool,
        flush_denormals: bool,
    ) -> PyResult<Program> {
        let mut options = CompileOptions::default();
        (options.optimize, options.flush_denormals) = (optimize, flush_denormals);
        let callable = on_all_cores(py, || self.0.lock().compile(&graph.0.graph, &device.0, &options))?;
        Ok(Program {
            compiled: callable.program.compiled().clone(),
            sources,
            needs_zeros: callable.needs_zeros(),
            may_not_end: callable.may_not_end(),
            state: Mutex::new(State { callable, short: None }),
        })
    }
}

#[pymethods]
impl Program {
    /// Runs it. With `waits` false, it only puts the run in the stream.
    fn run(
        &self,
        arguments: &Arguments,
        others: &Bound<'_, PyList>,
        params: &Bound<'_, PyList>,
        stream: Option<usize>,
        waits: bool,
    ) -> PyResult<()> {
        let (py, others) = (params.py(), others.iter().collect());
        let call = self.call(arguments, &others, params, stream)?;
        let mut state = self.lock(py)?;
        let state = &mut *state;
        let (is_short, started) = (!self.may_not_end && state.is_short(&call.params), Instant::now());
        let submitted = released(py, || {
            call.give(&mut state.callable)?;
            match (waits, is_short) {
                (false, _) => state.callable.detach().map(|()| None),
                (true, true) => state.callable.program.run().map(|()| None),
                (true, false) => state.callable.program.submit().map(Some),
            }
        });
        let mut outcome = submitted.and_then(|run| run.map_or(Ok(()), |run| wait(py, run)));
        state.note(&call.params, waits && started.elapsed() < PATIENCE);
        if outcome.is_ok() && state.callable.has_copies(&call.memory) {
            // SAFETY: the run was given this memory.
            outcome = on_all_cores(py, || unsafe { state.callable.copy_back(&call.memory) });
        }
        state.callable.release(&call.memory);
        outcome
    }

    /// Gives a profile with its page, a check with its verdict, or what the kernels print. Nothing that it is given changes.
    fn observe(
        &self,
        what: &str,
        arguments: &Arguments,
        others: &Bound<'_, PyList>,
        params: &Bound<'_, PyList>,
    ) -> PyResult<(Report, String)> {
        let (py, others) = (params.py(), others.iter().collect());
        let call = self.call(arguments, &others, params, None)?;
        let mut state = self.lock(py)?;
        let callable = &mut state.callable;
        let outcome = on_all_cores(py, || {
            call.give(callable)?;
            match what {
                "profile" => callable.program.profile().map(|profile| (report(&profile), profile.html())),
                "check" => callable
                    .program
                    .check()
                    .map(|check| (report(&check), if check.passed() { "passed" } else { "" }.into())),
                _ => callable.printed().map(|text| ((text, String::new()), String::new())),
            }
        });
        callable.release(&call.memory);
        outcome
    }

    /// The optimizer's report, and the plan.
    fn explain(&self) -> (Report, String) {
        let plan = self.compiled.plan();
        (report(plan.report()), plan.to_string())
    }

    fn warnings(&self) -> Vec<String> {
        self.compiled.plan().warnings().to_vec()
    }

    fn emit(&self, py: Python<'_>, language: &str) -> PyResult<String> {
        use Language::*;
        let mut all = [Wgsl, Msl, Cuda, C, Ir, Dot, Flow].into_iter();
        let known = all.find(|known| format!("{known:?}").eq_ignore_ascii_case(language));
        let known =
            known.ok_or_else(|| PyValueError::new_err("the languages are wgsl, msl, cuda, c, ir, dot and flow"))?;
        on_all_cores(py, || self.compiled.plan().emit(known))
    }

    fn statistics(&self, py: Python<'_>) -> PyResult<Report> {
        self.settle(py).map(|()| report(&self.compiled.statistics()))
    }

    fn has_own_state(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.lock(py)?.callable.has_own_state(self.sources.len()))
    }

    /// Gives its temporaries back to the pool. It keeps its code.
    fn free(&self, py: Python<'_>) -> PyResult<()> {
        let mut state = self.lock(py)?;
        let callable = &mut state.callable;
        released(py, || Callable::new(&self.compiled).map(|fresh| *callable = fresh))
    }
}

#[pyfunction]
pub fn aggregate(py: Python<'_>, programs: Vec<PyRef<'_, Program>>) -> PyResult<Report> {
    let each = programs.iter().map(|program| program.settle(py).map(|()| program.compiled.statistics()));
    Ok(report(&each.collect::<PyResult<Vec<_>>>()?.iter().collect::<AggregateStatistics>()))
}

impl Program {
    /// Whoever has the lock may need the GIL, so this waits without it.
    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, State>> {
        loop {
            if let Some(state) = self.state.try_lock() {
                return Ok(state);
            }
            py.detach(|| drop(self.state.try_lock_for(PATIENCE)));
            py.check_signals()?;
        }
    }

    /// Waits for the runs in its stream, so that the statistics have them.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        let mut state = self.lock(py)?;
        let callable = &mut state.callable;
        py.detach(|| callable.wait());
        Ok(())
    }

    fn call<'a>(
        &self,
        arguments: &Arguments,
        others: &'a Others<'_>,
        params: &Bound<'_, PyList>,
        stream: Option<usize>,
    ) -> PyResult<Call<'a>> {
        let mut others = others.iter();
        let given = |&(kind, group): &(u8, Option<usize>)| {
            let address = match group {
                Some(group) => arguments.groups[group].start as usize,
                None => match others.next().ok_or_else(|| PyValueError::new_err("a buffer was left out"))? {
                    other if let Ok(buffer) = other.cast::<Buffer>() => return Ok(Given::Buffer(&buffer.get().0)),
                    other => other.extract()?,
                },
            };
            match kind {
                ON_HOST => Ok(Given::Host(address)),
                CONSTANT => Ok(Given::Constant(address)),
                ON_CUDA => Ok(Given::Cuda(address)),
                _ => Err(PyValueError::new_err("an address is on the host or on CUDA")),
            }
        };
        let number = |number: Bound<'_, PyAny>| match number.cast::<PyFloat>() {
            Ok(float) => Ok(Number::Float(float.value())),
            Err(_) => number.extract::<i64>().map(i128::from).or_else(|_| number.extract()).map(Number::Int),
        };
        let (params, memory) = (params.iter().map(number), self.sources.iter().map(given));
        Ok(Call { params: params.collect::<PyResult<_>>()?, memory: memory.collect::<PyResult<_>>()?, stream })
    }
}

impl Call<'_> {
    fn give(&self, callable: &mut Callable) -> kernweld::Result<()> {
        // SAFETY: the package holds each array until the run has ended, or else its library frees it in the stream's order.
        // The arguments' key is the program's, so their groups have the buffers' lengths and do not overlap.
        unsafe { callable.give(&self.params, &self.memory, self.stream) }
    }
}

fn magnitudes(params: &[Number]) -> impl Iterator<Item = u128> {
    params.iter().map(|param| if let Number::Int(integer) = param { integer.unsigned_abs() } else { 0 })
}

impl State {
    /// Integers count threads and iterations, so a run is taken to be short if none has more than doubled.
    fn is_short(&self, params: &[Number]) -> bool {
        self.short.as_ref().is_some_and(|most| magnitudes(params).zip(most).all(|(own, most)| own <= 2 * most))
    }

    fn note(&mut self, params: &[Number], was_short: bool) {
        if !was_short {
            self.short = None;
            return;
        }
        let most = self.short.get_or_insert_with(|| vec![0; params.len()]);
        most.iter_mut().zip(magnitudes(params)).for_each(|(most, own)| *most = own.max(*most));
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Waits for a run, and cancels it if a signal's handler raises an exception.
fn wait(py: Python<'_>, mut run: Run) -> PyResult<()> {
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    loop {
        if let std::task::Poll::Ready(outcome) = std::pin::Pin::new(&mut run).poll(&mut Context::from_waker(&waker)) {
            return outcome.map_err(|error| exception(py, &error));
        }
        py.detach(|| std::thread::park_timeout(PATIENCE));
        if let Err(interruption) = py.check_signals() {
            run.cancel();
            // The run uses the caller's memory until it has stopped.
            _ = py.detach(|| run.wait());
            return Err(interruption);
        }
    }
}
