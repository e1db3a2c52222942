//! Same-thread fusion: merges launches whose every conflict is between a thread and itself.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::group::{Group, Refusal, Uses};
use super::weld::weld;
use crate::analysis::Use;
use crate::compile::{Context, Tally};
use crate::flow::{Flow, Item};
use crate::graph::BufferId;
use crate::plan::{Origin, OriginKind};
use crate::target::{Limits, Machine};

/// How many earlier users of a buffer are searched for a conflict before one is assumed. It keeps the pass linear.
const SEARCH_DEPTH: usize = 32;
const MAX_SWEEPS: usize = 6;

pub fn fuse(flow: &mut Flow, context: &mut Context<'_>) {
    let items = std::mem::take(&mut flow.items);
    flow.items = fuse_items(items, flow, context.target.limits, context);
}

enum Unit {
    Group(Group),
    /// A loop or a barrier.
    Fixed(Item, Uses),
}

impl Unit {
    fn uses(&self) -> &Uses {
        match self {
            Unit::Group(Group { uses, .. }) | Unit::Fixed(_, uses) => uses,
        }
    }
}

fn fuse_items(items: Vec<Item>, flow: &mut Flow, limits: Limits, context: &mut Context<'_>) -> Vec<Item> {
    let mut units = Vec::new();
    for mut item in items {
        if let Item::Loop(repeat) = &mut item {
            // The loop's flag takes a binding of every launch in it.
            let gated = repeat.until.is_some() && context.target.machine == Machine::Wgpu;
            let limits =
                if gated { Limits { max_bindings: context.target.limits.max_bindings - 1, ..limits } } else { limits };
            repeat.body = fuse_items(std::mem::take(&mut repeat.body), flow, limits, context);
        }
        units.push(match item {
            Item::Task(task) => Unit::Group(Group::new(task, &mut flow.params)),
            item => {
                let mut uses = Uses::new();
                item.for_each_use(&mut |buffer, found| {
                    Use { owner: None, ..found }.add_to(uses.entry(buffer).or_default())
                });
                Unit::Fixed(item, uses)
            }
        });
    }
    // Going forwards, consumers move up to their producers. Going backwards, producers move down.
    let mut idle_sweeps = 0;
    for sweep in 0..MAX_SWEEPS {
        let (before, backwards) = (units.len(), sweep % 2 == 1);
        units = Sweep::new(backwards).run(units, &limits, flow);
        idle_sweeps = if units.len() == before { idle_sweeps + 1 } else { 0 };
        if idle_sweeps == 2 {
            break;
        }
    }
    explain_boundaries(&units, &limits, flow, context);
    let finish = |unit| match unit {
        Unit::Fixed(item, _) => item,
        Unit::Group(mut group) if group.members.len() == 1 => Item::Task(group.members.remove(0)),
        Unit::Group(group) => {
            let is_node = |origin: &Origin| matches!(origin.kind, OriginKind::Kernel | OriginKind::Transfer);
            let nodes = group.members.iter().filter(|member| member.origins.iter().any(is_node)).count();
            let task = weld(group, flow);
            context.decide(
                Tally::Fusions(nodes.saturating_sub(1)),
                format!("fused {}: each thread uses only its own results", task.name()),
            );
            Item::Task(task)
        }
    };
    units.into_iter().map(finish).collect()
}

/// The units that touch each buffer, by position.
#[derive(Default)]
struct Users {
    all: FxHashMap<BufferId, BTreeSet<usize>>,
    writers: FxHashMap<BufferId, BTreeSet<usize>>,
    last_barrier: Option<usize>,
}

impl Users {
    fn add(&mut self, position: usize, unit: &Unit) {
        for (&buffer, uses) in unit.uses() {
            self.all.entry(buffer).or_default().insert(position);
            if uses.iter().any(|found| found.writes) {
                self.writers.entry(buffer).or_default().insert(position);
            }
        }
        if let Unit::Fixed(item, _) = unit
            && item.holds_barrier()
        {
            self.last_barrier = Some(position);
        }
    }

