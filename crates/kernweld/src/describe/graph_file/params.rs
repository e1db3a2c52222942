//! The `[params]` table: numbers, lists, and expressions that follow other params.

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, Number, Param, ParamId};

use crate::Graph;
use crate::describe::resolve::Meaning;
use crate::describe::resolve::document::{Entry, Kind, Value};

/// A list declares a param for each of its items, named as `list[0]`.
pub(super) struct Params<'a> {
    graph: &'a mut Graph,
    /// Each with what the caller set it to, and whether it has to be a float.
    expressions: Vec<(ParamId, &'a Value, Option<Number>, bool)>,
}

impl<'a> Params<'a> {
    /// `setting` gives the numbers that the caller has for a name.
    pub fn load<'s>(
        graph: &'a mut Graph,
        entries: &'a [Entry],
        setting: impl Fn(&str) -> Option<&'s [Number]>,
    ) -> Result<()> {
        let mut params = Params { graph, expressions: Vec::new() };
        for Entry { key, key_span, value } in entries {
            params.graph.scope_mut().names.forget(key);
            let mut given = setting(key).unwrap_or_default().iter().copied();
            match (&value.kind, setting(key)) {
                (Kind::List(items), Some(numbers)) if is_flat(items) => {
                    params.declare_as(key, *key_span, Meaning::List(numbers.len()))?;
                    for (index, &number) in numbers.iter().enumerate() {
                        params.add(&format!("{key}[{index}]"), value.span, as_kind(number, has_float(value)))?;
                    }
                }
                _ => params.declare(key, value, has_float(value), &mut given)?,
            }
        }
        params.settle()
    }

    fn declare_as(&mut self, name: &str, span: Span, meaning: Meaning<'static>) -> Result<()> {
        self.graph.scope_mut().names.declare(name, span, meaning)
    }

    fn add(&mut self, name: &str, span: Span, default: Number) -> Result<ParamId> {
        let id = self.graph.add_param(Param { name: name.into(), default, span, is_expression: false });
        self.declare_as(name, span, Meaning::Param(id)).map(|()| id)
    }

    fn declare(
        &mut self,
        name: &str,
        value: &'a Value,
        is_float: bool,
        given: &mut dyn Iterator<Item = Number>,
    ) -> Result<()> {
        let default = match &value.kind {
            &Kind::Number(number) => number,
            &Kind::Bool(truth) => truth.into(),
            Kind::Text(_) => {
                let id = self.add(name, value.span, Number::Int(0))?;
                self.expressions.push((id, value, given.next(), is_float));
                return Ok(());
            }
            Kind::List(items) => {
                if let Some([_, odd]) = items.array_windows().find(|[a, b]| shape(a) != shape(b)) {
                    return Err(odd.error(format!("the items of the param `{name}` differ in shape")));
                }
                self.declare_as(name, value.span, Meaning::List(items.len()))?;
                let mut items = items.iter().enumerate();
                return items
                    .try_for_each(|(index, item)| self.declare(&format!("{name}[{index}]"), item, is_float, given));
            }
            _ => return Err(value.mismatch(&format!("the param `{name}`"), "a number, an expression or a list")),
        };
        self.add(name, value.span, as_kind(given.next().unwrap_or(default), is_float)).map(drop)
    }

    /// Takes each expression after those that it uses.
    fn settle(self) -> Result<()> {
        let Params { graph, expressions } = self;
        let mut formulas: Vec<Option<(Formula, _, _, _)>> = vec![None; graph.inner.params.len()];
        for &(id, value, given, is_float) in &expressions {
            formulas[id.index()] = Some((graph.scope_mut().names.formula(value, "a param")?, value, given, is_float));
        }
        let mut is_begun = vec![false; formulas.len()];
        for (first, ..) in expressions {
            let mut chain = vec![first];
            while let Some(&id) = chain.last() {
                is_begun[id.index()] = true;
                let is_open = |used: &ParamId| formulas[used.index()].is_some();
                match formulas[id.index()].as_ref().and_then(|(formula, ..)| formula.params().find(is_open)) {
                    Some(used) if is_begun[used.index()] => return Err(cycle(graph, &chain, used)),
                    Some(used) => chain.push(used),
                    None => {
                        chain.pop();
                        let Some((formula, value, given, is_float)) = formulas[id.index()].take() else { continue };
                        define(graph, id, formula, given, is_float)?;
                        if given.is_none() {
                            graph.trace_param(id, value);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// One that is set, or that uses no other, is an ordinary param.
fn define(graph: &mut Graph, id: ParamId, formula: Formula, given: Option<Number>, is_float: bool) -> Result<()> {
    let Some(number) = given.or(formula.fixed()) else { return graph.follow(id, formula) };
    // A setting also stands in for a formula that has no value with these params.
    let own = formula.evaluate(|param| graph.inner.params[param].default).unwrap_or(number);
    let is_float = is_float || matches!(own, Number::Float(_));
    let Param { name, span, default, .. } = &mut graph.edit().params[id];
    if !is_float && matches!(number, Number::Float(_)) {
        return Err(Diagnostic::input(
            *span,
            format!("the param `{name}` is an integer, so it cannot be set to {number}"),
        ));
    }
    *default = as_kind(number, is_float);
    Ok(())
}

fn cycle(graph: &Graph, chain: &[ParamId], again: ParamId) -> Diagnostic {
    let links = chain.iter().skip_while(|&&link| link != again).chain([&again]);
    let names: Vec<&str> = links.map(|&link| &*graph.inner.params[link].name).collect();
    let Param { name, span, .. } = &graph.inner.params[again];
    Diagnostic::input(*span, format!("the param `{name}` is defined in terms of itself"))
        .note(format!("the cycle is {}", names.join(" -> ")))
}

fn as_kind(number: Number, is_float: bool) -> Number {
    if is_float { Number::Float(number.to_f64()) } else { number }
}

/// Only such a list can be set to one of another length.
pub(super) fn is_flat(items: &[Value]) -> bool {
    items.iter().all(|item| matches!(item.kind, Kind::Number(_) | Kind::Bool(_)))
}

/// Going by the first item of each list.
fn shape(value: &Value) -> Vec<usize> {
    let Kind::List(items) = &value.kind else { return Vec::new() };
    [items.len()].into_iter().chain(items.first().into_iter().flat_map(shape)).collect()
}

pub(super) fn leaves(value: &Value) -> Vec<&Value> {
    if let Kind::List(items) = &value.kind { items.iter().flat_map(leaves).collect() } else { vec![value] }
}

/// One float makes all of a list floats.
pub(super) fn has_float(value: &Value) -> bool {
    leaves(value).iter().any(|leaf| matches!(leaf.kind, Kind::Number(Number::Float(_))))
}
