//! Buffers that are rows of a larger one, and that move along it together.

use super::Generator;
use crate::case::Buffer;

const ROWS: usize = 3;

/// A buffer with a leading axis. Its `k`th member is the row `k` past a common first one, so no two members meet.
pub struct Stack {
    declared: Buffer,
    /// Positions among the generator's buffers.
    members: Vec<usize>,
    /// The index of a member, with `#` for its `k`.
    index: String,
}

impl Stack {
    fn view(&self, member: usize) -> String {
        format!("{}[{}]", self.declared.name, self.index.replace('#', &member.to_string()))
    }
}

impl Generator<'_> {
    /// The view that stands for a buffer which is about to be declared.
    pub(super) fn new_row(&mut self, like: &Buffer) -> String {
        let has_room = |Stack { declared, members, .. }: &Stack| {
            members.len() < ROWS && (declared.element, declared.role) == (like.element, like.role)
        };
        let at = self.stacks.iter().position(has_room).unwrap_or_else(|| {
            let declared = Buffer { shape: format!("{ROWS}, {}", like.shape), ..like.clone() };
            let index = self.dice.pick(&["#", "#", "(steps + #) % 3"]).into();
            self.stacks.push(Stack { declared, members: Vec::new(), index });
            self.stacks.len() - 1
        });
        self.stacks[at].members.push(self.buffers.len());
        self.stacks[at].view(self.stacks[at].members.len() - 1)
    }

    /// Has some stacks follow the innermost counter, if there is one. Some of the rows then lie outside their stack.
    pub(super) fn move_stacks(&mut self) {
        for stack in &mut self.stacks {
            let index = self.dice.pick(&["#", "(@ + #) % 3", "(@ + #) % 3", "@ + #", "2 - # - @ / 2"]);
            stack.index = index.replace('@', self.counters.last().map_or("0", String::as_str));
            for (member, &buffer) in stack.members.iter().enumerate() {
                self.buffers[buffer].name = stack.view(member);
            }
        }
    }

    fn is_row(&self, buffer: usize) -> bool {
        self.stacks.iter().any(|stack| stack.members.contains(&buffer))
    }

    /// The buffers that are declared under their own names.
    pub(super) fn whole_buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().enumerate().filter(|&(buffer, _)| !self.is_row(buffer)).map(|(_, buffer)| buffer)
    }

    pub(super) fn declarations(&self) -> Vec<Buffer> {
        self.whole_buffers()
            .chain(self.stacks.iter().map(|stack| &stack.declared))
            .chain(&self.operands)
            .cloned()
            .collect()
    }
}