    /// The last of `units` that has to stay before something with these uses.
    fn last_dependency(&self, units: &[Unit], uses: &Uses) -> Option<usize> {
        let on_buffer = |(buffer, uses): (&BufferId, &Vec<Use>)| {
            let users = if uses.iter().any(|found| found.writes) { &self.all } else { &self.writers };
            let conflicts = |position: usize| {
                units[position].uses()[buffer].iter().any(|a| uses.iter().any(|b| a.conflicts_with(b)))
            };
            users
                .get(buffer)?
                .iter()
                .rev()
                .enumerate()
                .find(|&(depth, &position)| depth >= SEARCH_DEPTH || conflicts(position))
                .map(|(_, &position)| position)
        };
        uses.iter().filter_map(on_buffer).chain(self.last_barrier).max()
    }
}

struct Sweep {
    backwards: bool,
    placed: Vec<Unit>,
    users: Users,
}

impl Sweep {
    fn new(backwards: bool) -> Sweep {
        Sweep { backwards, placed: Vec::new(), users: Users::default() }
    }

    fn run(mut self, mut units: Vec<Unit>, limits: &Limits, flow: &mut Flow) -> Vec<Unit> {
        if self.backwards {
            units.reverse();
        }
        for unit in units {
            let partner = if let Unit::Group(group) = &unit { self.partner(group, limits, flow) } else { None };
            self.users.add(partner.unwrap_or(self.placed.len()), &unit);
            match (partner.map(|position| &mut self.placed[position]), unit) {
                (Some(Unit::Group(partner)), Unit::Group(group)) => partner.absorb(group, self.backwards),
                (_, unit) => self.placed.push(unit),
            }
        }
        if self.backwards {
            self.placed.reverse();
        }
        self.placed
    }

    /// The group to join: the one that it depends on last, or else a later one that visits the same data.
    fn partner(&self, group: &Group, limits: &Limits, flow: &mut Flow) -> Option<usize> {
        let dependency = self.users.last_dependency(&self.placed, &group.uses);
        let sharers = group.uses.keys().filter_map(|buffer| self.users.all.get(buffer)?.last().copied());
        let sharers: BTreeSet<usize> = sharers.filter(|&position| Some(position) > dependency).collect();
        dependency.into_iter().chain(sharers.into_iter().rev()).find(|&position| {
            let Unit::Group(other) = &self.placed[position] else { return false };
            let (first, second) = if self.backwards { (group, other) } else { (other, group) };
            let same_threads = other.host == group.host && (other.host.is_some() || other.counts == group.counts);
            (Some(position) == dependency || same_threads) && first.admits(second, limits, &mut flow.params).is_ok()
        })
    }
}

/// Says why each group is not part of the one that it depends on.
fn explain_boundaries(units: &[Unit], limits: &Limits, flow: &mut Flow, context: &mut Context<'_>) {
    let name = |group: &Group| {
        Origin::join(&group.members.iter().flat_map(|member| member.origins.clone()).collect::<Vec<_>>())
    };
    let mut users = Users::default();
    for (position, unit) in units.iter().enumerate() {
        if let Unit::Group(second) = unit
            && let Some(Unit::Group(first)) =
                users.last_dependency(units, &second.uses).map(|dependency| &units[dependency])
            && let Err(refusal) = first.admits(second, limits, &mut flow.params)
        {
            let reason = match refusal {
                Refusal::CrossesThreads { buffer, first, second } => {
                    let [first, second] = [first, second].map(|found| {
                        let verb = if found.writes { "written" } else { "read" };
                        context.place(found.span).map_or(verb.to_owned(), |place| format!("{verb} at {place}"))
                    });
                    format!("`{}` is {first} and then {second}, possibly by another thread", flow.buffers[buffer].name)
                }
                Refusal::Grids => "one of them needs its workgroups, and the other does not fit them".to_owned(),
                Refusal::Limit(excess) => format!("together they would {excess}"),
            };
            context.decide(Tally::None, format!("kept {} apart from {}: {reason}", name(second), name(first)));
        }
        users.add(position, unit);
    }
}
