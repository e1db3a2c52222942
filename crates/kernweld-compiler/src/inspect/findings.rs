//! What an inspection found. A fault is described where it first shows, and after that only counted.

use rustc_hash::FxHashMap;

use crate::diagnostic::Span;
use crate::graph::{BufferId, Graph, Node};

const MAX_FINDINGS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Race,
    /// Threads store the same bits to one cell.
    HarmlessRace,
    /// Only a barrier for another kind of memory lies between two threads' accesses.
    Unfenced,
    OutOfBounds,
    /// A thread misses a barrier, and then goes on.
    DivergentBarrier,
    /// A thread ends without reaching a barrier.
    SkippedBarrier,
    Unwritten,
    Nan,
    /// An inspection sees no operations and no gradients, so the caller looks for these two.
    ReusedSeed,
    Gradient,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub fault: Fault,
    pub node: String,
    pub message: String,
    /// The culprit first. Each has the global id of its thread, if a thread does it, and what happens there.
    pub places: Vec<(Span, Option<[u32; 3]>, String)>,
    /// A buffer, and one of its elements.
    pub buffer: Option<String>,
    pub element: Option<i64>,
    /// In a buffer of structs, `element` counts those, and this is the way to the number.
    pub member: Option<String>,
    pub count: u64,
}

impl Finding {
    /// Makes it about a byte of a buffer, and names that byte's element.
    pub(super) fn locate(&mut self, graph: &Graph, buffer: BufferId, byte: i64) -> String {
        let (name, unit) = (&graph.buffers[buffer].name, graph.unit_of(buffer) as i64);
        let element = byte.div_euclid(unit);
        (self.buffer, self.element) = (Some(name.clone()), Some(element));
        self.member = graph.struct_of(buffer).map(|item| item.path(byte.rem_euclid(unit) as u32));
        format!("`{name}[{element}]{}`", self.member.as_deref().unwrap_or_default())
    }
}

#[derive(Default)]
pub(super) struct Findings<'a> {
    /// The one that is running.
    pub node: Option<&'a Node>,
    all: Vec<Finding>,
    known: FxHashMap<(Fault, [Span; 2]), usize>,
}

impl Findings<'_> {
    pub fn node_name(&self) -> String {
        self.node.map_or(String::new(), |node| node.name.clone())
    }

    /// `spans` tell it from others of its kind, in either order. `describe` fills in a new one.
    pub fn add(&mut self, fault: Fault, [a, b]: [Span; 2], describe: impl FnOnce(&mut Finding)) {
        if let Some(&known) = self.known.get(&(fault, [a, b])) {
            self.all[known].count += 1;
        } else if self.all.len() < MAX_FINDINGS || !self.has(fault) {
            let (node, message, places) = (self.node_name(), String::new(), Vec::new());
            let mut finding =
                Finding { fault, node, message, places, buffer: None, element: None, member: None, count: 1 };
            describe(&mut finding);
            self.known.extend([[a, b], [b, a]].map(|spans| ((fault, spans), self.all.len())));
            self.all.push(finding);
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.known.keys().any(|(known, _)| *known == fault)
    }

    /// Without the warnings at places that have the like error.
    pub fn finish(self) -> Vec<Finding> {
        let is_outdone = |finding: &Finding| {
            let worse = match finding.fault {
                Fault::SkippedBarrier => Fault::DivergentBarrier,
                Fault::HarmlessRace | Fault::Unfenced => Fault::Race,
                _ => return false,
            };
            self.all.iter().any(|other| other.fault == worse && other.places[0].0 == finding.places[0].0)
        };
        self.all.iter().filter(|finding| !is_outdone(finding)).cloned().collect()
    }
}
