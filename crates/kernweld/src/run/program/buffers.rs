//! A program's buffers: writing, reading and binding them.

use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph;
use kernweld_compiler::plan::AllocationId;

use super::{Backing, Program};
use crate::describe::builder::{Key, Window};
use crate::describe::lang::HostType;
use crate::describe::ranges::{byte_range, zeroed};
use crate::run::compiled::Visible;
use crate::run::driver::memory::{Condition, Memory, PIECE_BYTES};
use crate::run::driver::{Purpose, name_nodes};
use crate::{Buffer, BufferKey, Data, Error, ErrorKind, NameKind, Result, Role};

/// A buffer, and the bytes of it that the caller named.
pub(super) type Found = (Visible, Range<u64>);
/// The roles that allow something, and what it is called.
pub(super) type Access = (&'static [Role], &'static str);
pub(super) const WRITE: Access = (&[Role::Input, Role::State], "only an input or a state can be set");
pub(super) const READ: Access = (&[Role::Output, Role::State], "only an output or a state can be read");
const BIND: Access = (&[Role::Input, Role::Output, Role::State], "only an input, output or state can be reached");

impl Program {
    /// Sets all of an input or state, or of the range that a handle has. It waits for the runs that are queued.
    pub fn write<T: Data>(&mut self, buffer: impl BufferKey<T>, data: &[T]) -> Result<()> {
        let (visible, window) = self.find_typed(buffer, WRITE)?;
        self.write_all(visible, window, bytemuck::cast_slice(data), size_of::<T>() as u64)
    }

    /// Sets the elements of an input or state from `start` on. Those that were never set are zero.
    pub fn write_range<T: Data>(&mut self, buffer: impl BufferKey<T>, start: usize, data: &[T]) -> Result<()> {
        let (visible, window) = self.find_typed(buffer, WRITE)?;
        let range = self.range::<T>(visible, window, start..start.saturating_add(data.len()))?;
        self.give(visible, range.start, bytemuck::cast_slice(data))
    }

    /// Sets all of an input or state of any type, from little-endian bytes.
    pub fn write_bytes(&mut self, buffer: &str, bytes: &[u8]) -> Result<()> {
        let (visible, window) = self.find(Key::Name(buffer), WRITE)?;
        self.write_all(visible, window, bytes, self.declared(visible).element.size())
    }

    /// Sets the bytes of an input or state of any type from `start` on, so that a file can go in piece by piece.
    pub fn write_bytes_at(&mut self, buffer: &str, start: u64, bytes: &[u8]) -> Result<()> {
        let visible = self.find_bytes(buffer, WRITE, start, bytes.len())?;
        self.give(visible, start, bytes)
    }

    /// Fills `bytes` with those of an output or state of any type from `start` on.
    pub fn read_bytes_at(&self, buffer: &str, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.read_into(self.find_bytes(buffer, READ, start, bytes.len())?, start, bytes)
    }

    /// Gets all of an output or state, or of the range that a handle has. It waits for the runs that are queued.
    pub fn read<T: Data>(&self, buffer: impl BufferKey<T>) -> Result<Vec<T>> {
        self.read_range(buffer, ..)
    }

    /// Gets a range of the elements of an output or state.
    pub fn read_range<T: Data>(&self, buffer: impl BufferKey<T>, range: impl RangeBounds<usize>) -> Result<Vec<T>> {
        let (visible, window) = self.find_typed(buffer, READ)?;
        self.read_at(visible, self.range::<T>(visible, window, range)?)
    }

    /// Gets all of an output or state of any type, as little-endian bytes.
    pub fn read_bytes(&self, buffer: &str) -> Result<Vec<u8>> {
        let (visible, window) = self.find(Key::Name(buffer), READ)?;
        self.read_at(visible, window)
    }

    /// Has the runs that follow use `memory` as an input, output or state. Nothing is copied or compiled.
    ///
    /// One buffer may stand for several inputs. A run refuses any other overlap.
    pub fn bind<T: Data>(&mut self, buffer: impl BufferKey<T>, memory: &Buffer<T>) -> Result<()> {
        let visible = self.whole(self.find_typed(buffer, BIND)?)?;
        self.require_size(visible, memory.memory.bytes(), size_of::<T>() as u64)?;
        if !memory.memory.pool().is(self.compiled.device().pool()) {
            return Err(self.refusal(visible, "was given a buffer of another device"));
        }
        if self.backings[visible.home].as_ref().is_none_or(|backing| !Arc::ptr_eq(&backing.memory, &memory.memory)) {
            self.replace(visible.home, Some(Backing { memory: Arc::clone(&memory.memory), is_shared: true }));
        }
        Ok(())
    }

