//! A plan as boxes and arrows: each launch lies below those whose results it reads.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernweld_compiler::plan::{OriginKind, Plan, Step};
use maud::{Markup, html};

use super::colour;

const MAX_BOXES: usize = 600;
const MAX_LETTERS: usize = 26;
const LETTER: f64 = 6.7;
const HEIGHT: f64 = 22.0;
const ROW: f64 = 42.0;
const GAP: f64 = 10.0;

#[derive(Default)]
struct Node {
    name: String,
    label: String,
    is_kernel: bool,
    is_repeated: bool,
    /// The launches that it reads from, with the buffers' names.
    inputs: BTreeMap<usize, String>,
    level: usize,
    /// The first launch of those that arrows join it to.
    island: usize,
    centre: f64,
}

impl Node {
    fn width(&self) -> f64 {
        LETTER * self.label.chars().count() as f64 + 14.0
    }

    fn top(&self) -> f64 {
        1.0 + ROW * self.level as f64
    }
}

/// `is_profiled` says whether its launches are those of the profile, with their colours.
pub(super) fn of(plan: &Plan, is_profiled: bool) -> Markup {
    let mut nodes = nodes(plan);
    let mut islands = BTreeMap::<usize, Vec<usize>>::new();
    nodes.iter().enumerate().for_each(|(position, node)| islands.entry(node.island).or_default().push(position));
    html! {
        div.islands { @for members in islands.values() { (island(&mut nodes, members, is_profiled)) } }
        @if nodes.iter().any(|node| node.is_repeated) { p.faint { "Those with a dashed edge are in a loop." } }
        @if let left @ 1.. = plan.one_iteration().len() - nodes.len() { p.faint { "and " (left) " more" } }
    }
}

fn nodes(plan: &Plan) -> Vec<Node> {
    let (mut nodes, mut writers) = (Vec::<Node>::new(), HashMap::new());
    let once = |step: &Step| if let Step::Launch(launch) = step { Some(std::ptr::from_ref(launch)) } else { None };
    let outside_loops: HashSet<_> = plan.steps.iter().filter_map(once).collect();
    for (position, launch) in plan.one_iteration().into_iter().take(MAX_BOXES).enumerate() {
        let ((reads, writes), name, mut inputs) =
            (plan.traffic(launch), launch.name(), BTreeMap::<usize, String>::new());
        for (buffer, &writer) in reads.into_iter().filter_map(|buffer| Some((buffer, writers.get(&buffer)?))) {
            let names = inputs.entry(writer).or_default();
            *names += &format!("{}{}", if names.is_empty() { "" } else { ", " }, plan.names[buffer]);
        }
        writers.extend(writes.into_iter().map(|buffer| (buffer, position)));
        let joined: Vec<usize> = inputs.keys().map(|&input| nodes[input].island).collect();
        let island = joined.iter().copied().min().unwrap_or(position);
        nodes.iter_mut().filter(|node| joined.contains(&node.island)).for_each(|node| node.island = island);
        let is_long = name.chars().count() > MAX_LETTERS;
        nodes.push(Node {
            label: if is_long { name.chars().take(MAX_LETTERS - 1).chain(['…']).collect() } else { name.clone() },
            is_kernel: launch.origins.iter().any(|origin| origin.kind == OriginKind::Kernel),
            is_repeated: !outside_loops.contains(&std::ptr::from_ref(launch)),
            level: inputs.keys().map(|&input| nodes[input].level + 1).max().unwrap_or(0),
            name,
            inputs,
            island,
            centre: 0.0,
        });
    }
    nodes
}

/// Centres each row, with its boxes in the order of their inputs. Gives the size of the whole.
fn arrange(nodes: &mut [Node], members: &[usize]) -> [f64; 2] {
    let mut rows = BTreeMap::<usize, Vec<usize>>::new();
    members.iter().for_each(|&member| rows.entry(nodes[member].level).or_default().push(member));
    let width_of = |row: &[usize], nodes: &[Node]| row.iter().map(|&member| nodes[member].width() + GAP).sum::<f64>();
    let width = rows.values().map(|row| width_of(row, nodes)).fold(0.0, f64::max);
    for row in rows.values_mut() {
        let pull = |node: &Node| {
            node.inputs.keys().map(|&input| nodes[input].centre).sum::<f64>() / node.inputs.len().max(1) as f64
        };
        row.sort_by(|&a, &b| pull(&nodes[a]).total_cmp(&pull(&nodes[b])));
        let mut left = (width - width_of(row, nodes) + GAP) / 2.0;
        for &member in &*row {
            nodes[member].centre = left + nodes[member].width() / 2.0;
            left += nodes[member].width() + GAP;
        }
    }
    [width, ROW * (rows.len() - 1) as f64 + HEIGHT + 2.0]
}

fn island(nodes: &mut [Node], members: &[usize], is_profiled: bool) -> Markup {
    let [width, height] = arrange(nodes, members);
    let arrow = |from: &Node, to: &Node| {
        let [start, end] = [from.top() + HEIGHT, to.top()];
        // One that passes a row bows out, so as not to hide behind that row's boxes.
        let bow = if to.level > from.level + 1 { from.width().max(to.width()) * 0.8 } else { 0.0 };
        let [x, next_x, middle] = [from.centre, to.centre, (start + end) / 2.0];
        format!("M{x:.0} {start}C{:.0} {middle} {:.0} {middle} {next_x:.0} {end}", x + bow, next_x + bow)
    };
    html! {
        svg width=(width.ceil()) height=(height) {
            @for node in members.iter().map(|&member| &nodes[member]) {
                @for (&input, buffers) in &node.inputs { path.arrow.far[node.level > nodes[input].level + 1] d=(arrow(&nodes[input], node)) { title { (buffers) } } }
            }
            @for (position, node) in members.iter().map(|&member| (member, &nodes[member])) {
                g.node.kernel[node.is_kernel].repeated[node.is_repeated].profiled[is_profiled] {
                    title { (node.name) }
                    rect x=(format!("{:.1}", node.centre - node.width() / 2.0)) y=(node.top()) rx="5" height=(HEIGHT)
                        width=(format!("{:.1}", node.width())) style=[is_profiled.then(|| format!("fill:{}", colour(position)))] {}
                    text x=(format!("{:.1}", node.centre)) y=(node.top() + 15.0) { (node.label) }
                }
            }
        }
    }
}
