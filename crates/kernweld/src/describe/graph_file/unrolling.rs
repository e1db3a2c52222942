//! Finds the loops that have to be unrolled as they are read.
//!
//! A kernel is imported with its overrides and `defines`, and a graph is called with its sizes. Where one of those follows a
//! counter, or an `axis` or a mip level does, each iteration is a different node. The compiler unrolls loops for other reasons later.

use super::nodes::{Loader, with_counter};
use super::templates;
use crate::Graph;
use crate::describe::resolve::document::{Entry, Kind, Table, Value};
use crate::describe::resolve::{MIP, Meaning, expression};

impl Loader {
    /// Whether a counter stands in a body where only a number can. What cannot be read counts as no, since loading the
    /// body will report it.
    pub(super) fn needs_number(&self, graph: &mut Graph, body: &Value, counter: &Value) -> bool {
        let (nodes, name) = (body.list("").unwrap_or_default(), counter.text("").unwrap_or_default());
        let mut nodes = nodes.iter().filter(|node| mentions(node, name)).filter_map(|node| node.table("").ok());
        nodes.any(|node| self.node_needs_number(graph, node, counter, name))
    }

    fn node_needs_number(&self, graph: &mut Graph, node: Table<'_>, counter: &Value, name: &str) -> bool {
        let has = |key| node.get(key).is_some_and(|value| mentions(value, name));
        if node
            .entries
            .iter()
            .any(|entry| entry.key != "body" && entry.key != "otherwise" && picks_level(&entry.value, name))
        {
            return true;
        }
        let args = node.table("args").unwrap_or(Table::EMPTY).entries;
        let mut args = args.iter().filter(|entry| mentions(&entry.value, name)).map(|Entry { key, .. }| key).peekable();
        if let Some(kernel) = node.get("kernel") {
            let mut overrides = || {
                let (source, entry) = templates::reference(kernel, node, self.folder(), &mut graph.scope_mut().names)?;
                graph.entry_point(source, entry, kernel.span)
            };
            return has("defines")
                || args.peek().is_some() && overrides().is_ok_and(|it| args.any(|key| it.overrides.contains(key)));
        }
        if let Some(Ok(path)) = node.get("graph").map(|path| path.text("")) {
            let callee = super::call::open(graph, &self.callee_path(path), node.span);
            return callee.is_ok_and(|callee| args.any(|key| callee.section("sizes").get(key).is_some()));
        }
        let blocks = || ["body", "otherwise"].into_iter().filter_map(|key| node.get(key));
        let within = |graph: &mut Graph, counter| blocks().any(|block| self.needs_number(graph, block, counter));
        match node.get("counter") {
            // The kernels within may have the inner counter among their `defines`.
            Some(inner) => {
                let needs = with_counter(graph, inner, Meaning::Iteration(0), |graph| Ok(within(graph, counter)));
                needs == Ok(true) || has("repeat") && within(graph, inner)
            }
            None => node.get("op").is_some() && args.any(|key| key == "axis") || within(graph, counter),
        }
    }
}

fn mentions(value: &Value, name: &str) -> bool {
    any_text(value, &|text| has_word(text, name))
}

/// Each mip level has a shape of its own.
fn picks_level(value: &Value, name: &str) -> bool {
    let selector = |text: &str| {
        text.split_once(&format!("{MIP}["))
            .is_some_and(|(_, rest)| has_word(rest.split(']').next().unwrap_or(rest), name))
    };
    any_text(value, &selector)
}

fn has_word(text: &str, name: &str) -> bool {
    text.trim() == name || expression::words(text).any(|word| word == name)
}

fn any_text(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match &value.kind {
        Kind::Text(text) => test(text),
        Kind::List(items) => items.iter().any(|item| any_text(item, test)),
        Kind::Table(entries) => entries.iter().any(|entry| any_text(&entry.value, test)),
        _ => false,
    }
}
