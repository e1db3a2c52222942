//! Says why each launch is not part of the one that it depends on.

use super::demand::Excess;
use super::group::{Group, Refusal};
use crate::analysis::Use;
use crate::flow::{Control, Flow, Item, OriginKind, Task, Users, Uses, for_each_task};
use crate::graph::{BufferId, Role};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::{Boundary, Context, Pass, Tally};
use crate::target::{Limits, Machine};

pub fn explain_boundaries(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        // Zeroing comes just before a buffer's first user, and would hide the node that this depends on.
        let (mut all, mut nodes) = (Users::with_capacity(items.len()), Users::with_capacity(items.len()));
        let is_zeroing = |item: &Item| item.as_task().is_some_and(|task| task.is_only(OriginKind::Zeroing));
        for item in items.iter() {
            let uses = Uses::of(item);
            if let Some(position) = all.last_dependency(&uses).filter(|&position| is_zeroing(&items[position])) {
                explain_zeroing(&items[position], item, context);
            }
            if let Some(position) = nodes.last_dependency(&uses).filter(|_| !is_zeroing(item)) {
                let pair = Pair { items: [&items[position], item], uses: [&nodes.uses[position], &uses] };
                pair.explain(&around.limits, flow, context);
            }
            nodes.push(if is_zeroing(item) { Uses::default() } else { uses.clone() }, item.holds_barrier());
            all.push(uses, item.holds_barrier());
        }
    });
}

fn name_of(item: &Item) -> String {
    match item {
        Item::Task(task) => task.name(),
        Item::Loop(repeat) if repeat.control == Control::Setup => "the set-up".into(),
        Item::Loop(repeat) => {
            let kind = if repeat.repeats() { "loop" } else { "branch" };
            format!("the {kind} of {}", repeat.body.first().map_or_else(String::new, name_of))
        }
        Item::Barrier => "what is before the barrier".into(),
    }
}

/// Says that an item stays apart from an earlier one.
fn keep_apart(
    [first, second]: [&Item; 2],
    reason: &str,
    cure: Option<&'static str>,
    tally: Tally,
    context: &mut Context<'_>,
) {
    let mut node = None;
    for_each_task(std::slice::from_ref(second), &mut |task| node = node.or(task.origins.last()));
    if let Some(node) = node.cloned() {
        let decision = format!("kept {} apart from {}: {reason}", name_of(second), name_of(first));
        context.keep_apart(tally, Boundary { node, decision, cure });
    }
}

fn explain_zeroing(zeroing: &Item, user: &Item, context: &mut Context<'_>) {
    let reason = "the buffer starts as zero, and nothing shows that each element is written before it is read";
    keep_apart([zeroing, user], reason, None, Tally::None, context);
}

/// The launches that tiles make of a loop have the same nodes, except that some advance its counter too.
fn are_of_one_tiled_loop(first: &Task, second: &Task) -> bool {
    let [own, theirs] = [first, second].map(|task| task.origins.iter().filter(|it| it.kind != OriginKind::Control));
    first.body.is_tiled && own.eq(theirs)
}

/// An item and the last one before it that it depends on.
struct Pair<'a> {
    items: [&'a Item; 2],
    uses: [&'a Uses; 2],
}

impl Pair<'_> {
    fn explain(&self, limits: &Limits, flow: &mut Flow, context: &mut Context<'_>) {
        let reason = match self.items {
            [_, Item::Barrier] => return,
            [Item::Task(first), Item::Task(second)] if are_of_one_tiled_loop(first, second) => return,
            [_, Item::Task(second)] if second.body.is_sequel => return,
            [Item::Task(first), Item::Task(second)] if first.body.product.or(second.body.product).is_none() => {
                return self.explain_tasks([first, second], limits, flow, context);
            }
            [Item::Task(_), Item::Task(_)] => "a library may run the matrix product, so it fuses with nothing",
            [Item::Barrier, _] => "nothing is fused across a barrier",
            [Item::Loop(repeat), _] if repeat.control == Control::Setup => "that runs only before the first run",
            [Item::Loop(side), _] | [_, Item::Loop(side)] if !side.repeats() => {
                "nothing is fused into or out of a branch"
            }
            _ => "nothing is fused into or out of a loop",
        };
        keep_apart(self.items, reason, None, Tally::None, context);
    }

    fn explain_tasks(&self, tasks: [&Task; 2], limits: &Limits, flow: &mut Flow, context: &mut Context<'_>) {
        let [a, b] = tasks.map(|task| Group::new(task.clone(), &mut flow.params));
        let refusal = a.admits(&b, self.uses, limits, &mut flow.params).err();
        let conflict = |buffer: BufferId, uses: [&Use; 2]| {
            let [first, second] = [0, 1].map(|side| {
                let verb = if uses[side].writes { "written" } else { "read" };
                let place = context.place(uses[side].span.or(tasks[side].span()));
                place.map_or(verb.to_owned(), |place| format!("{verb} at {place}"))
            });
            format!("`{}` is {first} and then {second}", flow.buffers[buffer].name)
        };
        let conflict = match (&refusal, self.uses[0].conflicts(self.uses[1]).next()) {
            (Some(Refusal::CrossesThreads { buffer, uses }), _) => conflict(*buffer, [&uses[0], &uses[1]]),
            (_, Some((buffer, a, b))) => conflict(buffer, [a, b]),
            (_, None) => "too many launches before them use their buffers to tell their order".into(),
        };
        let obstacle = match &refusal {
            Some(Refusal::CrossesThreads { buffer, .. }) => match context.memo.not_recomputed.get(buffer) {
                Some(Some(excess)) => format!(
                    "possibly by another thread, and a launch that computed it again would {}",
                    excess.consequence()
                ),
                Some(None) => "possibly by another thread, and by the cost model computing it again would lose".into(),
                None => "possibly by another thread".into(),
            },
            Some(Refusal::Grids) => "and their grids do not fit each other".into(),
            Some(Refusal::Limit(excess)) => format!("and together they would {}", excess.consequence()),
            None if !context.runs(Pass::SameThread) => format!("and the pass `{}` is off", Pass::SameThread),
            None => "and they came together only after the last round of fusion".into(),
        };
        let is_split = matches!(refusal, Some(Refusal::Limit(Excess::Bindings | Excess::WorkgroupMemory)));
        let tally = if is_split { Tally::Split } else { Tally::None };
        let cure = refusal.map(|refusal| cure(&refusal, flow, context));
        let not_tiled = tasks[1].origins.last().and_then(|node| context.memo.not_tiled.get(&node.name));
        let unit = if context.target.machine == Machine::Host { "band" } else { "tile" };
        let not_tiled = not_tiled.map_or(String::new(), |reason| format!("; no {unit} takes both, since {reason}"));
        keep_apart(self.items, &format!("{conflict}, {obstacle}{not_tiled}"), cure, tally, context);
    }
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
