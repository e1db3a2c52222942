//! A launch's `args`, and the arguments that it leaves to be found by name.

use std::collections::BTreeMap;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::wgsl::{Overrides, Textures};
use kernweld_compiler::graph::{Argument, Binding, BindingKind, Element, Field, Formula, Layout, Number, View};

use super::document::{Kind, Table, Value};
use super::expression::is_name;
use super::{EntryPoint, samplers, texture_of};
use crate::describe::lang::expansion::constant;
use crate::{Graph, NameKind};

pub(crate) struct Binder<'a> {
    /// The launch's name and place.
    pub node: &'a str,
    pub span: Span,
    pub args: Table<'a>,
    pub graph: &'a mut Graph,
    /// How many values the last argument gave to a runtime-sized array.
    pub open_length: Option<u32>,
}

impl Binder<'_> {
    /// The value that stands for an argument that is left out, if its name is in the graph and of one of these kinds.
    /// `path` is a name, or `binding.member`.
    fn by_name(&mut self, path: &str, kinds: &[NameKind]) -> Option<Value> {
        let name = own_name(path);
        let source =
            self.graph.scope.names.get(name).map(|meaning| meaning.kind()).filter(|kind| kinds.contains(kind))?;
        self.graph.note_bound_by_name(self.node, path, source);
        Some(Value { kind: Kind::Text(name.into()), span: self.span })
    }

    fn missing(&self, path: &str, kinds: &[NameKind]) -> Diagnostic {
        let name = own_name(path);
        let reason = match self.graph.scope.names.get(name) {
            Some(other) => format!("it is not in `args`, and the {} `{name}` cannot stand for it", other.kind()),
            None => format!("it is not in `args`, and the graph has nothing named `{name}`"),
        };
        Diagnostic::input(self.span, format!("the launch `{}` has no value for `{path}`", self.node))
            .note(reason)
            .suggest(name, self.graph.scope.names.of(kinds))
    }

    pub fn overrides(&mut self, entry_point: &EntryPoint) -> Result<Overrides> {
        let (mut overrides, mut fractions) = (Overrides::new(), Vec::new());
        for name in &entry_point.overrides {
            let what = format!("the override `{name}`");
            let found = if self.args.get(name).is_some() { None } else { self.by_name(name, &[NameKind::Size]) };
            let Some(value) = self.args.get(name).or(found.as_ref()) else {
                if let Some(kind @ (NameKind::Param | NameKind::Counter)) =
                    self.graph.scope.names.get(name).map(|meaning| meaning.kind())
                {
                    return Err(Diagnostic::input(
                        self.span,
                        format!("{what} has the name of a {kind}, which it would not follow"),
                    )
                    .note("an override is fixed when the graph is compiled: give it a number or a size in `args`"));
                }
                continue;
            };
            let number = self.graph.scope_mut().names.number(value, &what)?;
            overrides.insert(name.clone(), (number, value.span));
            fractions.extend(self.graph.dropped_fraction(value).map(|trace| (name, what, trace, value.span)));
        }
        for (name, what, trace, span) in fractions {
            // Only a float override accepts a fraction.
            let mut trial = overrides.clone();
            trial.insert(
                name.clone(),
                (Number::Float(trace.fraction().filter(|exact| exact.fract() != 0.0).unwrap_or(0.5)), span),
            );
            if entry_point.import(&trial).is_ok() {
                self.graph.report_fraction(trace, &what, span)?;
            }
        }
        Ok(overrides)
    }

    /// What the kernel has to be imported for, and the view of each.
    pub fn textures(&mut self, entry_point: &EntryPoint) -> Result<(Textures, BTreeMap<String, View>)> {
        let (mut textures, mut views) = (Textures::new(), BTreeMap::new());
        for (name, declared_at) in &entry_point.textures {
            let found = if self.args.get(name).is_some() { None } else { self.by_name(name, &[NameKind::Buffer]) };
            let mut read = || {
                let value =
                    self.args.get(name).or(found.as_ref()).ok_or_else(|| self.missing(name, &[NameKind::Buffer]))?;
                let view = self.graph.view_of(value, &format!("the argument `{name}`"))?;
                textures.insert(name.clone(), (texture_of(&view, value.span)?, value.span));
                views.insert(name.clone(), view);
                Ok(())
            };
            read().map_err(|error: Diagnostic| error.label(*declared_at, "declared here"))?;
        }
        Ok((textures, views))
    }

    fn sampler(&mut self, Binding { name, layout, .. }: &Binding, compares: bool) -> Result<Argument> {
        let missing = || {
            Diagnostic::input(self.span, format!("the launch `{}` has no value for the sampler `{name}`", self.node))
                .note(
                    "give it a table such as `{ filter = \"linear\", address = \"repeat\" }`, or `{}` for the defaults",
                )
        };
        let value = self.args.get(name).ok_or_else(missing)?;
        let sampler = samplers::read(value, name, compares, &mut self.graph.scope_mut().names)?;
        let numbers = layout.scalars().into_iter().zip(constant(&sampler).scalars);
        let field =
            |((offset, element), number)| Field { offset, element, value: Formula::number(number), span: value.span };
        Ok(Argument::Values(numbers.map(field).collect()))
    }

    pub fn argument(&mut self, binding: &Binding) -> Result<Argument> {
        let Binding { name, kind, layout, .. } = binding;
        if let BindingKind::Sampler { compares } = *kind {
            return self.sampler(binding, compares).map_err(|error| error.label(binding.span, "declared here"));
        }
        let given = self.args.get(name);
        let found = if given.is_some() { None } else { self.by_name(name, &[NameKind::Buffer]) };
        let names = &self.graph.scope.names;
        // A string that names nothing is most likely a misspelled buffer.
        let is_unknown = |value: &Value| {
            matches!(&value.kind, Kind::Text(text) if is_name(text.trim())) && names.named(value).is_none()
        };
        let is_storage = *kind == BindingKind::Storage;
        let argument = match given.or(found.as_ref()) {
            None if is_storage && names.get(name).is_none() && !self.has_members_by_name(layout) => {
                Err(self.missing(name, &[NameKind::Buffer]))
            }
            Some(value) if names.is_view(value) || is_storage && is_unknown(value) => self.view(binding, value),
            value => {
                let mut fields = Vec::new();
                self.fields(name, layout, 0, value, &mut fields).map(|()| Argument::Values(fields))
            }
        };
        argument.map_err(|error| error.label(binding.span, "declared here"))
    }

    /// One element of a `u32` buffer is also an expression, so a scalar of any other type takes its value.
    fn view(&mut self, Binding { name, layout, .. }: &Binding, value: &Value) -> Result<Argument> {
        let view = self.graph.view_of(value, &format!("the argument `{name}`"))?;
        let is_number = view.element == Element::U32 && view.shape().is_empty() && view.name.ends_with(']');
        match *layout {
            Layout::Scalar(element) if is_number && element != Element::U32 => {
                Ok(Argument::Values(vec![Field { offset: 0, element, value: view.word(0), span: value.span }]))
            }
            _ => Ok(Argument::Buffer(view)),
        }
    }

    fn has_members_by_name(&self, layout: &Layout) -> bool {
        let is_number =
            |name| self.graph.scope.names.get(name).is_some_and(|meaning| meaning.kind() != NameKind::Buffer);
        matches!(layout, Layout::Struct { members, .. } if members.iter().any(|member| is_number(&member.name)))
    }

    /// Adds a field for each scalar of a layout that starts at `offset`.
    fn fields(
        &mut self,
        path: &str,
        layout: &Layout,
        offset: u32,
        given: Option<&Value>,
        fields: &mut Vec<Field>,
    ) -> Result<()> {
        const NUMBERS: [NameKind; 3] = [NameKind::Size, NameKind::Param, NameKind::Counter];
        let what = format!("`{path}`");
        let (item, stride, count) = match *layout {
            Layout::Scalar(element) => {
                let found = if given.is_some() { None } else { self.by_name(path, &NUMBERS) };
                let value = given.or(found.as_ref()).ok_or_else(|| self.missing(path, &NUMBERS))?;
                fields.push(Field { offset, element, value: self.graph.formula(value, &what)?, span: value.span });
                return if element.is_float() { self.graph.check_fraction(value, &what) } else { Ok(()) };
            }
            Layout::Struct { ref members, .. } => {
                let table = given.map(|value| self.compound(value, &what, Value::table)).transpose()?;
                if let Some(table) = table {
                    table.allow("member", &members.iter().map(|member| &*member.name).collect::<Vec<_>>())?;
                }
                return members.iter().try_for_each(|member| {
                    let given = table.and_then(|table| table.get(&member.name));
                    self.fields(
                        &format!("{path}.{}", member.name),
                        &member.layout,
                        offset + member.offset,
                        given,
                        fields,
                    )
                });
            }
            Layout::Vector(element, lanes) => (&Layout::Scalar(element), element.size() as u32, Some(lanes)),
            Layout::Array { ref item, stride, count } => (&**item, stride, count),
        };
        let found = if given.is_some() { None } else { self.by_name(path, &[NameKind::Param]) };
        let wanted = count.map_or("a list".into(), |count| format!("a list of {count} values"));
        let list =
            given.or(found.as_ref()).ok_or_else(|| self.missing(path, &[]).note(format!("it takes {wanted}")))?;
        let named = self.graph.scope.names.items(list);
        let values: Vec<&Value> = match (&named, &list.kind) {
            (Some(items), _) => items.iter().collect(),
            // A param that is one of Rust's matrices has its columns as members.
            (_, Kind::Table(columns)) if columns.first().is_some_and(|first| first.key == "x_axis") => {
                columns.iter().map(|column| &column.value).collect()
            }
            _ => self.compound(list, &what, Value::list)?.iter().collect(),
        };
        match count {
            Some(count) if values.len() != count as usize => {
                return Err(list.error(format!("{what} takes {wanted}, not {}", values.len())));
            }
            None if u64::from(offset) + u64::from(stride) * values.len() as u64 > i32::MAX as u64 => {
                return Err(list.error(format!("{what} is given 2 GiB of values or more")));
            }
            _ => self.open_length = self.open_length.or(count.is_none().then_some(values.len() as u32)),
        }
        values.iter().zip(0..).try_for_each(|(value, index)| {
            self.fields(&format!("{path}[{index}]"), item, offset + index * stride, Some(value), fields)
        })
    }

    /// A list or a table. A string in its place is most likely a misspelled buffer.
    fn compound<'v, T>(&self, value: &'v Value, what: &str, get: fn(&'v Value, &str) -> Result<T>) -> Result<T> {
        get(value, what).map_err(|error| match &value.kind {
            Kind::Text(name) if self.graph.scope.names.get(name).is_none() => error
                .note(format!("there is no buffer `{name}`"))
                .suggest(name, self.graph.scope.names.of(&[NameKind::Buffer])),
            _ => error,
        })
    }
}

fn own_name(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, member)| member)
}
