//! Says why each launch is not part of the one that it depends on.

use super::blocks::for_each_block;
use super::group::{Group, Refusal};
use super::merge::Excess;
use crate::compile::{Context, Tally};
use crate::flow::{Flow, Item, Users, Uses};
use crate::plan::OriginKind;

pub fn explain_boundaries(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let mut users = Users::with_capacity(items.len());
        for item in items.iter() {
            let uses = Uses::of(item);
            if let Some(position) = users.last_dependency(&uses)
                && let (Item::Task(first), Item::Task(second)) = (&items[position], item)
                && [first, second].iter().all(|task| !task.is_only(OriginKind::Zeroing))
                && let [a, b] = [first, second].map(|task| Group::new(task.clone(), &mut flow.params))
                && let Err(refusal) = a.admits(&b, [&users.uses[position], &uses], &around.limits, &mut flow.params)
            {
                let tally = if matches!(refusal, Refusal::Limit(Excess::Bindings | Excess::WorkgroupMemory)) {
                    Tally::Split
                } else {
                    Tally::None
                };
                let conflict = |buffer, uses: [&crate::analysis::Use; 2]| {
                    let [first, second] = [(uses[0], first), (uses[1], second)].map(|(found, task)| {
                        let verb = if found.writes { "written" } else { "read" };
                        context
                            .place(found.span.or(task.span()))
                            .map_or(verb.to_owned(), |place| format!("{verb} at {place}"))
                    });
                    format!("`{}` is {first} and then {second}", flow.buffers[buffer].name)
                };
                let (buffer, obstacle) = match &refusal {
                    Refusal::CrossesThreads { buffer, uses } => {
                        let again = match context.memo.not_recomputed.get(buffer) {
                            Some(Some(excess)) => {
                                format!(", and a launch that computed it again would {}", excess.consequence())
                            }
                            Some(None) => ", and by the cost model computing it again would lose".into(),
                            None => String::new(),
                        };
                        (Some(conflict(*buffer, [&uses[0], &uses[1]])), format!("possibly by another thread{again}"))
                    }
                    Refusal::Grids => (None, "and their grids do not fit each other".into()),
                    Refusal::Limit(excess) => (None, format!("and together they would {}", excess.consequence())),
                };
                let any_conflict =
                    || users.uses[position].conflicts(&uses).next().map(|(buffer, a, b)| conflict(buffer, [a, b]));
                if let Some(conflict) = buffer.or_else(any_conflict) {
                    context.decide(
                        tally,
                        format!("kept {} apart from {}: {conflict}, {obstacle}", second.name(), first.name()),
                    );
                }
            }
            users.push(uses, item.holds_barrier());
        }
    });
}
