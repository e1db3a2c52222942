//! The outline of the kernel that takes a tile through a job.

use std::collections::BTreeMap;

use super::job::Job;
use super::schedule::{Instance, PlaneId, Schedule};
use super::tile::{BlockOffset, Tile};
use super::writer::{Moment, Plane, Writer};
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, If, Kernel, Op, StmtKind, Value};
use crate::passes::simplify::{remove_dead_code, simplify_for_any_grid};

/// How many planes ahead of its loads a tile prefetches.
const PREFETCH_DISTANCE: u32 = 2;

/// A [`Plane`] that outlasts a round of a loop.
type Variables = BTreeMap<BlockOffset, Access>;

pub(super) fn build(job: &Job, tile: Tile, params: &ParamTable) -> Sketch {
    let schedule = Schedule::new(job, tile.steps).unwrap_or_else(|| unreachable!("the tile was offered"));
    // The simplifier would fold the id of a lone row or column of inner tiles, and give the kernel another shape.
    let is_lone = |axis: usize| job.chain.size[axis] > 1 && tile.interior_groups(&job.chain, axis).len() == 1;
    let has_interior = tile.interior_share(job) > 0.0 && !(params.is_resizable && (0..2).any(is_lone));
    let mut kernel = Kernel::new(Some([tile.threads[0], tile.threads[1], 1]));
    kernel.rebuild(|cursor, _| {
        let statements = job.chain.pieces().flat_map(|(_, piece)| &piece.sketch.kernel.body);
        cursor.span = statements.fold(cursor.span, |span, stmt| span.or(stmt.span));
        let writer = &mut Writer::new(cursor, job, tile, has_interior);
        if schedule.streams {
            along_z(cursor, writer, &schedule);
        } else {
            in_two_versions(cursor, writer, None, |cursor, writer, _| in_one_plane(cursor, writer, &schedule));
        }
    });
    // Most indices are dead now that their cells are in registers, and removing them is cheaper than simplifying them.
    remove_dead_code(&mut kernel);
    let mut sketch = Sketch { kernel, grid: tile.groups(job).map(Count::Fixed), lengths: job.lengths() };
    simplify_for_any_grid(&mut sketch, job.chain.size.map(|extent| extent > 1), params);
    sketch
}

