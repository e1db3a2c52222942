//! The user's own lines behind a launch.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kernweld_compiler::diagnostic::{FileId, Sources};
use kernweld_compiler::graph::Function;
use kernweld_compiler::ir::walk;
use maud::{Markup, html};

use crate::Plan;
use crate::observe::profile::launch::Functions;

/// Lines that lie between two that have code are shown, if there are no more than these.
const MAX_GAP: usize = 4;
const MAX_LINES: usize = 400;

pub(super) fn of_launch(plan: &Plan, position: usize, functions: &Functions<'_>) -> Markup {
    let (origins, mut seen) = (&plan.inner.one_iteration()[position].origins, HashSet::new());
    let kernels = origins.iter().filter_map(|origin| functions.get(&(origin.span, &origin.name)));
    let sources = &plan.graph.inner.sources;
    html! {
        @for function in kernels.filter(|function| seen.insert((function.span, &function.name))) {
            details {
                summary { (function.name) " " span.faint { (sources.place(function.span).unwrap_or_default()) } }
                @for (file, lines) in lines_of(function, sources) { (listing(&sources.text(file), &lines)) }
            }
        }
    }
}

/// Those with its name or its code, its helpers' included.
fn lines_of(function: &Function, sources: &Sources) -> BTreeMap<FileId, BTreeSet<usize>> {
    let (mut spans, mut lines) = (HashSet::from([function.span]), BTreeMap::<_, BTreeSet<_>>::new());
    walk(&function.kernel.body, &mut |stmt| _ = spans.insert(stmt.span));
    for span in spans {
        sources.locate(span).map(|(_, line)| lines.entry(span.file).or_default().insert(line));
    }
    lines
}

fn listing(text: &str, wanted: &BTreeSet<usize>) -> Markup {
    let is_shown = |&(number, line): &(usize, &str)| {
        let [before, after] = [wanted.range(..=number).next_back(), wanted.range(number..).next()];
        let is_between = before.zip(after).is_some_and(|(before, after)| after - before <= MAX_GAP + 1);
        let closes = before.is_some_and(|before| number - before <= MAX_GAP) && line.trim() == "}";
        let opens = after.is_some_and(|after| after - number == 1) && (line.starts_with('@') || line.ends_with('{'));
        is_between || closes || opens
    };
    let lines: Vec<_> = (1..).zip(text.lines()).filter(is_shown).take(MAX_LINES).collect();
    html! {
        @if lines.is_empty() {
            p.faint { "A running program does not have the text of its Rust kernels." }
        } @else {
            pre { @for (number, line) in lines { span.faint { (format!("{number:>4}  ")) } (line) "\n" } }
        }
    }
}
