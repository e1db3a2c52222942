//! The rules of launches.

use std::sync::Arc;

use super::Validator;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Argument, Binding, BindingKind, Field, Function, Grid, Launch, Layout, MAX_ELEMENTS, View};
use crate::ir::{Memory, walk};

impl Validator<'_> {
    pub(super) fn launch(&mut self, Launch { function, grid, arguments, .. }: &Launch) -> Result<()> {
        self.grid(grid, function)?;
        self.require(arguments.len() == function.bindings.len(), || {
            format!("`{}` takes {} arguments, not {}", function.name, function.bindings.len(), arguments.len())
        })?;
        let stores = self.stores.entry(Arc::as_ptr(function)).or_insert_with(|| first_stores(function)).clone();
        for ((binding, argument), store) in function.bindings.iter().zip(arguments).zip(stores) {
            let writer = || format!("`{}`, through its argument `{}`,", function.name, binding.name);
            let blame_store = |error: Diagnostic| error.label(store.unwrap_or(Span::NONE), "the store");
            let blame_binding = |error: Diagnostic| error.label(binding.span, "declared here");
            match argument {
                Argument::Buffer(view) => {
                    self.fits(view, binding).map_err(blame_binding)?;
                    store.map_or(Ok(()), |_| self.writable(view, &writer()).map_err(blame_store))?;
                }
                Argument::Values(_) if store.is_some() => {
                    return Err(blame_store(self.error(format!("{} stores to values; it needs a buffer", writer()))));
                }
                Argument::Values(fields) => {
                    fields.iter().try_for_each(|field| self.field(field, binding)).map_err(blame_binding)?
                }
            }
        }
        Ok(())
    }

    fn grid(&self, grid: &Grid, function: &Function) -> Result<()> {
        let counts = match grid {
            Grid::Threads(counts) | Grid::Groups(counts) => counts,
            Grid::Indirect(view) => return self.holds_u32s(view, 3, "`indirect` needs three workgroup counts"),
        };
        for (count, size) in counts.iter().zip(function.kernel.workgroup.unwrap_or([1; 3]).map(u64::from)) {
            let count = self.count(count)?;
            let threads = if matches!(grid, Grid::Threads(_)) { count.next_multiple_of(size) } else { count * size };
            if threads > u32::MAX.into() {
                let message = format!("`{}` would have {threads} threads along one axis", function.name);
                return Err(Diagnostic::unsupported(self.span, message).note("a global id must fit in a `u32`"));
            }
        }
        Ok(())
    }

    fn field(&self, field: &Field, binding: &Binding) -> Result<()> {
        let role = format!("`{}`", path_to(&binding.name, &binding.layout, field.offset));
        self.value(&field.value, field.element, field.span.or(self.span), &role).map(drop)
    }

    fn fits(&self, view: &View, Binding { name, kind, layout, .. }: &Binding) -> Result<()> {
        if let Some(wanted) = layout.conflicting_element(view.element).filter(|_| *kind != BindingKind::Texture) {
            let View { name: buffer, element, .. } = view;
            return Err(self
                .error(format!("the argument `{name}` is made of {wanted}, but the buffer `{buffer}` is {element}")));
        }
        let bytes = view.fixed().map_or(view.frame_bytes(), |slice| slice.len);
        self.require(bytes >= layout.min_size(), || {
            let (needed, contents) = (layout.min_size(), self.contents(view));
            format!("the argument `{name}` needs {needed} bytes, but {contents}, which is {} bytes", view.most_bytes())
        })?;
        self.require(view.footprint().len / narrowest(layout) <= MAX_ELEMENTS, || {
            format!("through the argument `{name}`, `{}` has more than {MAX_ELEMENTS} scalars", view.name)
        })
    }
}

fn first_stores(function: &Function) -> Vec<Option<Span>> {
    let mut stores = vec![None; function.bindings.len()];
    walk(&function.kernel.body, &mut |stmt| {
        if let Some(access) = stmt.kind.access().filter(|_| stmt.kind.writes())
            && let Memory::Binding(slot) = function.kernel.memories[access.memory]
        {
            stores[slot as usize].get_or_insert(stmt.span);
        }
    });
    stores
}

/// The size of the smallest scalar.
fn narrowest(layout: &Layout) -> u64 {
    match layout {
        Layout::Scalar(element) | Layout::Vector(element, _) => element.size(),
        Layout::Array { item, .. } => narrowest(item),
        Layout::Struct { members, .. } => members.iter().map(|member| narrowest(&member.layout)).min().unwrap_or(1),
    }
}

/// Names the member that holds a byte, as `binding.member.member`.
fn path_to(name: &str, layout: &Layout, offset: u32) -> String {
    match layout {
        Layout::Struct { members, .. } if let Some(member) = members.iter().rfind(|member| member.offset <= offset) => {
            path_to(format!("{name}.{}", member.name).trim_end_matches('.'), &member.layout, offset - member.offset)
        }
        _ => name.to_owned(),
    }
}
