//! The outline of the kernel that takes a tile through a job.

use std::collections::BTreeMap;

use super::job::Job;
use super::streaming::Streaming;
use super::tile::{BlockOffset, Tile};
use super::writer::{Moment, Plane, Writer};
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, If, Kernel, Op, StmtKind, Value};
use crate::passes::simplify::simplify;

/// A [`Plane`] that outlasts a round of a loop.
type Variables = BTreeMap<BlockOffset, Access>;

pub(super) fn build(job: &Job<'_>, tile: Tile, params: &ParamTable) -> Sketch {
    let streaming = job.streams().then(|| Streaming::new(job, tile.steps)).flatten();
    let write = |cursor: &mut Cursor<'_>, writer: &mut Writer<'_>| match &streaming {
        Some(streaming) => along_z(cursor, writer, streaming),
        None => in_one_plane(cursor, writer),
    };
    let mut kernel = Kernel::new(Some([tile.threads[0], tile.threads[1], 1]));
    kernel.rebuild(|cursor, _| {
        let statements = job.chain.pieces().flat_map(|(_, piece)| &piece.sketch.kernel.body);
        cursor.span = statements.fold(cursor.span, |span, stmt| span.or(stmt.span));
        let mut writer = Writer::new(cursor, job, tile);
        let (otherwise, ()) = cursor.nested(|cursor| write(cursor, &mut writer));
        if !job.has_edges() || (0..2).any(|axis| tile.interior_groups(job.chain, axis).is_empty()) {
            return cursor.append(otherwise);
        }
        // In the interior, the simplifier drops each test of an edge.
        let condition = writer.positions.enter_interior(cursor);
        let (then, ()) = cursor.nested(|cursor| write(cursor, &mut writer));
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    let mut sketch = Sketch { kernel, grid: tile.groups(job).map(Count::Fixed), lengths: job.lengths() };
    simplify(&mut sketch, params);
    sketch
}

fn hold(cursor: &mut Cursor<'_>, plane: &Plane) -> Variables {
    plane.iter().map(|(&key, &value)| (key, cursor.variable(value))).collect()
}

fn read(cursor: &mut Cursor<'_>, variables: &Variables) -> Plane {
    variables.iter().map(|(&key, &variable)| (key, cursor.load(variable))).collect()
}

fn assign(cursor: &mut Cursor<'_>, variables: &Variables, plane: &Plane) {
    for (key, &variable) in variables {
        let value = cursor.op(variable.ty, Op::Bitcast(plane[key]));
        cursor.store(variable, value);
    }
}

fn in_one_plane(cursor: &mut Cursor<'_>, writer: &mut Writer<'_>) {
    let (job, z) = (writer.job, cursor.builtin(Builtin::GroupId(2)));
    let mut planes = writer.load(cursor, z, None);
    job.carried.iter().for_each(|&own| _ = planes.entry(own).or_insert_with(|| writer.zeros(cursor, own)));
    let mut held = vec![Variables::new(); job.successors.len()];
    planes.iter().for_each(|(&component, plane)| held[component] = hold(cursor, plane));

    let [zero, steps] = [0, writer.tile.steps].map(|count| cursor.u32(count));
    cursor.count_from(zero, steps, 1, |cursor, step| {
        let mut planes: Vec<Plane> = held.iter().map(|variables| read(cursor, variables)).collect();
        for (stage, _) in job.stages() {
            for (component, plane) in
                writer.stage(cursor, stage, Moment { z, is_own_plane: None, step }, &|own, _| Some(&planes[own]))
            {
                planes[component] = plane;
            }
        }
        job.hand_over(&mut planes);
        job.carried.iter().for_each(|&component| assign(cursor, &held[component], &planes[component]));
    });
    let outputs = job.outputs.iter().map(|output| (output.component, read(cursor, &held[output.component]))).collect();
    writer.store(cursor, &outputs, z, None);
}

fn along_z(cursor: &mut Cursor<'_>, writer: &mut Writer<'_>, streaming: &Streaming) {
    let (job, tile) = (writer.job, writer.tile);
    let depth = job.chain.size[2];
    let mut histories: Vec<Vec<Variables>> = Vec::new();
    for version in &streaming.versions {
        let zeros = writer.zeros(cursor, version.component);
        histories.push((0..version.history).map(|_| hold(cursor, &zeros)).collect());
    }
    let part = cursor.builtin(Builtin::GroupId(2));
    let start = cursor.binary_u32(Binary::Mul, part, tile.planes);
    let [zero, rounds] = [0, streaming.rounds(tile.planes)].map(|number| cursor.u32(number));
    cursor.count_from(zero, rounds, 1, |cursor, round| {
        let ahead = cursor.binary(Binary::Add, start, round);
        let z = |cursor: &mut Cursor<'_>, lag: u32| {
            let shifted = cursor.binary_u32(Binary::Add, ahead, depth - (streaming.before + lag) % depth);
            cursor.binary_u32(Binary::Rem, shifted, depth)
        };
        let is_own = |cursor: &mut Cursor<'_>, lag: u32| -> Option<Value> {
            [(round, tile.planes), (ahead, depth)].into_iter().fold(None, |all, (counted, end)| {
                // A plane before the first wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Sub, counted, streaming.before + lag), cursor.u32(end));
                let inside = cursor.compare(Compare::Lt, at, end);
                Some(cursor.and(all, inside))
            })
        };
        // For each version so far, this round's plane and then the earlier ones.
        let mut planes: Vec<Vec<Plane>> = Vec::new();
        let add = |cursor: &mut Cursor<'_>, planes: &mut Vec<Vec<Plane>>, new: Plane| {
            let earlier = histories[planes.len()].iter().map(|variables| read(cursor, variables));
            planes.push(std::iter::once(new).chain(earlier).collect());
        };
        let (front, is_own_front) = (z(cursor, 0), is_own(cursor, 0));
        for plane in writer.load(cursor, front, is_own_front).into_values() {
            add(cursor, &mut planes, plane);
        }
        for (instance, (stage, _)) in streaming.instances.iter().zip(job.stages().cycle()) {
            let source = |component: usize, z: i32| {
                let version =
                    instance.versions[component].filter(|&version| streaming.versions[version].lag <= instance.lag)?;
                planes[version].get(streaming.versions[version].age(instance.lag, z) as usize)
            };
            let is_own_plane = stage.stencil.has_sinks().then(|| is_own(cursor, instance.lag)).flatten();
            let at = Moment { z: z(cursor, instance.lag), is_own_plane, step: cursor.u32(instance.step) };
            for (_, plane) in writer.stage(cursor, stage, at, &source) {
                add(cursor, &mut planes, plane);
            }
        }
        let mut by_lag = BTreeMap::<u32, BTreeMap<usize, Plane>>::new();
        for (output, &version) in job.outputs.iter().zip(&streaming.outputs) {
            by_lag
                .entry(streaming.versions[version].lag)
                .or_default()
                .insert(output.component, planes[version][0].clone());
        }
        for (lag, outputs) in by_lag {
            let (z, is_own) = (z(cursor, lag), is_own(cursor, lag));
            writer.store(cursor, &outputs, z, is_own);
        }
        for (history, planes) in histories.iter().zip(&planes) {
            history.iter().zip(planes).for_each(|(variables, newer)| assign(cursor, variables, newer));
        }
    });
}
