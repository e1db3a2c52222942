//! The `args` of a call, read in the caller's namespace.

use std::collections::{BTreeMap, BTreeSet};

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Buffer, Formula, Node, NodeKind, Role, View};

use crate::describe::graph_file::declarations::{Declaration, Declared};
use crate::describe::graph_file::params;
use crate::describe::graph_file::settings::Setting;
use crate::describe::resolve::document::{Entry, Table, Value};
use crate::describe::resolve::{Meaning, Names, Trace};
use crate::{Graph, GraphFile, NameKind};

pub(super) struct Arguments {
    /// The numbers of each param, and the fraction that it drops if it is one number.
    pub params: BTreeMap<String, (Vec<Formula>, Option<Trace>)>,
    pub buffers: Vec<Given>,
}

/// A view for one of the callee's buffers.
pub(super) struct Given {
    /// The callee's.
    pub name: String,
    role: Role,
    view: View,
    span: Span,
}

impl Arguments {
    /// Also sets the callee's sizes, by name and by the shapes of its buffers.
    pub fn read(graph: &mut Graph, callee: &mut GraphFile, args: Table<'_>, span: Span) -> Result<Arguments> {
        let declared = ["sizes", "params", "buffers"].into_iter().flat_map(|section| callee.section(section).entries);
        args.allow("argument", &declared.map(|entry| &*entry.key).collect::<Vec<_>>())?;
        let mut arguments = Arguments { params: BTreeMap::new(), buffers: Vec::new() };
        for Entry { key, value, .. } in args.entries {
            match callee.kind_of(key) {
                Some(NameKind::Size) => {
                    let number = graph.scope_mut().names.number(value, &format!("the size `{key}`"))?;
                    callee.settle(key, Setting { values: vec![number], source: None })?;
                }
                Some(NameKind::Param) => {
                    let what = format!("the param `{key}`");
                    let numbers = numbers(graph, value, &what)?;
                    callee
                        .section("params")
                        .get(key)
                        .map_or(Ok(()), |declared| params::require_length(&what, declared, numbers.len(), true))?;
                    arguments.params.insert(key.clone(), (numbers, graph.dropped_fraction(value)));
                }
                _ => arguments.buffers.push(Given::read(graph, callee, key, value)?),
            }
        }
        let written: Vec<&Given> = arguments.written().collect();
        for (position, given) in written.iter().enumerate() {
            let clashes = |other: &&&Given| match other.view.fixed().zip(given.view.fixed()) {
                Some((a, b)) => a.overlaps(b),
                None => (other.view.bounds, &other.view.motion) == (given.view.bounds, &given.view.motion),
            };
            if let Some(other) = written[..position].iter().find(clashes) {
                let (first, second) = (&other.name, &given.name);
                return Err(Diagnostic::input(
                    span,
                    format!("this call may store to `{first}` and `{second}`, which overlap"),
                ));
            }
        }
        Ok(arguments)
    }

    fn written(&self) -> impl Iterator<Item = &Given> {
        self.buffers.iter().filter(|given| given.role != Role::Input && !given.view.is_read_only)
    }

    /// Adds copies of what the arguments read and the call may change, so that the callee has them as they were at its start.
    pub fn set_aside(&mut self, graph: &mut Graph, call: &str, span: Span) -> Result<()> {
        let written: Vec<View> = self.written().map(|given| given.view.clone()).collect();
        let add_copy = |graph: &mut Graph, name: &str, from, to| {
            graph.push_node(Node { name: format!("{call}: copy {name}"), span, kind: NodeKind::Copy { from, to } });
        };
        for Given { name, view, .. } in self.buffers.iter_mut().filter(|given| given.role == Role::Input) {
            if written.iter().any(|other| other.may_overlap(view)) {
                let copy = graph.add_buffer(view.room_for_a_copy(span))?;
                let copy = view.like_in(graph.inner.whole(copy));
                add_copy(graph, name, std::mem::replace(view, copy.clone()), copy);
            }
        }
        let loads: BTreeSet<_> = self.formulas().flat_map(|formula| formula.loads().collect::<Vec<_>>()).collect();
        for slice in loads.into_iter().filter(|&slice| written.iter().any(|view| view.footprint().overlaps(slice))) {
            let from = View::words(slice, &graph.inner.buffers[slice.buffer]);
            let copy = graph.add_buffer(from.room_for_a_copy(span))?;
            let to = graph.inner.whole(copy);
            self.formulas().for_each(|formula| formula.redirect(slice, to.bounds));
            add_copy(graph, &from.name.clone(), from, to);
        }
        Ok(())
    }

    fn formulas(&mut self) -> impl Iterator<Item = &mut Formula> {
        let of_views = self.buffers.iter_mut().flat_map(|given| given.view.formulas_mut());
        self.params.values_mut().flat_map(|(numbers, _)| numbers).chain(of_views)
    }

