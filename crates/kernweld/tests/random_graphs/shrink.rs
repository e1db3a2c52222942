//! Makes a failing graph smaller for as long as it fails in the same way.

use kernweld::Device;
use kernweld_compiler::compile::Pass;

use crate::case::{Branch, Call, Case, Loop, Node};
use crate::check::{Fault, Symptom, check};

/// Whether even a graph with no nodes fails now. After an illegal access, CUDA refuses all work in the process.
pub fn is_lost(device: &Device, like: &Case) -> bool {
    let empty = Case { nodes: Vec::new(), ..like.clone() };
    check(&empty, device)
        .is_err_and(|fault| matches!(fault.symptom, Symptom::FailsOptimized | Symptom::FailsUnoptimized))
}

/// It stops if the device is lost, since every smaller graph would then seem to fail too.
pub fn shrink(mut case: Case, mut fault: Fault, device: &Device) -> (Case, Fault) {
    // After a success it goes on from the same position, since the changes before it have just been refused.
    let (mut position, mut refused) = (0, 0);
    loop {
        let mut candidates = simpler(&case);
        // Many of the candidates do not load, each for a reason of its own.
        if refused >= candidates.len() || fault.symptom == Symptom::DoesNotLoad {
            return (case, fault);
        }
        position %= candidates.len();
        let candidate = candidates.swap_remove(position);
        match check(&candidate, device) {
            Err(_) if is_lost(device, &case) => return (case, fault),
            Err(found) if found.symptom == fault.symptom => (case, fault, refused) = (candidate, found, 0),
            _ => (position, refused) = (position + 1, refused + 1),
        }
    }
}

fn simpler(case: &Case) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        cases.push(case.clone());
        change(cases.last_mut().unwrap());
    };
    for nodes in simpler_nodes(&case.nodes) {
        add(&|case| case.nodes = nodes.clone());
    }
    for w in smaller(case.w) {
        add(&|case| case.w = w);
    }
    for h in smaller(case.h) {
        add(&|case| case.h = h);
    }
    // The passes that stay on are the suspects.
    for &pass in Pass::ALL.iter().filter(|pass| !case.disabled.contains(pass)) {
        add(&|case| case.disabled.push(pass));
    }
    // Without a buffer that a node names, the graph does not load, which is another symptom.
    for buffer in 0..case.buffers.len() {
        add(&|case| drop(case.buffers.remove(buffer)));
    }
    for run in (0..case.runs.len()).filter(|_| case.runs.len() > 1) {
        add(&|case| case.runs = vec![case.runs[run]]);
    }
    if case.param_length {
        add(&|case| case.param_length = false);
    }
    if case.apple_limits {
        add(&|case| case.apple_limits = false);
    }
    cases
}

fn smaller(size: u32) -> impl Iterator<Item = u32> {
    [size / 2, size * 7 / 8].into_iter().filter(|&smaller| smaller > 0)
}

fn simpler_nodes(nodes: &[Node]) -> Vec<Vec<Node>> {
    let mut lists = Vec::new();
    for (at, node) in nodes.iter().enumerate() {
        let mut replace = |with: &[Node]| lists.push([&nodes[..at], with, &nodes[at + 1..]].concat());
        replace(&[]);
        match node {
            Node::Launch(_) | Node::Plain(_) => {}
            Node::Loop(repeat) => {
                replace(&repeat.body);
                if repeat.until.is_some() {
                    replace(&[Node::Loop(Loop { until: None, ..repeat.clone() })]);
                }
                for count in 1..repeat.repeat.parse().unwrap_or(5) {
                    replace(&[Node::Loop(Loop { repeat: count.to_string(), ..repeat.clone() })]);
                }
                for body in simpler_nodes(&repeat.body) {
                    replace(&[Node::Loop(Loop { body, ..repeat.clone() })]);
                }
            }
            Node::Branch(branch) => {
                replace(&branch.body);
                replace(&branch.otherwise);
                for body in simpler_nodes(&branch.body) {
                    replace(&[Node::Branch(Branch { body, ..branch.clone() })]);
                }
                for otherwise in simpler_nodes(&branch.otherwise) {
                    replace(&[Node::Branch(Branch { otherwise, ..branch.clone() })]);
                }
            }
            Node::Call(call) => {
                replace(&call.body);
                for body in simpler_nodes(&call.body) {
                    replace(&[Node::Call(Call { body, ..call.clone() })]);
                }
            }
        }
    }
    lists
}