/// Writes the same work for any tile, and again for one in the interior, where the simplifier drops each test of an
/// edge. `write` is told which of the two it is. A tile that streams also has to be `deep` enough along z.
fn in_two_versions(
    cursor: &mut Cursor<'_>,
    writer: &mut Writer<'_>,
    deep: Option<Value>,
    write: impl Fn(&mut Cursor<'_>, &mut Writer<'_>, bool),
) {
    let (otherwise, ()) = cursor.nested(|cursor| write(cursor, writer, false));
    if !writer.has_interior {
        return cursor.append(otherwise);
    }
    let inside = writer.positions.enter_interior(cursor, writer.job.interior());
    let condition = cursor.and(deep, inside);
    let (then, ()) = cursor.nested(|cursor| write(cursor, writer, true));
    cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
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

fn newest(version: usize) -> PlaneId {
    PlaneId { version, age: 0 }
}

fn in_one_plane(cursor: &mut Cursor<'_>, writer: &mut Writer<'_>, schedule: &Schedule<'_>) {
    let job = writer.job;
    let z = if job.chain.size[2] > 1 { cursor.builtin(Builtin::GroupId(2)) } else { cursor.u32(0) };
    let mut loaded = writer.load(cursor, z, None);
    job.carried.iter().for_each(|&own| _ = loaded.entry(own).or_insert_with(|| writer.zeros(cursor, own)));
    // One round needs no loop, which the simplifier would take long to remove.
    if writer.tile.steps == 1 {
        let (inputs, step) = (job.inputs().map(|(component, _)| loaded[&component].clone()), cursor.u32(0));
        let mut planes = (0..).map(newest).zip(inputs).collect();
        writer.round(cursor, schedule, &mut planes, |_, _| Moment { z, is_own_plane: None, step });
        for &component in &job.carried {
            loaded.extend(schedule.last[component].map(|last| (component, planes[&newest(last)].clone())));
        }
        loaded.retain(|&component, _| job.outputs.iter().any(|output| output.component == component));
        return writer.store(cursor, &loaded, z, None);
    }
    let held: BTreeMap<usize, Variables> = loaded.iter().map(|(&own, plane)| (own, hold(cursor, plane))).collect();

    let [zero, steps] = [0, writer.tile.steps].map(|count| cursor.u32(count));
    cursor.count_from(zero, steps, 1, |cursor, step| {
        let inputs = job.inputs().map(|(component, _)| read(cursor, &held[&component]));
        let mut planes = (0..).map(newest).zip(inputs).collect();
        writer.round(cursor, schedule, &mut planes, |_, _| Moment { z, is_own_plane: None, step });
        for &component in &job.carried {
            schedule.last[component]
                .into_iter()
                .for_each(|last| assign(cursor, &held[&component], &planes[&newest(last)]));
        }
    });
    let outputs = job.outputs.iter().map(|output| (output.component, read(cursor, &held[&output.component]))).collect();
    writer.store(cursor, &outputs, z, None);
}

fn along_z(cursor: &mut Cursor<'_>, writer: &mut Writer<'_>, schedule: &Schedule<'_>) {
    let (job, tile) = (writer.job, writer.tile);
    let (depth, interior) = (job.chain.size[2], job.chain.interior.0[2]);
    let mut histories = BTreeMap::new();
    for (version, own) in schedule.versions.iter().enumerate() {
        let zeros = writer.zeros(cursor, own.component);
        histories.extend((1..=own.history).map(|age| (PlaneId { version, age }, hold(cursor, &zeros))));
    }
    let part = cursor.builtin(Builtin::GroupId(2));
    let start = cursor.binary_u32(Binary::Mul, part, tile.planes);
    let [zero, rounds] = [0, schedule.rounds(tile.planes)].map(|number| cursor.u32(number));
    cursor.count_from(zero, rounds, 1, |cursor, round| {
        // The plane that this round loads, plus `schedule.before`.
        let ahead = cursor.binary(Binary::Add, start, round);
        let is_own = |cursor: &mut Cursor<'_>, lag: u32| -> Option<Value> {
            [(round, tile.planes), (ahead, depth)].into_iter().fold(None, |all, (counted, end)| {
                // A plane before the first wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Sub, counted, schedule.before + lag), cursor.u32(end));
                let inside = cursor.compare(Compare::Lt, at, end);
                Some(cursor.and(all, inside))
            })
        };
        let most_lag = schedule.instances.iter().map(|instance| instance.lag).max().unwrap_or(0);
        let deep = interior.lo as u32 + schedule.before + most_lag..interior.hi as u32 + 1 + schedule.before;
        let deep = cursor.all_within([(ahead, deep)]);
        in_two_versions(cursor, writer, Some(deep), |cursor, writer, is_interior| {
            let z = |cursor: &mut Cursor<'_>, lag: u32| {
                if is_interior {
                    return cursor.binary_u32(Binary::Sub, ahead, schedule.before + lag);
                }
                let shifted = cursor.binary_u32(Binary::Add, ahead, depth - (schedule.before + lag) % depth);
                cursor.binary_u32(Binary::Rem, shifted, depth)
            };
            let (front, is_own_front) = (z(cursor, 0), is_own(cursor, 0));
            let loaded = (0..).map(newest).zip(writer.load(cursor, front, is_own_front).into_values());
            let earlier = histories.iter().map(|(&plane, variables)| (plane, read(cursor, variables)));
            let mut planes: BTreeMap<PlaneId, Plane> = loaded.chain(earlier).collect();
            // With no other workgroup to run meanwhile, a round would wait for its loads to come from memory.
            if tile.resident == 1 && tile.steps > 1 {
                writer.prefetch(cursor, front, PREFETCH_DISTANCE);
            }
            writer.round(cursor, schedule, &mut planes, |cursor, &Instance { stage, lag, step, .. }| {
                let is_own_plane = stage.stencil.has_sinks().then(|| is_own(cursor, lag)).flatten();
                Moment { z: z(cursor, lag), is_own_plane, step: cursor.u32(step) }
            });
            let mut by_lag = BTreeMap::<u32, BTreeMap<usize, Plane>>::new();
            for (output, version) in job.outputs.iter().filter_map(|it| Some((it, schedule.last[it.component]?))) {
                let plane = planes[&newest(version)].clone();
                by_lag.entry(schedule.versions[version].lag).or_default().insert(output.component, plane);
            }
            for (lag, outputs) in by_lag {
                let (z, is_own) = (z(cursor, lag), is_own(cursor, lag));
                writer.store(cursor, &outputs, z, is_own);
            }
            for (&plane, variables) in &histories {
                assign(cursor, variables, &planes[&PlaneId { age: plane.age - 1, ..plane }]);
            }
        });
    });
}
