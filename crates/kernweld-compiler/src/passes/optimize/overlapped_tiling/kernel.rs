//! The outline of the kernel that takes a GPU's tile through a job.

use std::collections::BTreeMap;

use super::chain::Job;
use super::streaming::Streaming;
use super::tile::{BlockOffset, Tile};
use super::writer::{Plane, Writer};
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, If, Kernel, Op, StmtKind};
use crate::passes::simplify::simplify;

/// A [`Plane`] that outlasts a round of a loop.
type Variables = BTreeMap<(u32, BlockOffset), Access>;

pub(super) fn build(job: &Job<'_>, tile: Tile, params: &ParamTable) -> Sketch {
    let streaming = Streaming::new(job, tile.steps).filter(|_| job.chain.size[2] > 1);
    let write = |cursor: &mut Cursor<'_>, writer: &mut Writer<'_>| match &streaming {
        Some(streaming) => along_z(cursor, writer, streaming),
        None => in_one_plane(cursor, writer),
    };
    let mut kernel = Kernel::new(Some([tile.threads[0], tile.threads[1], 1]));
    kernel.rebuild(|cursor, _| {
        let statements = job.stages().flat_map(|(stage, _)| &stage.stencil.sketch.kernel.body);
        cursor.span = statements.fold(cursor.span, |span, stmt| span.or(stmt.span));
        let mut writer = Writer::new(cursor, job, tile);
        let (otherwise, ()) = cursor.nested(|cursor| write(cursor, &mut writer));
        if !job.has_edges() {
            return cursor.append(otherwise);
        }
        // In the interior, the simplifier drops each test of an edge.
        let condition = writer.enter_interior(cursor);
        let (then, ()) = cursor.nested(|cursor| write(cursor, &mut writer));
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    let mut sketch = Sketch { kernel, grid: tile.groups(job).map(Count::Fixed), lengths: job.lengths.clone() };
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
    let (job, zero) = (writer.job, cursor.u32(0));
    let mut held = vec![Variables::new(); job.successors.len()];
    for (slot, need) in job.inputs() {
        let plane = writer.load(cursor, slot, need, zero);
        held[slot] = hold(cursor, &plane);
    }
    for output in job.outputs.iter().filter(|output| job.inputs().all(|(slot, _)| slot != output.slot)) {
        let plane = writer.zeros(cursor, output.slot);
        held[output.slot] = hold(cursor, &plane);
    }
    let steps = cursor.u32(writer.tile.steps);
    cursor.count_from(zero, steps, 1, |cursor, _| {
        let mut planes: Vec<Plane> = held.iter().map(|variables| read(cursor, variables)).collect();
        for (stage, _) in job.stages() {
            for (slot, plane) in writer.stage(cursor, stage, zero, &|slot, _| Some(&planes[slot])) {
                planes[slot] = plane;
            }
        }
        job.hand_over(&mut planes);
        job.outputs.iter().for_each(|output| assign(cursor, &held[output.slot], &planes[output.slot]));
    });
    for &output in &job.outputs {
        let plane = read(cursor, &held[output.slot]);
        writer.store(cursor, output, zero, None, &plane);
    }
}

fn along_z(cursor: &mut Cursor<'_>, writer: &mut Writer<'_>, streaming: &Streaming) {
    let (job, tile) = (writer.job, writer.tile);
    let depth = job.chain.size[2];
    let mut histories: Vec<Vec<Variables>> = Vec::new();
    for version in &streaming.versions {
        let zeros = writer.zeros(cursor, version.slot);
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
        // For each version so far, this round's plane and then the earlier ones.
        let mut planes: Vec<Vec<Plane>> = Vec::new();
        let add = |cursor: &mut Cursor<'_>, planes: &mut Vec<Vec<Plane>>, new: Plane| {
            let earlier = histories[planes.len()].iter().map(|variables| read(cursor, variables));
            planes.push(std::iter::once(new).chain(earlier).collect());
        };
        for (slot, need) in job.inputs() {
            let z = z(cursor, 0);
            let plane = writer.load(cursor, slot, need, z);
            add(cursor, &mut planes, plane);
        }
        for (instance, (stage, _)) in streaming.instances.iter().zip(job.stages().cycle()) {
            let source = |slot: usize, z: i32| {
                let version =
                    instance.versions[slot].filter(|&version| streaming.versions[version].lag <= instance.lag)?;
                planes[version].get(streaming.versions[version].age(instance.lag, z) as usize)
            };
            let z = z(cursor, instance.lag);
            for (_, plane) in writer.stage(cursor, stage, z, &source) {
                add(cursor, &mut planes, plane);
            }
        }
        for (&output, &version) in job.outputs.iter().zip(&streaming.outputs) {
            let lag = streaming.versions[version].lag;
            let mut is_own = None;
            for (counted, end) in [(round, tile.planes), (ahead, depth)] {
                // A plane before the first wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Sub, counted, streaming.before + lag), cursor.u32(end));
                let inside = cursor.compare(Compare::Lt, at, end);
                is_own = Some(cursor.and(is_own, inside));
            }
            let z = z(cursor, lag);
            writer.store(cursor, output, z, is_own, &planes[version][0]);
        }
        for (history, planes) in histories.iter().zip(&planes) {
            history.iter().zip(planes).for_each(|(variables, newer)| assign(cursor, variables, newer));
        }
    });
}
