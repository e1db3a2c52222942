//! A graph of many operations, with what each should give.

use std::fmt::Debug;
use std::ops::Range;

use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, Element, Limits};

use crate::Outcome;

/// `check` interprets, so it is for graphs of at most this many elements.
const MAX_CHECKED: usize = 1 << 21;

pub fn is_large() -> bool {
    std::env::var_os("KERNWELD_LARGE").is_some()
}

/// 0, 1, and the lengths past each boundary, or around it.
pub fn lengths(boundaries: &[usize]) -> Vec<usize> {
    let around = boundaries.iter().flat_map(|&length| length + 1 - 2 * usize::from(is_large())..length + 2);
    [0, 1].into_iter().chain(around).chain(is_large().then_some((1 << 24) + 1)).collect()
}

pub fn numbers<T: Scalar>(len: usize, range: Range<i64>) -> Vec<T> {
    let mut dice = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| dice.i64(range.clone()).cast()).collect()
}

pub fn value<T: Scalar>(x: T) -> f64 {
    x.cast()
}

/// It fails on a wrong result, and otherwise gives the result's bytes.
type Expectation = Box<dyn Fn(&mut Program) -> kernweld::Result<Vec<u8>>>;

pub struct Trial<'a> {
    pub graph: Graph,
    pub limits: Limits,
    /// What to plan within, in place of the usual.
    pub within: Option<Limits>,
    device: &'a Device,
    expectations: Vec<Expectation>,
}

/// The bytes, with one spelling for every `f32` that is NaN.
fn canonical<T: Data>(item: &T) -> Vec<u8> {
    let bytes = bytemuck::bytes_of(item);
    let is_nan = T::ELEMENT == Element::F32 && bytes.try_into().is_ok_and(|bytes| f32::from_le_bytes(bytes).is_nan());
    if is_nan { Vec::new() } else { bytes.into() }
}

impl<'a> Trial<'a> {
    pub fn new(device: &'a Device) -> Self {
        Trial {
            graph: Graph::new("trial"),
            limits: device.info().limits,
            within: None,
            device,
            expectations: Vec::new(),
        }
    }

    fn fresh_name(&self) -> String {
        format!("buffer{}", self.graph.buffers().count())
    }

    pub fn shaped<T: Data>(&mut self, data: &[T], shape: &[usize]) -> BufferRef<T> {
        let buffer = self.graph.input(&self.fresh_name(), shape);
        self.graph.set_contents(buffer, data);
        buffer
    }

    pub fn given<T: Data>(&mut self, data: &[T]) -> BufferRef<T> {
        self.shaped(data, &[data.len()])
    }

    /// An output that should hold these bits.
    pub fn expected<T: Data + Debug>(&mut self, data: &[T]) -> BufferRef<T> {
        let buffer = self.graph.output(&self.fresh_name(), data.len());
        self.expect(buffer, data)
    }

    /// Either zero will do.
    pub fn equal_in_value<T: Scalar>(&mut self, data: &[T]) -> BufferRef<T> {
        self.shaped_in_value(data, &[data.len()])
    }

    pub fn shaped_in_value<T: Scalar>(&mut self, data: &[T], shape: &[usize]) -> BufferRef<T> {
        let buffer = self.graph.output(&self.fresh_name(), shape);
        self.expect_by(buffer, data, |a, b| a == b || value(*a).is_nan() && value(*b).is_nan())
    }

    pub fn near(&mut self, data: &[f32], tolerance: f32) -> BufferRef<f32> {
        let buffer = self.graph.output(&self.fresh_name(), data.len());
        self.expect_by(buffer, data, move |a, b| (a - b).abs() <= tolerance * b.abs())
    }

    /// A state.
    pub fn changed<T: Data + Debug>(&mut self, before: &[T], after: &[T]) -> BufferRef<T> {
        let buffer = self.graph.state(&self.fresh_name(), before.len());
        self.graph.set_contents(buffer, before);
        self.expect(buffer, after)
    }

    pub fn expect<T: Data + Debug>(&mut self, buffer: BufferRef<T>, data: &[T]) -> BufferRef<T> {
        self.expect_by(buffer, data, |a, b| {
            bytemuck::bytes_of(a) == bytemuck::bytes_of(b) || canonical(a) == canonical(b)
        })
    }

    fn expect_by<T: Data + Debug>(
        &mut self,
        buffer: BufferRef<T>,
        data: &[T],
        alike: impl Fn(&T, &T) -> bool + 'static,
    ) -> BufferRef<T> {
        let (wanted, number) = (data.to_vec(), self.expectations.len());
        self.expectations.push(Box::new(move |program| {
            let found = program.read(buffer)?;
            assert_eq!(found.len(), wanted.len());
            if let Some(at) = found.iter().zip(&wanted).position(|(a, b)| !alike(a, b)) {
                let (ty, len) = (std::any::type_name::<T>(), wanted.len());
                panic!("result {number}, of {len} {ty}, has {:?} at {at}, and not {:?}", found[at], wanted[at]);
            }
            Ok(found.iter().flat_map(canonical).collect())
        }));
        buffer
    }

    /// Results are right, the same without optimization where the device promises that, and `check` has nothing to say.
    pub fn run(self) -> Outcome {
        let is_exact = [Backend::Cpu, Backend::Cuda, Backend::Reference].contains(&self.device.info().backend);
        let mut results = Vec::new();
        // Devices' compilers take most of the time.
        let is_thorough = is_large() || self.device.info().backend == Backend::Reference;
        for optimize in [true, false].into_iter().take(1 + usize::from(is_thorough)) {
            let mut options = CompileOptions::default();
            // A length past its buffers shows whether each access has kept its bounds check.
            options.allow_overruns = true;
            (options.optimize, options.limits) =
                (optimize, self.within.or((!is_exact).then_some(Limits::APPLE).filter(|_| !self.has(Element::F64))));
            let mut program = self.device.compile_with(&self.graph, &options)?;
            assert_eq!(program.plan().warnings(), &[] as &[String]);
            if optimize && self.graph.buffers().map(|buffer| buffer.elements() as usize).sum::<usize>() <= MAX_CHECKED {
                let check = program.check()?;
                assert!(check.passed() && check.findings.is_empty(), "{check}");
            }
            program.run()?;
            results.push(self.expectations.iter().map(|expect| expect(&mut program)).collect::<Result<Vec<_>, _>>()?);
        }
        assert!(!is_exact || results.first() == results.last(), "optimizing changes a result");
        Ok(())
    }

    fn has(&self, element: Element) -> bool {
        self.graph.buffers().any(|buffer| buffer.element == element)
    }
}
