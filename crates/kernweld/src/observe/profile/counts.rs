//! Counts what launches do, from their code and the device's memory as it is now.

use std::collections::HashMap;

use kernweld_compiler::plan::{AllocationId, Launch, Plan};
use kernweld_compiler::probe::Counts;

use crate::Result;
use crate::run::driver::Order;
use crate::stack::with_deep_stack;

/// Memory is fetched from the device in pieces of this many bytes.
const PAGE: u64 = 64 << 10;
const MAX_PAGES: usize = 2048;

/// `minds_denormals` says whether the device may be slower on them.
pub(super) fn of(
    launches: &[&Launch],
    plan: &Plan,
    minds_denormals: bool,
    Order { params, memories, .. }: Order<'_>,
) -> Result<Vec<Counts>> {
    with_deep_stack(|| {
        let (mut pages, mut outcome) = (HashMap::new(), Ok(()));
        let mut read = |allocation: AllocationId, byte: u64, size: u64| {
            if pages.len() > MAX_PAGES {
                pages.clear();
            }
            let (memory, start) = (&memories[allocation], byte / PAGE * PAGE);
            let page = pages.entry((allocation, start)).or_insert_with(|| {
                let mut page = vec![0; PAGE.min(memory.bytes() - start) as usize];
                outcome = outcome.clone().and_then(|()| memory.block().read(start, &mut page, memory.pool()));
                page
            });
            page[(byte - start) as usize..][..size as usize].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        let count = |launch: &&Launch| {
            let subject = launch.subject.as_ref()?;
            let mut counts = subject.count(plan, params, &mut read);
            // Flushing does not reach a library's matrix product.
            if minds_denormals && counts.float_operations > 0.0 && launch.product.is_none() {
                counts.denormal_share = subject.denormal_share(plan, params, &mut read);
            }
            Some(counts)
        };
        let counts = launches.iter().map(count).map(Option::unwrap_or_default).collect();
        outcome.map(|()| counts)
    })
}
