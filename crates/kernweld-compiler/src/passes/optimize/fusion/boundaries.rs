//! Says why each launch is not part of the one that it depends on.

use super::demand::Excess;
use super::group::{Group, Refusal};
use crate::analysis::Use;
use crate::compile::{Boundary, Context, Tally};
use crate::flow::{Flow, Item, Users, Uses};
use crate::graph::Role;
use crate::passes::optimize::blocks::for_each_block;
use crate::plan::OriginKind;

pub fn explain_boundaries(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let mut users = Users::with_capacity(items.len());
        for item in items.iter() {
            let uses = Uses::of(item);
            if let Some(position) = users.last_dependency(&uses)
                && let (Item::Task(first), Item::Task(second)) = (&items[position], item)
                && [first, second].iter().all(|task| !task.is_only(OriginKind::Zeroing))
                && [first, second].iter().all(|task| task.body.product.is_none())
                && let [a, b] = [first, second].map(|task| Group::new(task.clone(), &mut flow.params))
                && let Err(refusal) = a.admits(&b, [&users.uses[position], &uses], &around.limits, &mut flow.params)
            {
                let tally = if matches!(refusal, Refusal::Limit(Excess::Bindings | Excess::WorkgroupMemory)) {
                    Tally::Split
                } else {
                    Tally::None
                };
                let conflict = |buffer, uses: [&Use; 2]| {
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
                    let decision =
                        format!("kept {} apart from {}: {conflict}, {obstacle}", second.name(), first.name());
                    let (node, cure) =
                        (second.origins[second.origins.len() - 1].clone(), cure(&refusal, flow, context));
                    context.keep_apart(tally, Boundary { node, decision, cure });
                }
            }
            users.push(uses, item.holds_barrier());
        }
    });
}

fn cure(refusal: &Refusal, flow: &Flow, context: &Context<'_>) -> &'static str {
    const AT_A_LIMIT: &str = "Only fewer buffers or smaller kernels would let them fuse";
    match refusal {
        Refusal::CrossesThreads { buffer, uses } => match context.memo.not_recomputed.get(buffer) {
            Some(Some(_)) => AT_A_LIMIT,
            Some(None) => "To fuse them anyway, switch the pass `cost-model` off",
            None if uses[0].owner.as_ref().is_some_and(|owner| owner.stride.is_none()) => {
                "What one thread computes for all can only come from an earlier launch, or from a param"
            }
            None if uses[0].writes && uses[0].owner.is_some() && flow.buffers[*buffer].role != Role::Temp => {
                "If nothing else needs that buffer, make it a temporary"
            }
            None if uses[0].writes && uses[0].owner.is_some() => {
                "They fuse if each thread reads only its own element, or if the first launch changes nothing that it \
                 reads and has only this reader"
            }
            None => "They fuse if each thread uses only the element of its own number, which no sum or scatter can",
        },
        Refusal::Grids => "Give both the same workgroup size and count, or drop the barriers of one",
        Refusal::Limit(_) => AT_A_LIMIT,
    }
}
