//! Workgroup memory, barriers, atomics and subgroups.

use kernweld::prelude::*;

use crate::agree::{filled, result};
use crate::{ALL, Outcome};

crate::cases! {
    workgroups_share_memory on ALL,
    atomics on ALL,
    subgroups on ALL,
}

fn workgroups_share_memory(device: &Device) -> Outcome {
    /// Flips each tile of 4 x 2 about its centre.
    #[kernel(workgroup_size(4, 2))]
    fn flip(x: &[u8], y: &mut [u8]) {
        let tile = workgroup::shared::<[[u8; 4]; 2]>();
        let (column, row) = (thread::local_x(), thread::local_y());
        let i = (workgroup::y() * workgroup::size_y() + row) * 4 * workgroup::count_x() + thread::x();
        tile[row][column] += x[i];
        workgroup::barrier();
        y[i] = tile[1 - row][3 - column];
    }
    let mut graph = Graph::new("flip");
    let (x, y) = (filled(&mut graph, "x", &Vec::from_iter(0..32)), graph.output("y", 32));
    graph.launch(Grid::groups([2, 2]), flip(x, y));
    assert_eq!(result(device, &graph, y)?, Vec::from_iter((0..32).map(|i| i ^ 0b1011)));
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
#[repr(C)]
struct Totals {
    sum: f32,
    lowest: i32,
    bits: u32,
    winners: u32,
    lock: u32,
}

fn atomics(device: &Device) -> Outcome {
    #[kernel(workgroup_size(64))]
    fn count(bins: &mut [u32], totals: &mut Totals) {
        let (own, i, lane) = (workgroup::shared::<[u32; 3]>(), thread::x(), thread::local_index());
        atomic::add(&mut own[i % 3], 1);
        workgroup::barrier();
        if lane < own.len() {
            atomic::add(&mut bins[lane], own[lane]);
        }
        atomic::add(&mut totals.sum, 0.75);
        atomic::sub(&mut totals.sum, 0.25);
        atomic::min(&mut totals.lowest, 5 - i as i32);
        atomic::or(&mut totals.bits, 1 << (i % 4));
        if atomic::compare_exchange(&mut totals.lock, 0, 9) == 0 {
            atomic::add(&mut totals.winners, 1);
        }
    }
    let mut graph = Graph::new("atomics");
    let (bins, totals) = (graph.output("bins", 3), graph.output("totals", 1));
    graph.launch(100, count(bins, totals));
    assert_eq!(result(device, &graph, bins)?, [43, 43, 42]);
    assert_eq!(result(device, &graph, totals)?, [Totals { sum: 64.0, lowest: -122, bits: 15, winners: 1, lock: 9 }]);
    Ok(())
}

fn subgroups(device: &Device) -> Outcome {
    #[kernel(workgroup_size(64))]
    fn together(y: &mut [[u32; 8]]) {
        let lane = subgroup::lane() as u32;
        y[thread::x()] = [
            subgroup::size() as u32,
            lane,
            subgroup::sum(lane as f32) as u32,
            subgroup::exclusive_sum(2),
            subgroup::shuffle_xor(lane, 1),
            subgroup::ballot(lane == 2)[0],
            u32::from(subgroup::any(lane == 1) && !subgroup::all(lane == 1)),
            subgroup::max(lane) + subgroup::first(lane + 1),
        ];
    }
    let mut graph = Graph::new("subgroups");
    let y = graph.output("y", 64);
    graph.launch(64, together(y));
    for [size, lane, rest @ ..] in result(device, &graph, y)? {
        assert_eq!(rest, [size * (size - 1) / 2, 2 * lane, lane ^ 1, 4, 1, size]);
    }
    Ok(())
}
