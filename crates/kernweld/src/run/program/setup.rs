//! Finds the states whose first contents the set-up throws away.
//!
//! Set-up may rightly change a state that it is given, as when it normalizes it or sets its borders. No analysis of
//! addresses tells that from overwriting in every case, so the set-up is run on copies, and its results are compared.

use kernweld_compiler::diagnostic::Diagnostic;
use kernweld_compiler::graph::{self, Argument, Layout, Node, NodeKind, Slice, walk};
use kernweld_compiler::plan::{Launch, OriginKind};

use super::Program;
use super::buffers::WRITE;
use crate::describe::builder::Key;
use crate::run::driver::memory::PIECE_BYTES;
use crate::{CompileOptions, CompiledGraph, Number, Result, Role};

impl Program {
    /// Fails if the [set-up](crate::Graph::setup) is still due, and would overwrite this state so that what it holds now
    /// has no effect. The error shows the node. The first run does this for each state that was written.
    ///
    /// If the set-up writes the state, this compiles it and runs it up to five times on copies of the states.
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
        let is_setup = |node: &Node| matches!(node.kind, NodeKind::Setup(_));
        let nodes = &self.plan().written.inner.nodes;
        let mut views =
            walk(&nodes[..nodes.iter().take_while(|node| is_setup(node)).count()]).flat_map(|node| node.kind.views());
        let is_used = views.any(|view| view.bounds.buffer == visible.buffer && view.bounds.len > 0);
        if visible.role != Role::State || !is_used || self.has_done_setup() {
            return Ok(());
        }
        let mut setup = self.plan().written.clone();
        setup.edit().nodes.retain(is_setup);
        let CompileOptions { limits, allow_overruns, .. } = self.plan().options;
        let options = CompileOptions { limits, allow_overruns, ..Default::default() };
        let compiled = self.compiled.device().compile_graph(&setup, &options)?;
        let writes = |launch: &&Launch| launch.touches.iter().any(|it| it.writes && it.buffer == visible.buffer);
        let Some(writer) = compiled.plan().inner.launches().into_iter().find(writes) else { return Ok(()) };

        let launches = setup.inner.launches();
        let mut bindings =
            launches.iter().flat_map(|(_, launch)| launch.arguments.iter().zip(&launch.function.bindings));
        let seen_as = bindings.find_map(|(argument, binding)| match argument {
            Argument::Buffer(view) if view.bounds.buffer == visible.buffer => Some((view.footprint(), &binding.layout)),
            _ => None,
        });
        let element = self.declared(visible).element;
        let cells = [0, 1].map(|value| {
            let mut cell = vec![0; element.size() as usize];
            graph::store(element, Number::Int(value), &mut cell);
            cell
        });
        // These bytes make a huge positive and a huge negative number of any type, for a set-up that clamps.
        let extremes = [vec![0x7b], vec![0xfb]];
        let as_given = self.after_setup(&compiled, state, seen_as, None)?;
        for pattern in cells.iter().chain(&extremes) {
            if self.after_setup(&compiled, state, seen_as, Some(pattern))? != as_given {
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

    /// The checksum of each state after the set-up, if one starts as it is or filled with a pattern. The padding in the
    /// set-up's view of that state does not count, since no store overwrites it.
    fn after_setup(
        &self,
        setup: &CompiledGraph,
        state: &str,
        seen_as: Option<(Slice, &Layout)>,
        pattern: Option<&[u8]>,
    ) -> Result<Vec<u32>> {
        let mut copy = self.stand_in(setup.clone())?;
        let (probed, all) = copy.find(Key::Name(state), WRITE)?;
        if let Some(pattern) = pattern {
            let piece = pattern.repeat(PIECE_BYTES.min(all.end) as usize / pattern.len());
            for start in all.clone().step_by(PIECE_BYTES as usize) {
                copy.write_at(probed, start, &piece[..PIECE_BYTES.min(all.end - start) as usize])?;
            }
        }
        copy.run()?;
        let is_plain =
            |layout: &Layout| matches!(layout, Layout::Array { item, .. } if matches!(**item, Layout::Scalar(_)));
        let checksum = |visible: &super::Visible| {
            let padded = seen_as.filter(|(slice, layout)| slice.buffer == visible.buffer && !is_plain(layout));
            let (mut checksum, mut offsets) = (crc32fast::Hasher::new(), 0..);
            copy.for_each_piece(*visible, |piece| {
                let mut piece = piece.to_vec();
                if let Some((slice, layout)) = padded {
                    let is_padding =
                        |offset| slice.range().contains(&offset) && layout.is_padding(offset - slice.start);
                    piece.retain(|_| !offsets.next().is_some_and(is_padding));
                }
                checksum.update(&piece);
                Ok(())
            })?;
            Ok(checksum.finalize())
        };
        setup.visible().iter().filter(|visible| visible.role == Role::State).map(checksum).collect()
    }
}
