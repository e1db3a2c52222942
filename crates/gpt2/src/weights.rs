//! Fills a graph's inputs from a safetensors file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernweld::prelude::*;
use kernweld::{Role, bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

/// Tensors move so many numbers at a time, so that the host never holds a second copy of the model.
const PIECE: usize = 1 << 16;

pub struct Weights {
    file: File,
    header: Metadata,
    data_start: u64,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Weights> {
        let (mut file, mut header_len) = (File::open(path)?, [0; 8]);
        let file_len = file.metadata()?.len();
        ensure!(file_len >= 8, "it is not a safetensors file");
        file.read_exact(&mut header_len)?;
        let header_len = u64::from_le_bytes(header_len);
        ensure!(header_len <= file_len - 8, "it is not a safetensors file");

        let mut header = Vec::new();
        (&file).take(header_len).read_to_end(&mut header)?;
        let header: Metadata = serde_json::from_slice(&header).context("its header is not valid")?;
        let (found, expected) = (file_len - 8 - header_len, header.data_len() as u64);
        ensure!(found == expected, "it has {found} bytes of tensors, but its header lists {expected}");
        Ok(Weights { file, header, data_start: 8 + header_len })
    }

    /// Fails unless the file has all that the graph needs. This comes before anything is compiled or allocated.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        parts(graph).try_for_each(|part| self.tensor(&part).map(drop))
    }

    pub fn write<T: Float>(&self, graph: &Graph, program: &mut Program) -> Result<()> {
        parts(graph).try_for_each(|part| match self.tensor(&part)?.dtype {
            Dtype::F32 => self.convert::<f32, T>(&part, program),
            Dtype::F16 => self.convert::<f16, T>(&part, program),
            Dtype::BF16 => self.convert::<bf16, T>(&part, program),
            other => bail!("`{}` has the type {other}, and not F32, F16 or BF16", part.name),
        })
    }

    fn tensor(&self, Part { name, shape, .. }: &Part) -> Result<&TensorInfo> {
        // The names have a prefix if the model was saved with its head.
        let tensor = self.header.info(&format!("transformer.{name}")).or(self.header.info(name));
        let tensor = tensor.with_context(|| format!("it has no tensor `{name}`"))?;
        let found: Vec<u64> = tensor.shape.iter().map(|&side| side as u64).collect();
        ensure!(found == *shape, "`{name}` has the shape {found:?}, but config.json makes it {shape:?}");
        Ok(tensor)
    }

    fn convert<Stored: Float, T: Float>(&self, part: &Part, program: &mut Program) -> Result<()> {
        let (tensor, mut file) = (self.tensor(part)?, &self.file);
        let len: usize = tensor.shape.iter().product();
        file.seek(SeekFrom::Start(self.data_start + tensor.data_offsets.0 as u64))?;
        for start in (0..len).step_by(PIECE) {
            let mut stored = vec![Stored::ZERO; PIECE.min(len - start)];
            file.read_exact(bytemuck::cast_slice_mut(&mut stored))?;
            let numbers: Vec<T> = stored.into_iter().map(Stored::cast).collect();
            let (name, bits) = (&part.name, 8 * size_of::<T>());
            ensure!(numbers.iter().all(|x| x.is_finite()), "`{name}` has a number that is not finite as an f{bits}");
            program.write_range(part.input, part.row * len + start, &numbers)?;
        }
        Ok(())
    }
}

/// One of the file's tensors, and the input that it fills, or fills a row of.
struct Part<'a> {
    name: String,
    shape: &'a [u64],
    input: &'a str,
    row: usize,
}

fn parts(graph: &Graph) -> impl Iterator<Item = Part<'_>> {
    graph.buffers().filter(|buffer| buffer.role == Role::Input).flat_map(|buffer| {
        let (input, of_layers) = (buffer.name, buffer.name.strip_prefix("h."));
        let rows = if of_layers.is_some() { buffer.shape[0] as usize } else { 1 };
        (0..rows).map(move |row| match of_layers {
            Some(name) => Part { name: format!("h.{row}.{name}"), shape: &buffer.shape[1..], input, row },
            None => Part { name: input.into(), shape: buffer.shape, input, row },
        })
    })
}
