//! Params. One of a vector, an array or a struct is a param for each of its numbers, and those have consecutive ids.

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust::syntax::Type;
use kernweld_compiler::graph::{self, ParamId};

use super::Private;
use crate::describe::lang::expansion::constant;
use crate::describe::resolve::Meaning;
use crate::{Graph, NameKind, Number, Param, Value};

/// What [`Program::set`](crate::Program::set) takes: a [`Value`](trait@Value) or a [`Number`]. It is sealed.
#[diagnostic::on_unimplemented(message = "a param cannot hold a `{Self}`")]
pub trait ParamValue {
    #[doc(hidden)]
    fn numbers(self, _: Private) -> (Type, Vec<Number>);
}

impl<T: Value> ParamValue for T {
    fn numbers(self, _: Private) -> (Type, Vec<Number>) {
        let mut numbers = Vec::new();
        self.flatten(&mut numbers);
        (T::describe(), numbers)
    }
}

impl ParamValue for Number {
    fn numbers(self, _: Private) -> (Type, Vec<Number>) {
        (f64::describe(), vec![self])
    }
}

/// The name of a value and of each of its parts, in order, with how many parts each has. A number has `None`.
fn parts(name: &str, ty: &Type) -> Vec<(String, Option<usize>)> {
    let items = |item: &Type, len| (0..len).map(|index| parts(&format!("{name}[{index}]"), item)).collect();
    let inner: Vec<Vec<_>> = match ty {
        Type::Scalar(_) => return vec![(name.into(), None)],
        Type::Vector(scalar, lanes) => items(&Type::Scalar(*scalar), *lanes as usize),
        Type::Array(item, len) => items(item, len.unwrap_or(0)),
        Type::Struct(members) => members.iter().map(|(member, ty)| parts(&format!("{name}.{member}"), ty)).collect(),
    };
    [(name.into(), Some(inner.len()))].into_iter().chain(inner.into_iter().flatten()).collect()
}

fn holds_nothing(name: &str, span: Span) -> Diagnostic {
    Diagnostic::input(span, format!("the param `{name}` holds no number"))
}

impl Graph {
    /// A value that [`Program::set`](crate::Program::set) changes between runs, with nothing compiled again. Kernels
    /// take it as an argument; an integer can also count threads or iterations.
    ///
    /// The numbers of a vector, an array or a struct also have names of their own, such as `gravity[1]` and `air.drag`.
    /// Each is an argument of its own in the compiled code, so a long table belongs in a buffer.
    #[track_caller]
    pub fn param<T: Value>(&mut self, name: &str, default: T) -> Param<T> {
        let declared = self.step(|graph, span| {
            let (mut defaults, mut first) = (constant(&default).scalars.into_iter(), None);
            for (name, len) in parts(&graph.scope.scopes.qualify(name), &T::describe()) {
                let id = ParamId::new(graph.inner.params.len());
                graph.scope_mut().names.declare(&name, span, len.map_or(Meaning::Param(id), Meaning::List))?;
                if len.is_none() {
                    let default = defaults.next().expect("a value has a number for each of its type's");
                    first.get_or_insert(graph.add_param(graph::Param { name, default, span }));
                }
            }
            Ok(graph.param_handle(first.ok_or_else(|| holds_nothing(name, span))?))
        });
        declared.unwrap_or(Param::NONE)
    }

    /// The handle of a param that has this name, as one of a loaded graph does. A list is a vector or an array.
    #[track_caller]
    pub fn find_param<T: Value>(&mut self, name: &str) -> Param<T> {
        let found = self.step(|graph, span| Ok(graph.param_handle(graph.param_named(name, &T::describe(), span)?)));
        found.unwrap_or(Param::NONE)
    }

    /// Adds a param, and leaves its name out of the graph's namespace.
    pub(crate) fn add_param(&mut self, param: graph::Param) -> ParamId {
        self.scope_mut().stamps.issue(NameKind::Param);
        self.edit().params.push(param)
    }

    /// The first number of a param, which must have the parts that `ty` has.
    pub(crate) fn param_named(&self, name: &str, ty: &Type, span: Span) -> Result<ParamId> {
        let mut ids = Vec::new();
        for (name, wanted) in parts(name, ty) {
            let wrong = |fault| Err(Diagnostic::input(span, format!("`{name}` {fault}")));
            match (self.scope.names.get(&name), wanted) {
                (Some(Meaning::Param(id)), None)
                    if ids.last().is_some_and(|last: &ParamId| last.index() + 1 != id.index()) =>
                {
                    return wrong("is declared in another order than this type has it".into());
                }
                (Some(Meaning::Param(id)), None) => ids.push(id),
                (Some(Meaning::List(len)), Some(wanted)) if len == wanted => {}
                (Some(Meaning::List(len)), Some(wanted)) => return wrong(format!("has {len} items, and not {wanted}")),
                (Some(Meaning::Param(_)), Some(wanted)) => return wrong(format!("is one number, and not {wanted}")),
                (Some(Meaning::List(_)), None) => {
                    let mut names = self.inner.params.items().iter().map(|param| &param.name);
                    let item =
                        names.find(|item| item.strip_prefix(&name).is_some_and(|end| end.starts_with(['[', '.'])));
                    let example = item.map(|item| format!(", such as `{item}`")).unwrap_or_default();
                    return wrong(format!("is a list: set its items{example}, or all of it"));
                }
                _ => return Err(self.lacks(NameKind::Param, &name, span)),
            }
        }
        ids.first().copied().ok_or_else(|| holds_nothing(name, span))
    }
}
