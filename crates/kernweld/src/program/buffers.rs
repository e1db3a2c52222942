//! A program's buffers: writing, reading and binding them.

use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph;
use kernweld_compiler::plan::AllocationId;

use super::{Place, Program};
use crate::backend::{Purpose, name_nodes};
use crate::compiled::Visible;
use crate::memory::{Condition, Memory, byte_range, zeroed};
use crate::{Buffer, Data, Element, Error, ErrorKind, Result, Role};

/// The roles that allow something, and what it is called.
pub(super) type Access = (&'static [Role], &'static str);
pub(super) const WRITE: Access = (&[Role::Input, Role::State], "only an input or a state can be set");
pub(super) const READ: Access = (&[Role::Output, Role::State], "only an output or a state can be read");
const BIND: Access = (&[Role::Input, Role::Output, Role::State], "only an input, output or state can be reached");

impl Program {
    /// Sets all of an input or state. It waits for the runs that are queued.
    pub fn write<T: Data>(&mut self, buffer: &str, data: &[T]) -> Result<()> {
        self.find_typed::<T>(buffer, WRITE)?;
        self.write_bytes(buffer, bytemuck::cast_slice(data))
    }

    /// Sets the elements of an input or state from `start` on. Those that were never set are zero.
    pub fn write_range<T: Data>(&mut self, buffer: &str, start: usize, data: &[T]) -> Result<()> {
        let visible = self.find_typed::<T>(buffer, WRITE)?;
        let range = self.range::<T>(visible, start..start.saturating_add(data.len()))?;
        self.write_at(visible, range.start, bytemuck::cast_slice(data))
    }

    /// Sets all of an input or state of any type, from little-endian bytes.
    pub fn write_bytes(&mut self, buffer: &str, bytes: &[u8]) -> Result<()> {
        let visible = self.find(buffer, WRITE)?;
        self.require_size(visible, bytes.len() as u64)?;
        self.write_at(visible, 0, bytes)
    }

    /// Gets all of an output or state. It waits for the runs that are queued.
    pub fn read<T: Data>(&self, buffer: &str) -> Result<Vec<T>> {
        self.read_range(buffer, ..)
    }

    /// Gets a range of the elements of an output or state.
    pub fn read_range<T: Data>(&self, buffer: &str, range: impl RangeBounds<usize>) -> Result<Vec<T>> {
        let visible = self.find_typed::<T>(buffer, READ)?;
        self.read_at(visible, self.range::<T>(visible, range)?)
    }

    /// Gets all of an output or state of any type, as little-endian bytes.
    pub fn read_bytes(&self, buffer: &str) -> Result<Vec<u8>> {
        let visible = self.find(buffer, READ)?;
        self.read_at(visible, 0..self.declared(visible).bytes())
    }

    /// Has the runs that follow use `memory` as an input, output or state. Nothing is copied or compiled.
    ///
    /// One buffer may stand for several inputs. A run refuses any other overlap.
    pub fn bind<T: Data>(&mut self, buffer: &str, memory: &Buffer<T>) -> Result<()> {
        let visible = self.find_typed::<T>(buffer, BIND)?;
        self.require_size(visible, memory.memory.bytes())?;
        if !memory.memory.pool().is(self.compiled.device().pool()) {
            return Err(self.refusal(visible, "was given a buffer of another device"));
        }
        if self.places[visible.home].as_ref().is_none_or(|place| !Arc::ptr_eq(&place.memory, &memory.memory)) {
            self.replace(visible.home, Some(Place { memory: Arc::clone(&memory.memory), is_shared: true }));
        }
        Ok(())
    }

    /// The memory of an input, output or state, to keep or to bind to another program. Nothing is copied.
    pub fn buffer<T: Data>(&mut self, buffer: &str) -> Result<Buffer<T>> {
        let visible = self.find_typed::<T>(buffer, BIND)?;
        let Place { memory, is_shared } = self.own_place(visible)?;
        if !is_shared {
            self.drain();
            self.replace(visible.home, Some(Place { memory: Arc::clone(&memory), is_shared: true }));
        }
        Ok(Buffer::new(memory))
    }

    pub(super) fn replace(&mut self, home: AllocationId, place: Option<Place>) -> Option<Place> {
        self.bindings = None;
        std::mem::replace(&mut self.places[home], place)
    }

