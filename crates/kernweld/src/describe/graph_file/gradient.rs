//! The `gradient` node.

use kernweld_compiler::diagnostic::Result;
use kernweld_compiler::graph::{Gradient, Variable};

use crate::Graph;
use crate::describe::resolve::Meaning;
use crate::describe::resolve::document::{Entry, Kind, Table, Value};

pub(super) fn gradient(graph: &mut Graph, table: Table<'_>, result: &Value) -> Result<Gradient> {
    let weights = table.get("weights").map(|weights| graph.view_of(weights, "`weights`")).transpose()?;
    let (of, mut by) = (vec![(graph.view_of(result, "`gradient`")?, weights)], Vec::new());
    for Entry { key, key_span, value } in table.require("by", "a gradient")?.table("`by`")?.entries {
        let name = Value { kind: Kind::Text(key.clone()), span: *key_span };
        let variable = match graph.scope.names.named(&name) {
            Some(Meaning::Param(id)) => Variable::Param(id),
            Some(Meaning::Bound(_)) => {
                let error =
                    name.error(format!("a gradient cannot be by `{key}`, which is a param of a graph that is called"));
                return Err(error.note("put the gradient in the graph that calls it"));
            }
            _ => Variable::Buffer(graph.view_of(&name, "a key of `by`")?),
        };
        by.push((variable, graph.view_of(value, "the place for a derivative")?));
    }
    let memory = table.get("memory").map(|bytes| graph.scope_mut().names.natural(bytes, "`memory`")).transpose()?;
    Ok(Gradient { of, by, memory })
}
