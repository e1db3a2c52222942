//! The `[params]` table: numbers, lists, and expressions that follow other params.

use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, Leaf, Number, Operator, Param, ParamId};

use crate::Graph;
use crate::describe::resolve::document::{Entry, Kind, Value};
use crate::describe::resolve::{Meaning, Trace};

/// The numbers of a file's params. A list has one for each of its items, named as `list[0]`.
pub(super) struct Params<'a> {
    /// The id that the first has. The others follow it.
    first: usize,
    items: Vec<Item<'a>>,
}

struct Item<'a> {
    name: String,
    /// `None` in a list that was set to one of another length.
    written: Option<&'a Value>,
    span: Span,
    /// Whether a float in its list makes it one.
    is_float: bool,
    /// What the caller has set it to.
    given: Option<Formula>,
}

impl<'a> Params<'a> {
    /// Puts their names in the namespace. `setting` gives the numbers that the caller has for a name.
    pub fn read(
        graph: &mut Graph,
        entries: &'a [Entry],
        setting: impl Fn(&str) -> Option<Vec<Formula>>,
    ) -> Result<Self> {
        let mut params = Params { first: graph.inner.params.len(), items: Vec::new() };
        for Entry { key, key_span, value } in entries {
            graph.scope_mut().names.forget(key);
            let is_float = has_float(value);
            match (&value.kind, setting(key)) {
                (Kind::List(items), Some(given)) if is_flat(items) => {
                    graph.scope_mut().names.declare(key, *key_span, Meaning::List(given.len()))?;
                    for (index, given) in given.into_iter().map(Some).enumerate() {
                        params.add(
                            graph,
                            Item { name: format!("{key}[{index}]"), written: None, span: value.span, is_float, given },
                        )?;
                    }
                }
                (_, given) => params.add_all(graph, key, value, is_float, &mut given.into_iter().flatten())?,
            }
        }
        Ok(params)
    }

    fn add(&mut self, graph: &mut Graph, item: Item<'a>) -> Result<()> {
        let id = ParamId::new(self.first + self.items.len());
        graph.scope_mut().names.declare(&item.name, item.span, Meaning::Param(id))?;
        self.items.push(item);
        Ok(())
    }

