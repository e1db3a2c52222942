//! Sharing out work, stopping, and the limits of memory.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use kernweld_compiler::ir::{AtomicOp, Binary, Compare, Fence, Op, StmtKind};
use kernweld_compiler::target;

use super::*;
use crate::ErrorKind;

fn words(bytes: &[u8]) -> Vec<u64> {
    decode(Type::U32, bytes)
}

#[test]
fn the_workers_run_each_item_once_for_several_callers() {
    let workers = Workers::new(4);
    let call_often = || {
        for items in (0..300).chain([100_003]) {
            let runs: Vec<AtomicU8> = (0..items).map(|_| AtomicU8::new(0)).collect();
            workers.run(items, 5000, &|_, chunk| {
                chunk.for_each(|item| _ = runs[item as usize].fetch_add(1, Ordering::Relaxed));
                true
            });
            assert!(runs.into_iter().all(|runs| runs.into_inner() == 1));
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(call_often)));
}

#[test]
fn an_endless_kernel_stops_at_the_deadline() {
    let mut builder = Builder::new(None);
    builder.begin_loop();
    builder.end();
    let endless = Case { kernel: builder.finish().unwrap(), grid: [u32::MAX, 9, 9], params: vec![], buffers: vec![] };
    let cases = [endless];
    for (device, cpu) in devices() {
        let stop = Stop { deadline: Some(Instant::now() + Duration::from_millis(20)), ..Stop::default() };
        let result = run_until(&cpu, &cases, &stop);
        assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::Timeout), "{device}");
    }
}

#[test]
fn contended_atomics_hand_out_each_ticket_once() {
    const THREADS: u32 = 50_001;
    let mut builder = Builder::new(None);
    let [counters, tickets] = bindings(&mut builder);
    let (x, one, unit) = (thread_x(&mut builder), builder.u32(1), builder.constant(Type::F32, 1_f32.to_bits().into()));
    let [count, greatest, sum] =
        [(Type::U32, 0), (Type::U32, 1), (Type::F32, 2)].map(|(ty, index)| builder.cell(counters, ty, index));
    let ticket = builder.op(Type::U32, Op::Atomic(AtomicOp::Apply(Binary::Add), count, one));
    builder.op(Type::U32, Op::Atomic(AtomicOp::Apply(Binary::Max), greatest, x));
    builder.op(Type::F32, Op::Atomic(AtomicOp::Apply(Binary::Add), sum, unit));
    builder.store(cell(tickets, Type::U32, x), ticket);
    let buffers = vec![vec![0; 12], vec![0; 4 * THREADS as usize]];
    let cases = [Case { kernel: builder.finish().unwrap(), grid: [THREADS, 1, 1], params: vec![], buffers }];
    for (device, cpu) in devices() {
        let found = run(&cpu, &cases).remove(0);
        assert_eq!(words(&found[0]), [THREADS, THREADS - 1, (THREADS as f32).to_bits()].map(u64::from), "{device}");
        let mut tickets = words(&found[1]);
        tickets.sort();
        assert!(tickets.into_iter().eq(0..THREADS.into()), "{device}");
    }
}

#[test]
fn the_largest_arrays_fit() {
    let mut builder = Builder::new(Some([1024, 1, 1]));
    let [output] = bindings(&mut builder);
    let [own, shared] =
        [target::HOST.max_private_memory_bytes, target::HOST.max_workgroup_memory_bytes].map(|bytes| bytes / 4);
    let private = builder.kernel().memories.push(Memory::Private { ty: Type::U32, len: own });
    let tile = builder.kernel().memories.push(Memory::Workgroup { ty: Type::U32, len: shared, zeroed: false });
    let (x, lane) = (thread_x(&mut builder), builder.builtin(Builtin::LocalId(0)));
    let cells = [(private, own), (tile, shared)].map(|(memory, len)| {
        let last = builder.u32(len - 1);
        cell(memory, Type::U32, builder.binary(Binary::Sub, last, lane))
    });
    cells.iter().for_each(|&access| builder.store(access, x));
    builder.push(StmtKind::Barrier(Fence::Workgroup));
    let [a, b] = cells.map(|access| builder.load(access));
    let sum = builder.binary(Binary::Add, a, b);
    builder.store(cell(output, Type::U32, x), sum);
    let cases =
        [Case { kernel: builder.finish().unwrap(), grid: [1; 3], params: vec![], buffers: vec![vec![0; 4096]] }];
    for (device, cpu) in devices().into_iter().take(1) {
        assert!(words(&run(&cpu, &cases)[0][0]).into_iter().eq((0..2048).step_by(2)), "{device}");
    }
}

#[test]
fn a_racing_index_is_the_one_that_was_checked() {
    let mut builder = Builder::new(None);
    let [indices, table] = bindings(&mut builder);
    let (x, contested, length) = (thread_x(&mut builder), builder.cell(indices, Type::U32, 0), builder.u32(1));
    let index = builder.load(contested);
    let row = builder.builtin(Builtin::GlobalId(1));
    let near_or_far = builder.binary_u32(Binary::Shl, row, 31);
    builder.store(contested, near_or_far);
    let guard = Some(builder.compare(Compare::Lt, index, length));
    builder.store(Access { memory: table, ty: Type::U32, index, guard }, x);
    let buffers = vec![vec![0; 4], vec![0xff; 8]];
    let cases = [Case { kernel: builder.finish().unwrap(), grid: [16, 200_000, 1], params: vec![], buffers }];
    for (device, cpu) in devices() {
        let table = words(&run(&cpu, &cases)[0][1]);
        assert!(table[0] < 16 && table[1] == u64::from(u32::MAX), "{device}: {table:?}");
    }
}

#[test]
fn a_broken_compiler_is_named() {
    let cause = |command: &str| {
        Compiler::probe(command.into(), available_isas().next().unwrap(), &no_cache()).err().unwrap().to_string()
    };
    assert!(cause("kernweld-no-such-compiler").contains("`kernweld-no-such-compiler`"));
    if cfg!(unix) {
        assert!(cause("false").starts_with("`false` failed"));
        assert!(cause("true").starts_with("cannot load what `true` builds"));
    }
}
