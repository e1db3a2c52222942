//! Loops, and the bodies that solvers have.

use super::transfers::copy;
use super::{Generator, INPUT};
use crate::case::{Loop, Node};

impl Generator<'_> {
    pub(super) fn any_loop(&mut self) -> Node {
        self.repeat(|generator| {
            let dice = generator.dice;
            // It is written last, so whatever reads it sees what the pass before left.
            let carried = dice.percent(50).then(|| generator.declare("f32", "len", "temp"));
            generator.written.extend(carried);
            let mut body = generator.nodes(dice.roll(1..=2));
            if dice.percent(50) {
                // What reads only the input does the same on every pass.
                generator.written.extend([INPUT; 3]);
                let target = carried.filter(|_| dice.percent(50)).unwrap_or_else(|| generator.target());
                body.push(generator.elementwise(target));
                generator.written.retain(|&buffer| buffer != INPUT);
                body.extend(generator.nodes(dice.roll(..2)));
            } else {
                body.extend(carried.map(|carried| generator.elementwise(carried)));
            }
            body
        })
    }

    /// Computes the next version of one or two fields, and then puts it in the old one's place.
    pub(super) fn time_steps(&mut self) -> Node {
        self.repeat(|generator| {
            let dice = generator.dice;
            let (mut body, mut copies) = (Vec::new(), Vec::new());
            for _ in 0..dice.pick(&[1, 1, 1, 2]) {
                let element = generator.element();
                let field = match dice.percent(50) {
                    true => generator.declare(element, "len", "state"),
                    false => generator.target_of(element, "len"),
                };
                let next = generator.declare(element, "len", dice.pick(&["temp", generator.role()]));
                let last = dice.percent(20).then(|| generator.declare(element, "len", generator.role()));
                generator.written.extend([field, last.unwrap_or(field), field]);
                body.push(generator.elementwise(next));
                if generator.odd() {
                    body.push(generator.elementwise(next));
                }
                copies.extend(last.map(|last| generator.copy(field, last)));
                copies.push(match dice.roll(..10) {
                    0 if generator.odd() => {
                        let part = generator.part_of("len");
                        copy(&generator.range(next, &part), &generator.range(field, &part))
                    }
                    0..5 => generator.copy(next, field),
                    5..7 => generator.copy_by_kernel(next, field),
                    _ => generator.swap(next, field),
                });
                generator.written.push(field);
            }
            if dice.percent(10) {
                body.splice(..0, copies);
            } else {
                body.extend(copies);
            }
            if dice.percent(35) {
                let at = dice.roll(..=body.len() as u32) as usize;
                body.splice(at..at, generator.step());
            }
            body
        })
    }

    pub(super) fn repeat(&mut self, body: impl FnOnce(&mut Self) -> Vec<Node>) -> Node {
        let (counter, dice) = (self.name("pass"), self.dice);
        let repeat = match self.counters.last() {
            Some(outer) => {
                dice.pick(&["0", "1", "2", "3", "4", "steps", "#", "3 - #", "(# + steps) % 4"]).replace('#', outer)
            }
            None => dice.pick(&["0", "1", "2", "3", "4", "5", "6", "7", "steps", "steps", "steps"]).to_owned(),
        };
        self.counters.push(counter.clone());
        self.move_stacks();
        let mut body = body(self);
        let until = dice.percent(25).then(|| {
            let flag = self.target_of("u32", "1");
            let at = if dice.percent(70) { body.len() } else { dice.roll(..=body.len() as u32) as usize };
            body.insert(at, self.test(flag, &counter));
            self.buffers[flag].name.clone()
        });
        self.counters.pop();
        self.move_stacks();
        Node::Loop(Loop { repeat, until, counter, body })
    }
}
