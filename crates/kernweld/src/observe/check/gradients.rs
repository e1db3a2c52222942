//! Compares a graph's gradients with central differences, along one direction for each variable.

use half::{bf16, f16};
use kernweld_compiler::graph::{Gradient, Node, NodeKind, Variable, View, store, walk};
use kernweld_compiler::inspect::{Fault, Finding};

use crate::run::program::{Contents, Start};
use crate::{Element, Graph, Number, Result, Role};

/// The steps that are tried, as shares of the variable's size. A long one meets kinks, and a short one rounding.
const STEPS: [f64; 6] = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7];
const TOLERANCE: f64 = 1e-2;

type Run<'a> = &'a dyn Fn(&Start, &Graph) -> Result<Contents>;

/// It takes the gradient nodes that are in no body. `run` gives the outputs and states of one run.
pub(super) fn mismatches(written: &Graph, start: &Start, run: Run<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (position, node) in written.inner.nodes.iter().enumerate() {
        let NodeKind::Gradient(gradient) = &node.kind else { continue };
        let mut above = written.clone();
        above.edit().nodes.truncate(position + 1);
        for view in node.kind.views() {
            let role = &mut above.edit().buffers[view.bounds.buffer].role;
            *role = if *role == Role::Temp { Role::Output } else { *role };
        }
        let results = run(start, &above)?;
        above.edit().nodes.pop();
        let trial = Trial { graph: &above, start, gradient, results: &results, run };
        for (variable, to) in &gradient.by {
            findings.extend(trial.compare(variable, to)?.map(|sides| finding(node, to, sides)));
        }
    }
    Ok(findings)
}

struct Trial<'a> {
    /// The nodes above the gradient.
    graph: &'a Graph,
    start: &'a Start,
    gradient: &'a Gradient,
    /// With the derivatives.
    results: &'a Contents,
    run: Run<'a>,
}

impl Trial<'_> {
    /// The change that the derivative predicts and the one that was found, if no step has them agree.
    fn compare(&self, variable: &Variable, to: &View) -> Result<Option<[f64; 2]>> {
        let Some(values) = self.value(variable, self.start) else { return Ok(None) };
        let slopes = floats(self.results, to).unwrap_or_default();
        let size = values.iter().map(|value| value.abs()).sum::<f64>() / values.len() as f64;
        // Going uphill everywhere keeps the terms from cancelling. The lengths are spread by the golden ratio.
        let direction = |at: usize| slopes[at].signum() * (0.25 + (at as f64 * 0.618_034).fract());
        let mut mismatch = None;
        for step in STEPS.map(|share| share * if size > 0.0 { size } else { 1.0 }) {
            let side = |sign: f64| {
                let start =
                    self.moved(variable, values.iter().enumerate().map(|(at, it)| it + sign * step * direction(at)));
                Ok::<_, crate::Error>((self.value(variable, &start).unwrap_or_default(), self.loss(&start)?))
            };
            let ((high, [above, noise]), (low, [below, _])) = (side(1.0)?, side(-1.0)?);
            let predicted: f64 = slopes.iter().zip(high.iter().zip(low)).map(|(slope, (a, b))| slope * (a - b)).sum();
            let (found, both) = (above - below, predicted.abs().max((above - below).abs()));
            if (found - predicted).abs() <= TOLERANCE * both + noise {
                return Ok(mismatch.filter(|_| TOLERANCE * both < noise));
            }
            mismatch = Some([predicted, found]).filter(|_| found.is_finite()).or(mismatch);
        }
        Ok(mismatch)
    }

    /// `None` if the start of the run does not decide it.
    fn value(&self, variable: &Variable, start: &Start) -> Option<Vec<f64>> {
        let view = match variable {
            Variable::Param(id) => return Some(vec![start.values[*id].to_f64()]),
            Variable::Buffer(view) => view,
        };
        let setup =
            self.graph.inner.nodes.iter().filter(|node| start.is_first_run && matches!(node.kind, NodeKind::Setup(_)));
        let mut written = setup.flat_map(|node| walk(std::slice::from_ref(node))).flat_map(|node| node.kind.written());
        floats(&start.contents, view).filter(|_| !written.any(|it| it.bounds.buffer == view.bounds.buffer))
    }

    fn moved(&self, variable: &Variable, mut values: impl Iterator<Item = f64>) -> Start {
        let mut start = self.start.clone();
        match variable {
            Variable::Param(id) => start.values[*id] = Number::Float(values.next().unwrap_or_default()),
            Variable::Buffer(View { bounds, element, .. }) => {
                let bytes = &mut start.contents.entry(bounds.buffer).or_default()[bounds.start as usize..];
                let cells = bytes.chunks_mut(element.size() as usize);
                values.zip(cells).for_each(|(value, cell)| _ = store(*element, Number::Float(value), cell));
            }
        }
        start
    }

    /// The weighted sum of the results, and how far rounding may move that.
    fn loss(&self, start: &Start) -> Result<[f64; 2]> {
        let (results, mut sums) = ((self.run)(start, self.graph)?, [0.0; 2]);
        for (result, weights) in &self.gradient.of {
            let weights = weights.as_ref().and_then(|it| floats(self.results, it).or(floats(&self.start.contents, it)));
            let epsilon = match result.element.size() {
                2 => bf16::EPSILON.to_f64(),
                4 => f32::EPSILON.into(),
                _ => f64::EPSILON,
            };
            let values = floats(&results, result).or(floats(&start.contents, result)).unwrap_or_default();
            for term in values.iter().zip(weights.unwrap_or(vec![1.0])).map(|(value, weight)| value * weight) {
                sums = [sums[0] + term, sums[1] + 8.0 * epsilon * term.abs()];
            }
        }
        Ok(sums)
    }
}

fn floats(contents: &Contents, View { bounds, element, .. }: &View) -> Option<Vec<f64>> {
    let bytes = contents.get(&bounds.buffer)?.get(bounds.start as usize..bounds.range().end as usize)?;
    let decode = |cell: &[u8]| match element {
        Element::F16 => bytemuck::pod_read_unaligned::<f16>(cell).to_f64(),
        Element::BF16 => bytemuck::pod_read_unaligned::<bf16>(cell).to_f64(),
        Element::F32 => bytemuck::pod_read_unaligned::<f32>(cell).into(),
        _ => bytemuck::pod_read_unaligned(cell),
    };
    Some(bytes.chunks(element.size() as usize).map(decode).collect())
}

fn finding(node: &Node, to: &View, [predicted, found]: [f64; 2]) -> Finding {
    let message = format!(
        "`{}` disagrees with finite differences: it predicts a change of {predicted:.3e}, and the result changes by {found:.3e}",
        to.name
    );
    let label = "a step, a kink, `stop_gradient` or `with_gradient` above this can be the cause";
    Finding {
        fault: Fault::Gradient,
        node: node.name.clone(),
        message,
        places: vec![(node.span, None, label.into())],
        buffer: Some(to.short_name().into()),
        element: None,
        member: None,
        count: 1,
    }
}
