//! Accesses whose bounds check fails.

use super::findings::{Fault, Finding, Findings};
use super::moment::{Moment, verb};
use crate::ir::{Memory, Value};

/// `shown` has the coordinates of an access to a shaped array, and then its extents.
pub(super) fn watch(moment: Moment<'_>, shown: &[Value], findings: &mut Findings<'_>) {
    let (Moment { stmt, access, columns, .. }, Some(guard)) = (moment, moment.access.guard) else { return };
    for &lane in moment.running.iter().filter(|&&lane| columns[guard][lane] == 0) {
        findings.add(Fault::OutOfBounds, [stmt.span; 2], |finding| {
            let signed = |value: Value| columns[value][lane] as i32;
            let target = by_coordinates(moment, &Vec::from_iter(shown.iter().copied().map(signed)), finding)
                .unwrap_or_else(|| target(moment, signed(access.index).into(), finding));
            let verb = verb(stmt.kind.writes(), stmt.kind.is_atomic());
            let effect = if stmt.kind.writes() { "the store is dropped" } else { "the load gives zero" };
            finding.message = format!("`{}` {verb} out of bounds, and {effect}", finding.node);
            finding.places.push(moment.group.place(stmt.span, lane, &format!("{verb} {target}")));
        });
    }
}

/// Names the place in a shaped array, if that is outside an axis.
fn by_coordinates(
    Moment { graph, function, memory, slice, .. }: Moment<'_>,
    shown: &[i32],
    finding: &mut Finding,
) -> Option<String> {
    let (coordinates, shape) = shown.split_at(shown.len() / 2);
    coordinates.iter().zip(shape).find(|&(coordinate, &extent)| !(0..extent).contains(coordinate))?;
    let Memory::Binding(slot) = memory else { return None };
    let (buffer, argument) = (&graph.buffers[slice?.buffer].name, &function.bindings[slot as usize].name);
    finding.buffer = Some(buffer.clone());
    Some(format!("`{buffer}` at {coordinates:?}, and the argument `{argument}` has the shape {shape:?}"))
}

/// Names what the access would have reached, and makes the finding about that.
fn target(
    Moment { graph, function, access, memory, slice, .. }: Moment<'_>,
    cell: i64,
    finding: &mut Finding,
) -> String {
    finding.element = Some(cell);
    let name = match memory {
        Memory::Binding(slot) => &function.bindings[slot as usize].name,
        Memory::Workgroup { .. } => return format!("outside an array in workgroup memory, at scalar {cell}"),
        Memory::Value => return format!("outside a vector, matrix or array, at index {cell}"),
        _ => return format!("outside an array of its own, at scalar {cell}"),
    };
    let Some(slice) = slice else { return format!("outside an array within `{name}`") };
    let element = finding.locate(graph, slice.buffer, slice.start as i64 + cell * access.ty.size() as i64);
    if (0..(slice.len / access.ty.size()) as i64).contains(&cell) {
        return format!("outside an array within `{name}`, at what would be {element}");
    }
    let size = graph.unit_of(slice.buffer);
    format!("{element}, and the argument `{name}` has the elements {:?}", slice.start / size..slice.range().end / size)
}
