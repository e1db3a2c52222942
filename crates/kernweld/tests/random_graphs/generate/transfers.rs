//! Copies, fills and swaps.

use super::Generator;
use crate::case::Node;

impl Generator<'_> {
    pub(super) fn transfers(&mut self) -> Vec<Node> {
        let (from, dice) = (self.source(), self.dice);
        let source = self.buffers[from].clone();
        // Three counts are an indirect launch's grid, which has to stay small.
        let len = if source.len == "3" || self.odd() { "len" } else { source.len };
        let to = self.target_of(source.element, len);
        self.written.push(to);
        let name = self.buffers[to].name.clone();
        // A length that both hold.
        let shared = match source.len {
            "8" | "3" if len != source.len => "1".to_owned(),
            "len + 3" | "2 * len" | "4 * len" => format!("({len})"),
            shorter => format!("({shorter})"),
        };
        let may_swap = source.role != "input" && source.len == len && from != to;
        let fill = |view: &str, value: u32| Node::Plain(format!("fill = '{view}', value = {value}"));
        match dice.roll(..12) {
            0..4 if source.len == len => vec![self.copy(from, to)],
            4..6 if may_swap => vec![self.swap(from, to)],
            6 => vec![fill(&name, dice.roll(..3))],
            7 => vec![fill(&self.range(to, &self.part_of(len)), dice.roll(..3))],
            8 | 9 => {
                let cuts = ["0".into(), format!("{shared} / 3"), format!("{shared} / 2"), shared];
                let is_fill = dice.percent(30);
                let piece = |at: usize| {
                    let (low, high) = (&cuts[at], &cuts[at + 1]);
                    let view = format!("{name}[{low}..{high}]");
                    let read = if self.odd() || from == to {
                        self.range(from, &format!("{high} - {low}"))
                    } else {
                        format!("{}[{low}..{high}]", source.name)
                    };
                    if is_fill { fill(&view, 2 + u32::from(self.odd())) } else { copy(&read, &view) }
                };
                let orders: [&[usize]; 5] = [&[0, 1, 2], &[2, 1, 0], &[0, 2, 1], &[1, 2], &[0, 2]];
                dice.pick(&orders).iter().copied().map(piece).collect()
            }
            10 if source.role != "input" && source.len != "3" && from != to => {
                let half = format!("{shared} / 2");
                vec![Node::Plain(format!("swap = ['{}', '{}']", self.range(from, &half), self.range(to, &half)))]
            }
            _ => {
                let part = self.part_of(&shared);
                vec![copy(&self.range(from, &part), &self.range(to, &part))]
            }
        }
    }

    pub(super) fn copy(&self, from: usize, to: usize) -> Node {
        copy(&self.buffers[from].name, &self.buffers[to].name)
    }

    pub(super) fn swap(&self, first: usize, second: usize) -> Node {
        Node::Plain(format!("swap = ['{}', '{}']", self.buffers[first].name, self.buffers[second].name))
    }

    /// A length of at most `len`.
    pub(super) fn part_of(&self, len: &str) -> String {
        self.dice.pick(&["(#) / 2", "(#) / 2", "(#) / 3", "(#) * 15 / 16", "(#) % 5"]).replace('#', len)
    }

    /// Somewhere in a buffer that holds at least `count` elements.
    pub(super) fn range(&self, buffer: usize, count: &str) -> String {
        let spare = format!("{} - ({count})", self.buffers[buffer].len);
        let start = self.dice.pick(&["0", "0", "#", "(#) / 2", "(#) % 2"]).replace('#', &spare);
        let start = if self.dice.percent(25) { format!("{start} + {}", self.moving()) } else { start };
        format!("{}[{start}..{start} + {count}]", self.buffers[buffer].name)
    }

    /// A small integer, of either sign, that only the run decides.
    pub(super) fn moving(&self) -> String {
        let name =
            if self.counters.is_empty() || self.dice.percent(25) { "steps" } else { self.counters.last().unwrap() };
        let loaded = self.loaded().filter(|_| self.dice.percent(2 * self.control));
        self.dice
            .pick(&["#", "3 * #", "(1 << #) - 2", "(steps - #) / 2", "(# - 4) % 3", "log2(# + 1)"])
            .replace('#', loaded.as_deref().unwrap_or(name))
    }
}

pub(super) fn copy(from: &str, to: &str) -> Node {
    Node::Plain(format!("copy = '{from}', to = '{to}'"))
}
