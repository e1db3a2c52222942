//! Shows each access and barrier that the interpreter runs to the watchers that it concerns.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::barriers::Missed;
use super::bounds;
use super::findings::Findings;
use super::moment::{Group, Moment};
use super::nan::{Lineage, Nans};
use super::print::Printer;
use super::races::{Races, Sites};
use super::unwritten::Written;
use crate::graph::{Function, Graph, Launch, Slice};
use crate::interpret::{Columns, Halt, Observer, Shape};
use crate::ir::{Fence, Memory, Stmt, StmtKind, Value};

/// What is worked out once for each kernel.
struct Study {
    sites: Sites,
    lineage: Lineage,
}

pub(super) struct Watch<'a> {
    graph: &'a Graph,
    /// Otherwise it only prints.
    checks: bool,
    studies: FxHashMap<*const Function, Rc<Study>>,
    launch: Option<(&'a Launch, Rc<Study>)>,
    /// What each of its bindings is bound to, if that is a buffer.
    slices: Vec<Option<Slice>>,
    group: Group,
    /// What has been [shown](Memory::Coordinates) for the next access.
    coordinates: Vec<Value>,
    pub findings: Findings<'a>,
    pub written: Written<'a>,
    pub nans: Nans,
    races: Races,
    missed: Missed,
    printer: Printer<'a>,
}

impl<'a> Watch<'a> {
    pub fn new(graph: &'a Graph, print: &'a mut dyn FnMut(&str)) -> Watch<'a> {
        Watch {
            graph,
            checks: false,
            studies: FxHashMap::default(),
            launch: None,
            slices: Vec::new(),
            group: Group::default(),
            coordinates: Vec::new(),
            findings: Findings::default(),
            written: Written::new(graph),
            nans: Nans::default(),
            races: Races::new(graph),
            missed: Missed::default(),
            printer: Printer::new(print),
        }
    }

    pub fn start_run(&mut self, checks: bool) -> Result<(), Halt> {
        self.checks = checks;
        if checks { self.written.start_run() } else { Ok(()) }
    }

    pub fn start_launch(&mut self, launch: &'a Launch, slices: Vec<Option<Slice>>) -> Result<(), Halt> {
        let function @ Function { kernel, .. } = &*launch.function;
        let study = || Rc::new(Study { sites: Sites::of(kernel), lineage: Lineage::of(kernel) });
        let study = self.studies.entry(function).or_insert_with(study);
        (self.launch, self.slices) = (Some((launch, Rc::clone(study))), slices);
        if self.checks { self.races.start_launch(self.graph, launch, &self.slices, &study.sites) } else { Ok(()) }
    }
}

impl Observer for Watch<'_> {
    fn start_workgroup(&mut self, shape: Shape, first_thread: u32) {
        self.group = Group { shape, first_thread };
        self.races.clock.start_workgroup(first_thread);
    }

    fn statement(&mut self, stmt: &Stmt, running: &[usize], columns: &Columns) {
        let Watch { graph, group, launch: Some((launch, ref study)), ref slices, ref mut findings, .. } = *self else {
            return;
        };
        let moment = stmt.kind.access().map(|access| {
            let (function, memory) = (&*launch.function, launch.function.kernel.memories[access.memory]);
            let slice = if let Memory::Binding(slot) = memory { slices[slot as usize] } else { None };
            Moment { graph, function, group, stmt, access, memory, slice, running, columns }
        });
        match (moment, &stmt.kind) {
            (Some(moment @ Moment { memory: Memory::Printer(piece), .. }), _) => self.printer.piece(moment, piece),
            _ if !self.checks => {}
            (Some(Moment { memory: Memory::Coordinates, access, .. }), _) => self.coordinates.push(access.index),
            (Some(moment), _) => {
                self.missed.statement(group, stmt.span, running, findings);
                bounds::watch(moment, &self.coordinates, findings);
                self.coordinates.clear();
                self.written.watch(moment, findings);
                self.nans.watch(moment, &study.lineage, findings);
                self.races.watch(moment, &study.sites, findings);
            }
            (None, &StmtKind::Barrier(fence)) => {
                self.missed.statement(group, stmt.span, running, findings);
                self.races.clock.barrier(fence);
                if fence != Fence::Subgroup {
                    self.missed.barrier(group, stmt.span, running);
                }
            }
            _ => {}
        }
    }

    fn end_workgroup(&mut self) {
        self.missed.end_workgroup(self.group, &mut self.findings);
    }
}
