//! What checking a graph found.

use std::fmt;

use kernweld_compiler::diagnostic::{Diagnostic, Sources, Span};
use kernweld_compiler::inspect::{self, Fault};
use serde::Serialize;

use crate::Backend;

/// What [`Program::check`](crate::Program::check) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The graph's name.
    pub graph_name: String,
    /// What the interpreter saw, in the order in which each first showed.
    pub findings: Vec<Finding>,
    /// Each device against the reference.
    pub comparisons: Vec<Comparison>,
}

/// One fault at one place, as it first showed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which fault it is.
    pub kind: FindingKind,
    /// Whether the result is still defined, as it is after an access out of bounds.
    pub is_warning: bool,
    /// The node that was running.
    pub node: String,
    /// The culprit, and then what else had a part, such as the other access of a race.
    pub places: Vec<FindingPlace>,
    /// The buffer, if it is about one.
    pub buffer: Option<String>,
    /// The buffer's element, or else the scalar of a workgroup or private variable.
    pub element: Option<i64>,
    /// In a buffer of structs, `element` counts those, and this is the number within one, as in `.velocity[1]`.
    pub member: Option<String>,
    /// How often it was seen at these places.
    pub count: u64,
    /// All that as text, with the source lines.
    pub message: String,
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Two threads use one cell, one of them writes, and no barrier orders them.
    Race,
    /// An index is outside its array.
    OutOfBounds,
    /// Not all threads of a workgroup reach a barrier.
    Barrier,
    /// A temporary is read where nothing has written it.
    Unwritten,
    /// The first NaN that a kernel makes and stores.
    Nan,
    /// Two draws of random numbers have the same seed.
    ReusedSeed,
    /// A derivative disagrees with finite differences.
    Gradient,
}

/// Where a [`Finding`] happened.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FindingPlace {
    /// The kernel's file, or the graph's.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<usize>,
    /// The thread's global id, unless a copy, a swap or an indirect launch did it.
    pub thread: Option<[u32; 3]>,
}

/// One device's optimized results against the unoptimized reference's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The device's back end.
    pub backend: Backend,
    /// Its name.
    pub device: String,
    /// The largest relative norm of the error in a buffer of floats.
    pub relative_error: Option<f64>,
    /// The buffers that are past the tolerance, but no further than rounding moves the reference's own results.
    pub within_rounding: Vec<String>,
    /// Where the results part, if they do.
    pub difference: Option<Difference>,
    /// What the graph needs and the device lacks. That is no fault.
    pub skipped: Option<String>,
    /// Why the graph failed there.
    pub error: Option<String>,
}

/// Where a device's results part from the reference's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The first node after which they do. It is `None` if a shorter graph does not repeat the difference.
    pub node: Option<String>,
    /// The iteration, from 0, of each loop around that node, outermost first.
    pub loop_passes: Vec<u32>,
    /// The buffer.
    pub buffer: String,
    /// Its first element that is too far off.
    pub element: u64,
    /// In a buffer of structs, `element` counts those, and this is the number within one, as in `.velocity[1]`.
    pub member: Option<String>,
    /// What the reference has there.
    pub expected: String,
    /// What the device has.
    pub found: String,
    /// The optimizer's first pass without which they agree. None is sought if a race or chance could be the cause.
    pub pass: Option<String>,
    /// Whether the order of atomics, which is each device's own, may be the cause. Then the difference is a warning.
    pub follows_atomics: bool,
}

impl Check {
    /// Whether it found no error, and each device that can run the graph agrees with the reference.
    pub fn passed(&self) -> bool {
        self.findings.iter().all(|finding| finding.is_warning) && self.comparisons.iter().all(Comparison::passed)
    }

    /// Whether it passed with no warning either.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty() && self.passed() && self.comparisons.iter().all(|device| device.difference.is_none())
    }
}

impl Finding {
    pub(crate) fn new(found: &inspect::Finding, sources: &Sources) -> Finding {
        let (kind, is_warning) = match found.fault {
            Fault::Race => (FindingKind::Race, false),
            Fault::HarmlessRace | Fault::Unfenced => (FindingKind::Race, true),
            Fault::OutOfBounds => (FindingKind::OutOfBounds, true),
            Fault::DivergentBarrier => (FindingKind::Barrier, false),
            Fault::SkippedBarrier => (FindingKind::Barrier, true),
            Fault::Unwritten => (FindingKind::Unwritten, true),
            Fault::Nan => (FindingKind::Nan, true),
            Fault::Gradient => (FindingKind::Gradient, true),
            Fault::ReusedSeed => (FindingKind::ReusedSeed, true),
        };
        let mut diagnostic = Diagnostic::input(Span::NONE, &found.message);
        diagnostic.labels = found.places.iter().map(|(span, _, action)| (*span, action.clone())).collect();
        diagnostic.notes.extend((found.count > 1).then(|| format!("seen {} times", found.count)));
        let place = |&(span, thread, _): &(Span, _, String)| {
            let (file, line) = sources.locate(span).unzip();
            FindingPlace { file: file.map(str::to_owned), line, thread }
        };
        Finding {
            kind,
            is_warning,
            node: found.node.clone(),
            places: found.places.iter().map(place).collect(),
            buffer: found.buffer.clone(),
            element: found.element,
            member: found.member.clone(),
            count: found.count,
            message: sources.render(&diagnostic),
        }
    }
}

impl Comparison {
    pub(crate) fn new(backend: Backend, device: &str) -> Comparison {
        Comparison {
            backend,
            device: device.to_owned(),
            relative_error: None,
            within_rounding: Vec::new(),
            difference: None,
            skipped: None,
            error: None,
        }
    }

    fn passed(&self) -> bool {
        self.difference.iter().all(|difference| difference.follows_atomics) && self.error.is_none()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.is_warning { "warning" } else { "error" }, self.message)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.iter().try_for_each(|node| write!(f, "first after `{node}`, "))?;
        self.loop_passes.iter().rev().try_for_each(|pass| write!(f, "in pass {pass} of its loop, "))?;
        let member = self.member.as_deref().unwrap_or_default();
        write!(f, "where `{}[{}]{member}` is {} and not {}", self.buffer, self.element, self.found, self.expected)?;
        if self.follows_atomics {
            write!(f, "; that may follow from the order of atomics, so it is only a warning")?;
        }
        self.pass.iter().try_for_each(|pass| write!(f, "; without the optimizer's pass `{pass}` it agrees"))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<9} ", self.backend)?;
        match (self, self.relative_error) {
            (Comparison { skipped: Some(reason), .. }, _) => write!(f, "was skipped: {reason}"),
            (Comparison { error: Some(error), .. }, _) => write!(f, "failed: {error}"),
            (Comparison { difference: Some(difference), .. }, _) => {
                write!(f, "differs from the reference, {difference}")
            }
            (Comparison { within_rounding: buffers, .. }, _) if !buffers.is_empty() => {
                write!(f, "agrees with the reference, as far as rounding allows in `{}`", buffers.join("`, `"))
            }
            (_, Some(error)) if error > 0.0 => write!(f, "agrees with the reference, to {error:.1e}"),
            _ => write!(f, "agrees with the reference exactly"),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| write!(f, "{finding}\n\n"))?;
        let warnings = self.findings.iter().filter(|finding| finding.is_warning).count();
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "found     {}, {}", counted(self.findings.len() - warnings, "error"), counted(warnings, "warning"))?;
        self.comparisons.iter().try_for_each(|comparison| write!(f, "\n{comparison}"))
    }
}