    /// A launch takes what is left out by its name, and a call does not. These warn where that could pass unnoticed.
    pub fn left_out(&self, callee: &GraphFile, own: &Names<'_>, callers: &Names<'_>, span: Span) -> Vec<Diagnostic> {
        let is_followed =
            |name: &str| matches!(own.get(name), Some(Meaning::Bound(formula)) if formula.fixed().is_none());
        let params = callee.section("params").entries.iter().map(|entry| &*entry.key).filter(|&name| {
            matches!(callers.get(name), Some(Meaning::Param(_)))
                && !self.params.contains_key(name)
                && !is_followed(name)
        });
        let outputs =
            callee.declarations().flatten().filter(|it| it.role == Role::Output).map(|it| it.name).filter(|&name| {
                matches!(callers.get(name), Some(Meaning::Buffer(_)))
                    && self.buffers.iter().all(|given| given.name != name)
            });
        let warning = |name: &str, outcome: &str| {
            Diagnostic::input(span, format!("this call leaves out `{name}`, so {outcome}"))
                .note(format!("a call takes nothing by its name: write `{name} = \"{name}\"` in `args`"))
        };
        let params = params.map(|name| warning(name, "that keeps its default, whatever the caller's param is"));
        params.chain(outputs.map(|name| warning(name, "that output is thrown away"))).collect()
    }
}

impl Given {
    fn read(graph: &mut Graph, callee: &mut GraphFile, name: &str, value: &Value) -> Result<Given> {
        let declaration = callee.declaration(name)?;
        let (role, holds_structs) = (declaration.role, declaration.holds_structs());
        let is_texture = declaration.texel_elements().is_some();
        let rank = declaration.shape.len() + usize::from(is_texture);
        let mut view = graph.view_of(value, &format!("the argument `{name}`"))?;
        match role {
            Role::Temp => {
                let message = format!("`{name}` is a temp, and a call can bind only an input, an output or a state");
                return Err(value.error(message).label(declaration.span, "declared here"));
            }
            Role::Output => view.require_writable(&format!("this call, through its output `{name}`,"), value.span)?,
            _ => {}
        }
        // A range is flat, and one element may be taken for an array of one.
        let is_range = view.is_elastic() || view.name.contains("..");
        let item = if holds_structs { view.item_bytes() } else { view.element.size() };
        if (view.holds_structs || !holds_structs) && (rank == 1 && is_range || rank <= 1 && view.frame_bytes() == item)
        {
            let within_item = holds_structs.then(|| item / view.element.size());
            view = view.reshaped([view.frame_bytes() / item].into_iter().take(rank).chain(within_item).collect());
        }
        let mut shape = view.texture().filter(|_| is_texture).map_or_else(|| view.shape(), |texture| texture.shape);
        shape.truncate(shape.len().saturating_sub(holds_structs.into()));
        callee.settle_shape(name, &shape, &view.name).map_err(|error| error.label(value.span, "given here"))?;
        Ok(Given { name: name.into(), role, view, span: value.span })
    }

    /// Its view, if that has the type and the shape of the callee's buffer.
    pub fn fitted(&self, declaration: &Declaration<'_>, declared: &Declared, graph: &Graph) -> Result<View> {
        let (Given { name, view, .. }, Buffer { element, shape, .. }) = (self, &declared.buffer);
        let items = declared.item.as_ref().zip(graph.inner.struct_of(view.bounds.buffer));
        let difference = match () {
            () if let Some((own, given)) = declared.texture.as_deref().zip(view.texture())
                && (own.format, own.levels) != (given.format, given.levels) =>
            {
                let [given, own] = [&given, own].map(|it| format!("{} with {} mip levels", it.format, it.levels));
                format!("is {given}, but `{name}` is {own}")
            }
            () if view.element != *element => format!("is {}, but `{name}` is {element}", view.element),
            () if view.shape() != *shape => format!("has shape {:?}, but `{name}` has shape {shape:?}", view.shape()),
            () if items.is_some_and(|(own, given)| own.scalars() != given.scalars()) => {
                format!("holds other structs than `{name}`")
            }
            () => return Ok(view.clone().of_texture(declared.texture.clone())),
        };
        Err(Diagnostic::input(self.span, format!("`{}` {difference}", view.name))
            .label(declaration.span, "declared here"))
    }
}

/// Of a number, a list, or the name of a list, in order.
fn numbers(graph: &mut Graph, value: &Value, what: &str) -> Result<Vec<Formula>> {
    let named = graph.scope.names.items(value);
    match value.list(what).ok().or(named.as_deref()) {
        Some(items) => Ok(items.iter().map(|item| numbers(graph, item, what)).collect::<Result<Vec<_>>>()?.concat()),
        None => graph.formula(value, what).map(|formula| vec![formula]),
    }
}
