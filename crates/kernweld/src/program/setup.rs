//! Finds the states whose first contents the set-up throws away.
//!
//! Set-up may rightly change a state that it is given, as when it normalizes it or sets its borders. No analysis of
//! addresses tells that from overwriting in every case, so the set-up is run on copies, and its results are compared.

use kernweld_compiler::diagnostic::Diagnostic;
use kernweld_compiler::graph::{self, Node, NodeKind};
use kernweld_compiler::plan::{Launch, OriginKind};

use super::buffers::WRITE;
use super::{PIECE_BYTES, Program};
use crate::builder::Key;
use crate::{CompileOptions, CompiledGraph, Number, Result, Role};

impl Program {
    /// Fails if the [set-up](crate::Graph::setup) is still due, and would overwrite this state so that what it holds now
    /// has no effect. The error shows the node. The first run does this for each state that was written.
    ///
    /// If the set-up writes the state, this compiles it and runs it up to three times on copies of the states.
    pub fn require_setup_to_keep(&mut self, state: &str) -> Result<()> {
        self.try_setup(state).map(|()| self.allow_setup_to_overwrite(state))
    }

    /// Has the first run go ahead, even if the set-up overwrites what has been written to this state so far.
    pub fn allow_setup_to_overwrite(&mut self, state: &str) {
        self.given.iter_mut().for_each(|given| _ = given.remove(state));
    }

    pub(super) fn require_setup_to_keep_given(&mut self) -> Result<()> {
        self.given.clone().into_iter().flatten().try_for_each(|state| self.require_setup_to_keep(&state))
    }

    fn try_setup(&mut self, state: &str) -> Result<()> {
        let (visible, _) = self.find(Key::Name(state), WRITE)?;
        let is_setup = |node: &Node| matches!(&node.kind, NodeKind::Loop(repeat) if repeat.is_setup);
        let nodes = self.plan().written.inner.nodes.iter().take_while(|node| is_setup(node));
        let is_used =
            nodes.flat_map(|node| node.kind.slices()).any(|slice| slice.buffer == visible.buffer && slice.len > 0);
        if visible.role != Role::State || !is_used || self.has_done_setup() {
            return Ok(());
        }
        let mut setup = self.plan().written.clone();
        setup.edit().nodes.retain(is_setup);
        let options = CompileOptions { limits: self.plan().options.limits, optimize: true, ..Default::default() };
        let compiled = self.compiled.device().compile_graph(&setup, &options)?;
        let writes = |launch: &&Launch| launch.touches.iter().any(|it| it.writes && it.buffer == visible.buffer);
        let Some(writer) = compiled.plan().inner.launches().into_iter().find(writes) else { return Ok(()) };

        let as_given = self.after_setup(&compiled, state, None)?;
        for value in [0, 1] {
            if self.after_setup(&compiled, state, Some(Number::Int(value)))? != as_given {
                return Ok(());
            }
        }
        let is_written = |kind| matches!(kind, OriginKind::Kernel | OriginKind::Transfer);
        let nodes: Vec<_> = writer.origins.iter().filter(|origin| is_written(origin.kind)).collect();
        let names: Vec<_> = nodes.iter().map(|origin| format!("`{}`", origin.name)).collect();
        let message =
            format!("set-up overwrites `{state}` in {}, so its given contents would be lost", names.join(" + "));
        let span = nodes.last().map_or(self.declared(visible).span, |origin| origin.span);
        Err(self.error(&Diagnostic::input(span, message)))
    }

    /// The checksum of each state after the set-up, if one starts as it is or with `value` in every element.
    fn after_setup(&self, setup: &CompiledGraph, state: &str, value: Option<Number>) -> Result<Vec<u32>> {
        let mut copy = self.stand_in(setup.clone())?;
        if let Some(value) = value {
            let (visible, all) = copy.find(Key::Name(state), WRITE)?;
            let element = copy.declared(visible).element;
            let mut cell = vec![0; element.size() as usize];
            graph::store(element, value, &mut cell);
            let piece = cell.repeat((PIECE_BYTES.min(all.end) / element.size()) as usize);
            for start in all.clone().step_by(PIECE_BYTES as usize) {
                copy.write_at(visible, start, &piece[..PIECE_BYTES.min(all.end - start) as usize])?;
            }
        }
        copy.run()?;
        let checksum = |&visible| {
            let mut checksum = crc32fast::Hasher::new();
            copy.for_each_piece(visible, |piece| {
                checksum.update(piece);
                Ok(())
            })?;
            Ok(checksum.finalize())
        };
        setup.visible().iter().filter(|visible| visible.role == Role::State).map(checksum).collect()
    }
}
