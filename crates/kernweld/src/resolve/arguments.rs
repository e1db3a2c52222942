//! A launch's `args`, and the arguments that it leaves to be found by name.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Argument, Binding, BindingKind, Buffer, Field, Layout, Number};
use kernweld_compiler::wgsl::Overrides;

use super::document::{Kind, Table, Value, unsupported};
use super::names::Names;
use crate::{BoundByName, NameKind};

pub(crate) struct Binder<'a> {
    /// The launch's name and place.
    pub node: &'a str,
    pub span: Span,
    pub args: Table<'a>,
    pub names: &'a mut Names<'static>,
    pub buffers: &'a [Buffer],
    pub bound_by_name: &'a mut Vec<BoundByName>,
}

impl Binder<'_> {
    /// The value that stands for an argument that is left out, if its name is in the graph and of one of these kinds.
    /// `path` is a name, or `binding.member`.
    fn by_name(&mut self, path: &str, kinds: &[NameKind]) -> Option<Value> {
        let name = own_name(path);
        let source = self.names.get(name).map(|meaning| meaning.kind()).filter(|kind| kinds.contains(kind))?;
        self.bound_by_name.push(BoundByName { node: self.node.into(), argument: path.into(), source });
        Some(Value { kind: Kind::Text(name.into()), span: self.span })
    }

    fn missing(&self, path: &str, kinds: &[NameKind]) -> Diagnostic {
        let name = own_name(path);
        let reason = match self.names.get(name) {
            Some(other) => format!("it is not in `args`, and the {} `{name}` cannot stand for it", other.kind()),
            None => format!("it is not in `args`, and the graph has nothing named `{name}`"),
        };
        Diagnostic::input(self.span, format!("the launch `{}` has no value for `{path}`", self.node))
            .note(reason)
            .suggest(name, self.names.of(kinds))
    }

    pub fn overrides(&mut self, reached: &[String]) -> Result<Overrides> {
        let mut overrides = Overrides::new();
        for name in reached {
            let what = format!("the override `{name}`");
            let found = if self.args.get(name).is_some() { None } else { self.by_name(name, &[NameKind::Size]) };
            let given = self.args.get(name).or(found.as_ref());
            let changing = given.map_or(self.names.get(name), |value| self.names.named(value)).map(|it| it.kind());
            if let Some(kind @ (NameKind::Param | NameKind::Counter)) = changing {
                let span = given.map_or(self.span, |value| value.span);
                return Err(Diagnostic::unsupported(span, format!("a {kind} is not supported as the value of {what}"))
                    .note("an override is fixed when the graph is compiled: give it a number or a size in `args`"));
            }
            let Some(value) = given else { continue };
            let number = match value.kind {
                Kind::Bool(truth) => Number::Int(truth.into()),
                _ => self.names.number(value, &what)?,
            };
            overrides.insert(name.clone(), (number, value.span));
        }
        Ok(overrides)
    }

    pub fn argument(&mut self, binding: &Binding) -> Result<Argument> {
        let Binding { name, kind, layout, .. } = binding;
        let given = self.args.get(name);
        let found = if given.is_some() { None } else { self.by_name(name, &[NameKind::Buffer]) };
        let argument = match (given.or(found.as_ref()), kind) {
            (None, BindingKind::Storage) => Err(self.missing(name, &[NameKind::Buffer])),
            (Some(value), BindingKind::Storage) if !matches!(value.kind, Kind::Text(_) | Kind::Slice(_)) => {
                Err(unsupported(value.span, "values for storage bindings").note(format!("`{name}` needs a buffer")))
            }
            (Some(value), _) if *kind == BindingKind::Storage || self.names.is_slice(value) => {
                self.names.slice(value, &format!("the argument `{name}`"), self.buffers).map(Argument::Buffer)
            }
            (value, _) => {
                let mut fields = Vec::new();
                self.fields(name, layout, 0, value, &mut fields).map(|()| Argument::Values(fields))
            }
        };
        argument.map_err(|error| error.label(binding.span, "declared here"))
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
                fields.push(Field { offset, element, value: self.names.scalar(value, &what)?, span: value.span });
                return Ok(());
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
            Layout::Vector(element, lanes) => (&Layout::Scalar(element), element.size() as u32, lanes),
            Layout::Array { ref item, stride, count } => (&**item, stride, count.unwrap_or(0)),
        };
        let list = given.ok_or_else(|| self.missing(path, &[]).note(format!("it takes a list of {count} values")))?;
        let values = self.compound(list, &what, Value::list)?;
        if values.len() != count as usize {
            return Err(list.error(format!("{what} takes a list of {count} values, not {}", values.len())));
        }
        values.iter().zip(0..).try_for_each(|(value, index)| {
            self.fields(&format!("{path}[{index}]"), item, offset + index * stride, Some(value), fields)
        })
    }

    /// A list or a table. A string in its place is most likely a misspelled buffer.
    fn compound<'v, T>(&self, value: &'v Value, what: &str, get: fn(&'v Value, &str) -> Result<T>) -> Result<T> {
        get(value, what).map_err(|error| match &value.kind {
            Kind::Text(name) if self.names.get(name).is_none() => {
                error.note(format!("there is no buffer `{name}`")).suggest(name, self.names.of(&[NameKind::Buffer]))
            }
            _ => error,
        })
    }
}

fn own_name(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, member)| member)
}
