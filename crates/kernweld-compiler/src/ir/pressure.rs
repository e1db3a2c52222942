//! Register pressure: how many values a thread has to hold at once.

use super::{Kernel, Op, StmtKind, walk};

impl Kernel {
    /// The most floats and loaded values that are live at any statement, in the order that they are written. Other
    /// integers are left out, since most of them become part of an address.
    pub fn pressure(&self) -> usize {
        let (mut lives, mut position) = (self.types.table(None), 0);
        walk(&self.body, &mut |stmt| {
            stmt.kind.for_each_operand(|used| lives[used] = lives[used].map(|(first, _)| (first, position)));
            if let StmtKind::Let(value, op) = stmt.kind
                && (stmt.kind.reads() || self.types[value].is_float())
                && !matches!(op, Op::Const(_) | Op::Param(_))
            {
                lives[value] = Some((position, position));
            }
            position += 1;
        });
        let mut changes = vec![0; position];
        for &(first, last) in lives.items().iter().flatten() {
            changes[first] += 1;
            changes[last] -= 1;
        }
        let running = changes.into_iter().scan(0_isize, |live, change| {
            *live += change;
            Some(*live as usize)
        });
        running.max().unwrap_or(0)
    }
}
