//! How a case is written down.

use std::collections::BTreeMap;
use std::fmt::Write;

use kernweld::{Limits, Number};

use crate::value::{Value, compare, is_close};

/// Cases by name.
pub type Topic = &'static [(&'static str, fn() -> Case)];

macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub const CASES: crate::case::Topic = &[$((concat!(module_path!(), "::", stringify!($name)), $name)),*];
    };
}
pub(crate) use cases;

/// A graph, whose kernels are in `k.wgsl`, and its runs. Writes, settings and checks go to the latest run.
#[derive(Default)]
pub struct Case {
    pub wgsl: String,
    pub toml: String,
    pub runs: Vec<Run>,
    /// What a device must have, and what its refusal calls that.
    pub needs: Vec<(Feature, &'static str)>,
    /// Part of the one warning that compiling must give.
    pub warning: Option<&'static str>,
    /// Buffers whose contents depend on the order of threads.
    pub unordered: Vec<&'static str>,
    /// Part of the error that a software GPU driver may give in place of the results, as it is past a limit of Mesa's.
    pub software_error: Option<&'static str>,
    /// Whether it says nothing of a device that does not promise IEEE arithmetic.
    pub strict_only: bool,
}

#[derive(Default)]
pub struct Run {
    pub writes: Vec<(String, Vec<u8>)>,
    pub settings: Vec<(&'static str, Number)>,
    pub checks: Vec<Box<Check>>,
}

type Feature = fn(&Limits) -> bool;
type Check = dyn Fn(&Results) -> Result<(), String> + Send + Sync;

/// The outputs and states after a run.
pub struct Results {
    pub buffers: BTreeMap<String, Vec<u8>>,
    /// Whether the device promises IEEE arithmetic. Graphics drivers do not.
    pub strict: bool,
}

impl Results {
    pub fn get<T: Value>(&self, buffer: &str) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.buffers[buffer])
    }

    pub fn require<T: Value>(&self, buffer: &str, expected: &[T]) -> Result<(), String> {
        let agree = |got: T, expected| got.matches(expected, self.strict);
        compare(&self.get(buffer), expected, agree, |at| format!("{buffer}[{at}]"))
    }
}

impl Case {
    pub fn new(wgsl: impl Into<String>) -> Case {
        Case { wgsl: wgsl.into(), runs: vec![Run::default()], ..Case::default() }
    }

    /// Adds top-level keys to the graph file.
    pub fn keys(mut self, toml: &str) -> Case {
        _ = writeln!(self.toml, "{toml}");
        self
    }

    /// Inline tables, with commas between them.
    pub fn nodes(self, nodes: &str) -> Case {
        self.keys(&format!("nodes = [{nodes}]"))
    }

    /// The one node is a launch of `main`.
    pub fn threads(self, count: usize) -> Case {
        self.nodes(&format!(r#"{{ kernel = "k.wgsl:main", threads = [{count}] }}"#))
    }

    pub fn buffer<T: Value>(self, name: &str, role: &str, len: usize) -> Case {
        let ty = T::NAME;
        self.keys(&format!(r#"buffers.{name} = {{ type = "{ty}", shape = [{len}], role = "{role}" }}"#))
    }

    pub fn temp<T: Value>(self, name: &str, len: usize) -> Case {
        self.buffer::<T>(name, "temp", len)
    }

    pub fn input<T: Value>(self, name: &str, values: &[T]) -> Case {
        self.buffer::<T>(name, "input", values.len()).write(name, values)
    }

    pub fn state<T: Value>(self, name: &str, before: &[T], after: &[T]) -> Case {
        self.buffer::<T>(name, "state", before.len()).write(name, before).expect(name, after)
    }

    pub fn output<T: Value>(self, name: &str, expected: &[T]) -> Case {
        self.buffer::<T>(name, "output", expected.len()).expect(name, expected)
    }

    /// An output whose values follow from IEEE rules, and so bind only the devices that promise those.
    pub fn strict_output<T: Value>(self, name: &'static str, expected: &[T]) -> Case {
        let expected = expected.to_vec();
        self.buffer::<T>(name, "output", expected.len())
            .check(move |results| if results.strict { results.require(name, &expected) } else { Ok(()) })
    }

    pub fn close_output(self, name: &'static str, expected: Vec<f64>, tolerance: f64) -> Case {
        let agree = move |got: f32, expected| is_close(got.into(), expected, tolerance);
        self.buffer::<f32>(name, "output", expected.len())
            .check(move |results| compare(&results.get(name), &expected, agree, |at| format!("{name}[{at}]")))
    }

    /// An output that holds these values in any order.
    pub fn unordered_output(mut self, name: &'static str, mut expected: Vec<u32>) -> Case {
        self.unordered.push(name);
        expected.sort_unstable();
        self.buffer::<u32>(name, "output", expected.len()).check(move |results| {
            let mut got = results.get::<u32>(name);
            got.sort_unstable();
            compare(&got, &expected, |a, b| a == b, |at| format!("sorted {name}[{at}]"))
        })
    }

    pub fn needs(mut self, feature: &'static str, present: Feature) -> Case {
        self.needs.push((present, feature));
        self
    }

    pub fn warns(self, text: &'static str) -> Case {
        Case { warning: Some(text), ..self }
    }

    pub fn run_again(mut self) -> Case {
        self.runs.push(Run::default());
        self
    }

    pub fn write<T: Value>(mut self, name: &str, values: &[T]) -> Case {
        self.latest().writes.push((name.to_owned(), bytemuck::cast_slice(values).to_vec()));
        self
    }

    pub fn set(mut self, param: &'static str, value: impl Into<Number>) -> Case {
        self.latest().settings.push((param, value.into()));
        self
    }

    pub fn expect<T: Value>(self, name: &str, expected: &[T]) -> Case {
        let (name, expected) = (name.to_owned(), expected.to_vec());
        self.check(move |results| results.require(&name, &expected))
    }

    pub fn check(mut self, check: impl Fn(&Results) -> Result<(), String> + Send + Sync + 'static) -> Case {
        self.latest().checks.push(Box::new(check));
        self
    }

    fn latest(&mut self) -> &mut Run {
        self.runs.last_mut().expect("a case starts with one run")
    }
}
