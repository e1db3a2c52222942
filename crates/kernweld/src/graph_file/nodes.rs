//! The `[[nodes]]` list.

use std::path::Path;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Count, Grid, Launch, Loop, NodeKind, Slice};

use super::operations::operation;
use crate::Graph;
use crate::resolve::document::{Entry, Kind, Table, Value, unsupported};
use crate::resolve::{EntryPoint, Meaning, Names, WgslSource};

/// The keys of each kind of node, besides `name`. The first says which kind it is.
const KINDS: [&[&str]; 7] = [
    &["kernel", "args", "threads", "groups", "indirect"],
    &["copy", "to"],
    &["fill", "value"],
    &["swap"],
    &["barrier"],
    &["repeat", "body", "until", "counter"],
    &["op", "args"],
];

pub(super) struct Loader<'a> {
    pub graph: &'a mut Graph,
    pub folder: &'a Path,
}

impl Loader<'_> {
    pub fn nodes(&mut self, list: &Value, what: &str) -> Result<()> {
        let nodes =
            list.list(what).map_err(|error| error.note("each node has a header in double brackets: `[[nodes]]`"));
        nodes?.iter().try_for_each(|node| self.node(node.table("a node")?))
    }

    fn node(&mut self, table: Table<'_>) -> Result<()> {
        table.refuse("defines", "`defines`")?;
        let table = Table { span: extent(table), ..table };
        let Entry { key, value, .. } = leading_entry(table)?;
        let name = table.get("name").map(|name| name.text("`name`")).transpose()?;
        let kind = match &**key {
            "kernel" => NodeKind::Launch(self.launch(table, value, name)?),
            "op" => NodeKind::Operation(Box::new(operation(self.graph, table, value, name)?)),
            "copy" => NodeKind::Copy {
                from: self.slice(value, "`copy`")?,
                to: self.slice(table.require("to", "a copy")?, "`to`")?,
            },
            "fill" => NodeKind::Fill {
                to: self.slice(value, "`fill`")?,
                value: self.names().number(table.require("value", "a fill")?, "`value`")?,
            },
            "swap" => {
                let [a, b] = value.list("`swap`")? else { return Err(value.error("`swap` takes exactly two buffers")) };
                NodeKind::Swap(self.slice(a, "an item of `swap`")?, self.slice(b, "an item of `swap`")?)
            }
            "barrier" if matches!(value.kind, Kind::Bool(true)) => NodeKind::Barrier,
            "barrier" => return Err(value.error("`barrier` can only be `true`")),
            _ => NodeKind::Loop(self.repeat(table, value)?),
        };
        self.graph.add_node(kind, name, table.span);
        Ok(())
    }

    fn names(&mut self) -> &mut Names<'static> {
        &mut self.graph.scope_mut().names
    }

    fn slice(&mut self, value: &Value, what: &str) -> Result<Slice> {
        Arc::make_mut(&mut self.graph.scope).names.slice(value, what, self.graph.inner.buffers.items())
    }

    fn repeat(&mut self, table: Table<'_>, count: &Value) -> Result<Loop> {
        let count = self.names().count(count, "`repeat`")?;
        let until = table.get("until").map(|flag| self.slice(flag, "`until`")).transpose()?;
        let mut counter = None;
        if let Some(value) = table.get("counter") {
            let name = value.text("`counter`")?;
            let (id, _) = self.graph.add_counter(name);
            self.names().declare(name, value.span, Meaning::Counter(id))?;
            counter = Some((id, name));
        }
        let (nodes, folder) = (table.require("body", "a loop")?, self.folder);
        let (body, loaded) = self.graph.nested(|graph| Loader { graph, folder }.nodes(nodes, "`body`"));
        counter.inspect(|(_, name)| self.names().forget(name));
        loaded.map(|()| Loop { count, until, counter: counter.map(|(id, _)| id), body })
    }

    fn launch(&mut self, table: Table<'_>, kernel: &Value, name: Option<&str>) -> Result<Launch> {
        let entry_point = self.entry_point(kernel)?;
        let grid = self.grid(table)?;
        self.graph.bind_wgsl(&entry_point, grid, table.table("args")?, name.unwrap_or(&entry_point.name), table.span)
    }

    /// What a `kernel` key names.
    fn entry_point(&mut self, value: &Value) -> Result<Arc<EntryPoint>> {
        if matches!(value.kind, Kind::List(_)) {
            return Err(unsupported(value.span, "kernels that are joined from several files"));
        }
        let reference = value.text("`kernel`")?;
        let (file, name) = (reference.rsplit_once(':').filter(|(file, name)| !file.is_empty() && !name.is_empty()))
            .ok_or_else(|| value.error(format!("the kernel `{reference}` is not of the form `FILE:ENTRY`")))?;
        self.graph.entry_point(WgslSource::File(self.folder.join(file)), name, value.span)
    }

    fn grid(&mut self, table: Table<'_>) -> Result<Grid> {
        let Entry { key, value, .. } = one_of(table, &["threads", "groups", "indirect"], "a launch")?;
        let what = format!("`{key}`");
        if key == "indirect" {
            return self.slice(value, &what).map(Grid::Indirect);
        }
        let given = value.list(&what)?;
        if !(1..=3).contains(&given.len()) {
            return Err(value.error(format!("{what} takes 1 to 3 counts, not {}", given.len())));
        }
        let mut counts = [Count::Fixed(1); 3];
        for (count, value) in counts.iter_mut().zip(given) {
            *count = self.names().count(value, &format!("a count in {what}"))?;
        }
        Ok(if key == "threads" { Grid::Threads(counts) } else { Grid::Groups(counts) })
    }
}

/// The entry that says which kind of node this is. The other keys must be of that kind.
fn leading_entry(table: Table<'_>) -> Result<&Entry> {
    let allow = |keys: &[&str]| table.allow("key", &[keys, &["name"]].concat());
    if !KINDS.iter().any(|keys| table.get(keys[0]).is_some()) {
        allow(&KINDS.concat())?;
    }
    let entry = one_of(table, &KINDS.map(|keys| keys[0]), "a node")?;
    KINDS.into_iter().filter(|keys| keys[0] == entry.key).try_for_each(allow)?;
    Ok(entry)
}

fn one_of<'a>(table: Table<'a>, keys: &[&str], owner: &str) -> Result<&'a Entry> {
    let mut found = table.entries.iter().filter(|entry| keys.contains(&&*entry.key));
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => {
            let message = format!("{owner} cannot have both `{}` and `{}`", first.key, second.key);
            Err(Diagnostic::input(second.key_span, message).label(first.key_span, ""))
        }
        (None, _) => Err(Diagnostic::input(table.span, format!("{owner} needs one of `{}`", keys.join("`, `")))),
    }
}

/// A node's own lines. TOML's span for it is only its `[[nodes]]` header, which tells a reader nothing.
fn extent(table: Table<'_>) -> Span {
    let own = table.entries.iter().filter(|entry| entry.key != "body");
    let ranges = own.flat_map(|entry| [entry.key_span.range(), entry.value.span.range()]);
    let whole = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    whole.map_or(table.span, |range| Span::new(table.span.file, range))
}
