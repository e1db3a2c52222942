//! Vertical fusion (the pass `same-thread`), which is loop fusion over the threads of two launches.
//!
//! A launch boundary makes every thread wait for all the others, and sends each value through memory. Neither is needed
//! where every conflict is between a thread and itself:
//!
//! ```text
//! t[i] = 2 * x[i]      launch 1          v = 2 * x[i]
//! y[i] = t[i] + 1      launch 2    =>    y[i] = v + 1         one launch
//!                                        t[i] = v
//! ```
//!
//! Dead-store elimination then removes the store to `t`, unless something else reads it. Independent launches with the
//! same threads also fuse if they share an input, which is then loaded once (sibling fusion).

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::group::Group;
use super::merge::merge;
use super::weld::weld;
use crate::flow::{Extent, Flow, Item, ONE, OriginKind, ParamTable, Task, Users, Uses};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::{Context, Pass, Tally};
use crate::target::Limits;

const MAX_ROUNDS: usize = 7;
/// In this many first rounds, a task that [floats](Group::floats) does not fuse for the sake of a shared input. It may
/// still move down into a task that overwrites that input, which saves more.
const PICKY_ROUNDS: usize = 2;

/// Which tasks take part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joiners {
    /// Zeroing and the copies in loops stay out, so that the user's kernels choose first. A loop's copy back could keep
    /// a better partner out, and zeroing may turn out to be needless.
    Kernels,
    /// As `Kernels`, but nothing joins or passes a launch with workgroups. A stencil that moved up past a sum, to share
    /// its input, would leave the chain that tiles could take.
    BetweenReductions,
    All,
}

pub fn fuse_same_thread(flow: &mut Flow, joiners: Joiners, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let waits = |task: &Task| task.is_only(OriginKind::Zeroing) || around.is_loop && task.body.transfer.is_some();
        let unit = |item: Item| {
            let uses = Uses::of(&item);
            match item {
                Item::Task(ref task)
                    if joiners == Joiners::BetweenReductions && task.body.kernel.workgroup.is_some() =>
                {
                    (Unit::Wall(item), uses)
                }
                Item::Task(task) if task.body.may_fuse() && (joiners == Joiners::All || !waits(&task)) => {
                    (Unit::Group(Group::new(task, &mut flow.params)), uses)
                }
                item => (Unit::Fixed(item), uses),
            }
        };
        let mut units: Vec<(Unit, Uses)> = items.drain(..).map(unit).collect();
        let mut used_later = FxHashSet::default();
        for (unit, uses) in units.iter_mut().rev() {
            if let Unit::Group(group) = unit {
                group.floats = uses.buffers().all(|buffer| !uses.writes(buffer) || !used_later.contains(&buffer));
            }
            used_later.extend(uses.buffers());
        }
        // Going forwards, consumers move up to their producers. Going backwards, producers move down.
        for round in 0..MAX_ROUNDS {
            let before = units.len();
            units = fuse_round(units, round, joiners, &around.limits, &mut flow.params);
            if units.len() == before && round >= PICKY_ROUNDS {
                break;
            }
        }
        for (unit, _) in units {
            items.push(match unit {
                Unit::Fixed(item) | Unit::Wall(item) => item,
                Unit::Group(group) => Item::Task(finish(group, &mut flow.params, context)),
            });
        }
    });
}

enum Unit {
    Group(Group),
    Fixed(Item),
    /// Nothing moves past it.
    Wall(Item),
}

fn fuse_round(
    mut units: Vec<(Unit, Uses)>,
    round: usize,
    joiners: Joiners,
    limits: &Limits,
    params: &mut ParamTable,
) -> Vec<(Unit, Uses)> {
    let backwards = round % 2 == 1;
    if backwards {
        units.reverse();
    }
    let (mut placed, mut users) = (Vec::with_capacity(units.len()), Users::with_capacity(units.len()));
    for (unit, uses) in units {
        let partner = if let Unit::Group(group) = &unit {
            let may_be_siblings = |other: &Group| {
                let waits = round < PICKY_ROUNDS && (group.floats || other.floats);
                are_alike(group, other) && !waits && (joiners == Joiners::All || !spoils_inlining(group, other))
            };
            partner(group, &uses, may_be_siblings, &placed, &users, limits, params)
        } else {
            None
        };
        match (partner.map(|position| (position, &mut placed[position])), unit) {
            (Some((position, Unit::Group(partner))), Unit::Group(group)) => {
                partner.absorb(group, backwards);
                users.extend(position, uses);
            }
            (_, unit) => {
                users.push(
                    uses,
                    matches!(&unit, Unit::Wall(_)) || matches!(&unit, Unit::Fixed(item) if item.holds_barrier()),
                );
                placed.push(unit);
            }
        }
    }
    let mut units: Vec<_> = placed.into_iter().zip(users.uses).collect();
    if backwards {
        units.reverse();
    }
    units
}

/// Finds the group that `group` should join: its last dependency, or else a later group with the same threads and a
/// buffer in common.
fn partner(
    group: &Group,
    uses: &Uses,
    may_be_siblings: impl Fn(&Group) -> bool,
    placed: &[Unit],
    users: &Users,
    limits: &Limits,
    params: &mut ParamTable,
) -> Option<usize> {
    let dependency = users.last_dependency(uses);
    let from = dependency.map_or(0, |position| position + 1);
    let mut sharers: SmallVec<[usize; 4]> =
        uses.buffers().filter_map(|buffer| users.touching(buffer, from).next_back()).collect();
    sharers.sort_unstable();
    sharers.dedup();
    dependency.into_iter().chain(sharers.into_iter().rev()).find(|&position| {
        let Unit::Group(other) = &placed[position] else { return false };
        (Some(position) == dependency || may_be_siblings(other))
            && other.admits(group, [&users.uses[position], uses], limits, params).is_ok()
    })
}

/// Where rows differ in length, the threads of one number are at different places, and share no loads.
fn are_alike(a: &Group, b: &Group) -> bool {
    let same_threads = a.host == b.host && (a.host.is_some() || a.counts == b.counts);
    same_threads && row_length(a).zip(row_length(b)).is_none_or(|(a, b)| a == b)
}

/// Whether one is an elementwise producer, which its readers could compute cheaply, and the other is a stencil.
fn spoils_inlining(a: &Group, b: &Group) -> bool {
    let is_elementwise = |group: &Group| {
        let footprints = group.members.iter().flat_map(|task| &task.body.footprints);
        footprints.flat_map(|footprint| &footprint.uses).all(|found| found.owner.is_some())
    };
    a.host.is_none() && is_elementwise(a) != is_elementwise(b)
}

/// That of the first free kernel in a group that has rows.
fn row_length(group: &Group) -> Option<Extent> {
    let bodies = group.members.iter().map(|task| &task.body);
    bodies.filter(|body| body.kernel.workgroup.is_none()).find(|body| body.grid[1] != ONE).map(|body| body.grid[0])
}

pub(super) fn finish(mut group: Group, params: &mut ParamTable, context: &mut Context<'_>) -> Task {
    if group.members.len() == 1
        && let Some(task) = group.members.pop_front()
    {
        return task;
    }
    let members: Vec<&Task> = group.members.iter().collect();
    let fused = merge(Pass::SameThread, &members, context, |parts, lengths| Some(weld(parts, lengths, params)));
    let fused = fused.unwrap_or_else(|| unreachable!("welding cannot fail"));
    if fused.origins.iter().filter(|origin| origin.kind != OriginKind::Zeroing).count() > 1 {
        context.decide(Tally::None, format!("fused {}: each thread uses only its own results", fused.name()));
    }
    fused
}