    /// Allocates it, if that has not been done.
    pub(super) fn place(&mut self, home: AllocationId) -> Result<Place> {
        if let Some(place) = &self.places[home] {
            return Ok(place.clone());
        }
        let (plan, role) = (&self.plan().inner, self.compiled.role_of(home));
        let (name, bytes) = (&plan.allocations[home].name, plan.allocations[home].bytes);
        let purpose = if matches!(role, Role::Input | Role::State) { Purpose::Storage } else { Purpose::Results };
        let lease = self.compiled.account().take(purpose, bytes).map_err(|mut error| {
            if error.kind() == ErrorKind::OutOfMemory {
                let total = self.plan().report().final_memory_footprint;
                let message = format!("out of memory for `{name}`: it needs {bytes} bytes, and the graph {total}");
                error = Error::new(ErrorKind::OutOfMemory, message);
            }
            error.at_node(|| name_nodes(plan, |launch| launch.bindings.contains(&home)))
        })?;
        let place = Place { memory: Memory::new(lease, bytes, first_condition(role, bytes)), is_shared: false };
        Ok(self.places[home].insert(place).clone())
    }

    pub(super) fn write_at(&mut self, visible: Visible, start: u64, bytes: &[u8]) -> Result<()> {
        let memory = self.own_place(visible)?.memory;
        self.drain();
        memory.write(start, bytes).map_err(|error| self.compiled.failed(error))
    }

    pub(super) fn declared(&self, visible: Visible) -> &graph::Buffer {
        &self.compiled.graph().inner.buffers[visible.buffer]
    }

    pub(super) fn find_typed<T: Data>(&self, name: &str, access: Access) -> Result<Visible> {
        self.find_holding(name, access, T::ELEMENT, size_of::<T>())
    }

    /// `size` is that of the caller's type, whose scalars are `element`s.
    pub(super) fn find_holding(&self, name: &str, access: Access, element: Element, size: usize) -> Result<Visible> {
        let visible = self.find(name, access)?;
        let declared = self.declared(visible);
        if ![element, Element::U8].contains(&declared.element) {
            return Err(self.refusal(visible, &format!("holds {}, not {element}", declared.element)));
        }
        if !declared.bytes().is_multiple_of(size as u64) {
            let problem = format!("has {} bytes, which are no whole number of items of {size}", declared.bytes());
            return Err(self.refusal(visible, &problem));
        }
        Ok(visible)
    }

    pub(super) fn require_size(&self, visible: Visible, bytes: u64) -> Result<()> {
        let declared = self.declared(visible);
        let (unit, size) = match declared.element.size() {
            size if size > 1 && bytes.is_multiple_of(size) => ("elements", size),
            _ => ("bytes", 1),
        };
        if bytes == declared.bytes() {
            return Ok(());
        }
        Err(self.refusal(visible, &format!("takes {} {unit}, and was given {}", declared.bytes() / size, bytes / size)))
    }

    pub(super) fn refusal(&self, visible: Visible, problem: &str) -> Error {
        let declared = self.declared(visible);
        self.error(&Diagnostic::input(declared.span, format!("`{}` {problem}", declared.name)))
    }

    fn own_place(&mut self, visible: Visible) -> Result<Place> {
        self.place(visible.home).map_err(|error| self.compiled.failed(error))
    }

    fn range<T: Data>(&self, visible: Visible, range: impl RangeBounds<usize>) -> Result<Range<u64>> {
        let declared = self.declared(visible);
        byte_range::<T>(range, declared.bytes(), &format!("`{}`", declared.name))
            .map_err(|error| error.in_graph(self.compiled.name()))
    }

    fn read_at<T: Data>(&self, visible: Visible, range: Range<u64>) -> Result<Vec<T>> {
        self.drain();
        let declared = self.declared(visible);
        let name = format!("`{}`", declared.name);
        let read = zeroed(&range, &name).and_then(|mut data| {
            match &self.places[visible.home] {
                Some(place) => place.memory.read(&name, range.start, bytemuck::cast_slice_mut(&mut data))?,
                None => first_condition(visible.role, declared.bytes()).require_good(&name)?,
            }
            Ok(data)
        });
        read.map_err(|error| error.in_graph(self.compiled.name()))
    }

    fn find(&self, name: &str, (roles, rule): Access) -> Result<Visible> {
        let buffers = &self.compiled.graph().inner.buffers;
        let Some((buffer, declared)) = buffers.iter().find(|(_, declared)| declared.name == name) else {
            let unknown = Diagnostic::input(Span::NONE, format!("there is no buffer `{name}`"));
            return Err(self.error(&unknown.suggest(name, buffers.items().iter().map(|known| known.name.as_str()))));
        };
        match self.plan().inner.homes[buffer] {
            Some(home) if roles.contains(&declared.role) => Ok(Visible { buffer, home, role: declared.role }),
            _ => {
                let role = format!("{:?}", declared.role).to_lowercase();
                Err(self
                    .error(&Diagnostic::input(declared.span, format!("`{name}` has the role `{role}`, and {rule}"))))
            }
        }
    }
}

fn first_condition(role: Role, bytes: u64) -> Condition {
    if role == Role::Output || role == Role::Input && bytes > 0 { Condition::Empty } else { Condition::Good }
}