    /// The memory of an input, output or state, to keep or to bind to another program. Nothing is copied, so later
    /// runs go on using it.
    pub fn buffer<T: Data>(&mut self, buffer: impl BufferKey<T>) -> Result<Buffer<T>> {
        let visible = self.whole(self.find_typed(buffer, BIND)?)?;
        let Backing { memory, is_shared } = self.own_backing(visible)?;
        if !is_shared {
            self.drain();
            self.replace(visible.home, Some(Backing { memory: Arc::clone(&memory), is_shared: true }));
        }
        Ok(Buffer::new(memory))
    }

    pub(super) fn replace(&mut self, home: AllocationId, backing: Option<Backing>) -> Option<Backing> {
        self.bindings = None;
        std::mem::replace(&mut self.backings[home], backing)
    }

    /// Allocates it, if that has not been done.
    pub(super) fn backing(&mut self, home: AllocationId) -> Result<Backing> {
        if let Some(backing) = &self.backings[home] {
            return Ok(backing.clone());
        }
        let (plan, role) = (&self.plan().inner, self.compiled.role_of(home));
        let (name, bytes) = (&plan.allocations[home].name, plan.allocations[home].bytes);
        let table = plan.tables.iter().find(|(id, _)| *id == home);
        let purpose = if matches!(role, Role::Input | Role::State) || table.is_some() {
            Purpose::Storage
        } else {
            Purpose::Results
        };
        let lease = self.compiled.account().take(purpose, bytes).map_err(|mut error| {
            if error.kind() == ErrorKind::OutOfMemory {
                let total = self.plan().report().final_memory_footprint;
                let message = format!("out of memory for `{name}`: it needs {bytes} bytes, and the graph {total}");
                error = Error::new(ErrorKind::OutOfMemory, message);
            }
            error.at_node(|| name_nodes(plan, |launch| launch.bindings.contains(&home)))
        })?;
        let backing = Backing { memory: Memory::new(lease, bytes, first_condition(role, bytes)), is_shared: false };
        table.map_or(Ok(()), |(_, contents)| backing.memory.write(0, contents))?;
        Ok(self.backings[home].insert(backing).clone())
    }

    /// Writes on the caller's behalf.
    fn give(&mut self, visible: Visible, start: u64, bytes: &[u8]) -> Result<()> {
        let name = (visible.role == Role::State && !bytes.is_empty()).then(|| self.declared(visible).name.clone());
        self.given.iter_mut().for_each(|given| given.extend(name.clone()));
        self.write_at(visible, start, bytes)
    }

    pub(super) fn write_at(&mut self, visible: Visible, start: u64, bytes: &[u8]) -> Result<()> {
        let memory = self.own_backing(visible)?.memory;
        self.drain();
        memory.write(start, bytes).map_err(|error| self.compiled.failed(error))
    }

    pub(super) fn declared(&self, visible: Visible) -> &graph::Buffer {
        &self.compiled.graph().inner.buffers[visible.buffer]
    }

    fn write_all(&mut self, visible: Visible, window: Range<u64>, bytes: &[u8], item_size: u64) -> Result<()> {
        self.require_bytes(visible, window.end - window.start, bytes.len() as u64, item_size)?;
        self.give(visible, window.start, bytes)
    }

    fn find_typed<T: Data>(&self, buffer: impl BufferKey<T>, access: Access) -> Result<Found> {
        self.find_holding(buffer.key(), access, HostType::of::<T>())
    }

    pub(super) fn find_holding(&self, key: Key<'_, Window>, access: Access, ty: HostType) -> Result<Found> {
        let (visible, window) = self.find(key, access)?;
        match self.compiled.graph().host_misfit(visible.buffer, window.end - window.start, ty) {
            Some(problem) => Err(self.refusal(visible, &problem)),
            None => Ok((visible, window)),
        }
    }

    pub(super) fn whole(&self, (visible, window): Found) -> Result<Visible> {
        if window == (0..self.declared(visible).bytes()) {
            return Ok(visible);
        }
        Err(self.refusal(visible, "is needed whole here, and not a range of it"))
    }

    pub(super) fn require_size(&self, visible: Visible, bytes: u64, item_size: u64) -> Result<()> {
        self.require_bytes(visible, self.declared(visible).bytes(), bytes, item_size)
    }