    fn add_all(
        &mut self,
        graph: &mut Graph,
        name: &str,
        value: &'a Value,
        is_float: bool,
        given: &mut dyn Iterator<Item = Formula>,
    ) -> Result<()> {
        match &value.kind {
            Kind::Number(_) | Kind::Bool(_) | Kind::Text(_) => self.add(
                graph,
                Item { name: name.into(), written: Some(value), span: value.span, is_float, given: given.next() },
            ),
            Kind::List(items) => {
                if let Some([_, odd]) = items.array_windows().find(|[a, b]| shape(a) != shape(b)) {
                    return Err(odd.error(format!("the items of the param `{name}` differ in shape")));
                }
                graph.scope_mut().names.declare(name, value.span, Meaning::List(items.len()))?;
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| {
                    self.add_all(graph, &format!("{name}[{index}]"), item, is_float, given)
                })
            }
            _ => Err(value.mismatch(&format!("the param `{name}`"), "a number, an expression or a list")),
        }
    }

    /// Makes them params of the graph. One that is set, or that uses no other, is an ordinary param.
    pub fn declare(self, graph: &mut Graph) -> Result<()> {
        for Item { name, span, .. } in &self.items {
            graph.add_param(Param { name: name.clone(), default: Number::Int(0), span: *span });
        }
        let mut values = graph.inner.defaults();
        for (position, own) in self.in_order(graph)? {
            let (item, id) = (&self.items[position], ParamId::new(self.first + position));
            values[id] = match item.given.as_ref().unwrap_or(&own).fixed() {
                // A setting also stands in for a formula that has no value with these params.
                Some(number) => {
                    let is_float = item.is_float || matches!(own.evaluate(&values).unwrap_or(number), Number::Float(_));
                    if !is_float && matches!(number, Number::Float(_)) {
                        return Err(item.not_an_integer(&number.to_string()));
                    }
                    as_kind(number, is_float)
                }
                None => {
                    graph.edit().derived.push((id, own.clone()));
                    own.value(&values, item.span)?
                }
            };
            graph.edit().params[id].default = values[id];
            item.written.filter(|_| item.given.is_none()).inspect(|written| graph.trace_param(id, written));
        }
        Ok(())
    }

    /// For a graph that is called: makes each name stand for a formula of the outermost graph's. `trace` tells of the
    /// fractions that an argument drops.
    pub fn bind(self, graph: &mut Graph, trace: impl Fn(&str) -> Option<Trace>) -> Result<()> {
        let mut bound: Vec<Option<Formula>> = vec![None; self.items.len()];
        for (position, own) in self.in_order(graph)? {
            let item = &self.items[position];
            let own = own.substitute(|leaf| match leaf {
                Leaf::Param(id) => bound[id.index().checked_sub(self.first)?].clone(),
                _ => None,
            });
            let is_float = item.is_float || own.as_ref().map_or(true, |own| own.is_float(&graph.inner));
            let formula = item
                .given
                .clone()
                .map_or(own, Ok)
                .map_err(|fault| Diagnostic::input(item.span, format!("this expression {fault}")))?;
            let formula = match (is_float, formula.is_float(&graph.inner)) {
                (false, true) => return Err(item.not_an_integer(&formula.title(&graph.inner))),
                (true, false) => formula.with(Operator::Mul, Formula::number(1.0)),
                _ => formula,
            };
            let written = item.written.filter(|_| item.given.is_none());
            graph.trace_bound(
                &item.name,
                written.map_or_else(|| trace(&item.name), |written| graph.dropped_fraction(written)),
            );
            graph.scope_mut().names.settle(&item.name, Meaning::Bound(Arc::new(formula.clone())));
            bound[position] = Some(formula);
        }
        Ok(())
    }

    /// The position and own formula of each, after those that it uses.
    fn in_order(&self, graph: &mut Graph) -> Result<Vec<(usize, Formula)>> {
        let own =
            |item: &Item<'_>| item.written.map_or(Ok(0.into()), |value| graph.formula(value, "a param")).map(Some);
        let mut open: Vec<Option<Formula>> = self.items.iter().map(own).collect::<Result<_>>()?;
        let (mut is_begun, mut order) = (vec![false; open.len()], Vec::new());
        for start in 0..open.len() {
            let mut chain = vec![start];
            while let Some(&position) = chain.last() {
                is_begun[position] = true;
                let mut used =
                    open[position].iter().flat_map(Formula::params).filter_map(|id| id.index().checked_sub(self.first));
                let next = used.find(|&used| open[used].is_some());
                drop(used);
                match next {
                    Some(used) if is_begun[used] => return Err(self.cycle(&chain, used)),
                    Some(used) => chain.push(used),
                    None => order.extend(chain.pop().zip(open[position].take())),
                }
            }
        }
        Ok(order)
    }

    fn cycle(&self, chain: &[usize], again: usize) -> Diagnostic {
        let links = chain.iter().skip_while(|&&link| link != again).chain([&again]);
        let names: Vec<&str> = links.map(|&link| &*self.items[link].name).collect();
        let Item { name, span, .. } = &self.items[again];
        Diagnostic::input(*span, format!("the param `{name}` is defined in terms of itself"))
            .note(format!("the cycle is {}", names.join(" -> ")))
    }
}

impl Item<'_> {
    fn not_an_integer(&self, given: &str) -> Diagnostic {
        Diagnostic::input(self.span, format!("the param `{}` is an integer, so it cannot be set to {given}", self.name))
    }
}

fn as_kind(number: Number, is_float: bool) -> Number {
    if is_float { Number::Float(number.to_f64()) } else { number }
}

/// Only such a list can be set to one of another length.
fn is_flat(items: &[Value]) -> bool {
    items.iter().all(|item| matches!(item.kind, Kind::Number(_) | Kind::Bool(_)))
}

/// Going by the first item of each list.
fn shape(value: &Value) -> Vec<usize> {
    let Kind::List(items) = &value.kind else { return Vec::new() };
    [items.len()].into_iter().chain(items.first().into_iter().flat_map(shape)).collect()
}

fn leaves(value: &Value) -> Vec<&Value> {
    if let Kind::List(items) = &value.kind { items.iter().flat_map(leaves).collect() } else { vec![value] }
}

/// One float makes all of a list floats.
pub(super) fn has_float(value: &Value) -> bool {
    leaves(value).iter().any(|leaf| matches!(leaf.kind, Kind::Number(Number::Float(_))))
}

/// `what` is declared so, and is set to so many numbers.
pub(super) fn require_length(what: &str, declared: &Value, given: usize, may_resize: bool) -> Result<()> {
    let wanted = leaves(declared).len();
    if given == wanted || may_resize && matches!(&declared.kind, Kind::List(items) if is_flat(items)) {
        return Ok(());
    }
    let plural = if wanted == 1 { "" } else { "s" };
    Err(declared.error(format!("{what} takes {wanted} number{plural}, not {given}")))
}