    /// Its message counts the caller's items.
    fn require_bytes(&self, visible: Visible, needed: u64, bytes: u64, item_size: u64) -> Result<()> {
        let (unit, size) = match item_size {
            size if size > 1 && bytes.is_multiple_of(size) => ("elements", size),
            _ => ("bytes", 1),
        };
        if bytes == needed {
            return Ok(());
        }
        Err(self.refusal(visible, &format!("takes {} {unit}, and was given {}", needed / size, bytes / size)))
    }

    pub(super) fn refusal(&self, visible: Visible, problem: &str) -> Error {
        let declared = self.declared(visible);
        self.error(&Diagnostic::input(declared.span, format!("`{}` {problem}", declared.name)))
    }

    fn own_backing(&mut self, visible: Visible) -> Result<Backing> {
        self.backing(visible.home).map_err(|error| self.compiled.failed(error))
    }

    fn range<T: Data>(
        &self,
        visible: Visible,
        window: Range<u64>,
        range: impl RangeBounds<usize>,
    ) -> Result<Range<u64>> {
        byte_range::<T>(range, window.end - window.start, &format!("`{}`", self.declared(visible).name))
            .map(|range| window.start + range.start..window.start + range.end)
            .map_err(|error| error.in_graph(self.compiled.name()))
    }

    pub(super) fn read_at<T: Data>(&self, visible: Visible, range: Range<u64>) -> Result<Vec<T>> {
        let room = zeroed(&range, &format!("`{}`", self.declared(visible).name));
        let mut data = room.map_err(|error| error.in_graph(self.compiled.name()))?;
        self.read_into(visible, range.start, bytemuck::cast_slice_mut(&mut data)).map(|()| data)
    }

    /// Reads all of a buffer, with little memory on the host.
    pub(super) fn for_each_piece(&self, visible: Visible, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (len, mut piece) = (self.declared(visible).bytes(), Vec::new());
        (0..len).step_by(PIECE_BYTES as usize).try_for_each(|start| {
            piece.resize(PIECE_BYTES.min(len - start) as usize, 0);
            self.read_into(visible, start, &mut piece).and_then(|()| visit(&piece))
        })
    }

    pub(super) fn read_into(&self, visible: Visible, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.drain();
        let declared = self.declared(visible);
        let name = format!("`{}`", declared.name);
        let read = match &self.backings[visible.home] {
            Some(backing) => backing.memory.read(&name, start, bytes),
            None => first_condition(visible.role, declared.bytes()).require_good(&name).map(|()| bytes.fill(0)),
        };
        read.map_err(|error| error.in_graph(self.compiled.name()))
    }

    fn find_bytes(&self, buffer: &str, access: Access, start: u64, len: usize) -> Result<Visible> {
        let (visible, Range { end, .. }) = self.find(Key::Name(buffer), access)?;
        if start.checked_add(len as u64).is_none_or(|last| last > end) {
            return Err(self.refusal(visible, &format!("has {end} bytes, too few for {len} from {start} on")));
        }
        Ok(visible)
    }

    pub(super) fn find(&self, key: Key<'_, Window>, (roles, rule): Access) -> Result<Found> {
        let graph = self.compiled.graph();
        let buffers = &graph.inner.buffers;
        let (buffer, window) = match key {
            Key::Name(name) => {
                let buffer = graph.buffer_named(name).ok_or_else(|| {
                    let unknown = Diagnostic::input(Span::NONE, format!("there is no buffer `{name}`"));
                    self.error(&unknown.suggest(name, graph.scope.names.of(&[NameKind::Buffer])))
                })?;
                (buffer, 0..buffers[buffer].bytes())
            }
            Key::Handle(window) if let Some(first) = self.compiled.resized_from() => {
                return self.find_since(first, window, (roles, rule));
            }
            Key::Handle(window) => {
                let slice = graph.fixed_slice(window, Span::NONE).map_err(|error| self.error(&error))?;
                (slice.buffer, slice.range())
            }
        };
        let (declared, name) = (&buffers[buffer], &buffers[buffer].name);
        match self.plan().inner.homes[buffer] {
            Some(home) if roles.contains(&declared.role) => Ok((Visible { buffer, home, role: declared.role }, window)),
            _ => {
                let role = declared.role;
                Err(self
                    .error(&Diagnostic::input(declared.span, format!("`{name}` has the role `{role}`, and {rule}"))))
            }
        }
    }
}

fn first_condition(role: Role, bytes: u64) -> Condition {
    if role == Role::Output || role == Role::Input && bytes > 0 { Condition::Empty } else { Condition::Good }
}
