//! NumPy's `.npy` files. The data moves in bulk.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use kernweld::BufferInfo;
use npyz::{DType, Order, WriteOptions, WriterBuilder};

use super::encoding::{Encoding, append};
use super::{Attempt, allocate, npy_header, records, written_shape};

const NUMBERS_PER_CHUNK: usize = 1 << 16;

/// A file whose header has been read. It is closed meanwhile, since a graph may have thousands of inputs.
pub struct Array {
    pub shape: Vec<u64>,
    dtype: DType,
    order: Order,
    /// Where the data lies in the file.
    start: u64,
    bytes: u64,
}

impl Array {
    pub fn open(path: &Path) -> Attempt<Array> {
        let file = File::open(path)?;
        let (header, start) = npy_header::read(&file)?;
        let (dtype, shape) = (header.dtype(), header.shape().to_vec());
        let is_usable = matches!(dtype, DType::Record(_)) || Encoding::of_dtype(&dtype).is_some();
        let Some(size) = dtype.num_bytes().filter(|_| is_usable) else {
            return Err(format!("its dtype is {}, which is not a real number", dtype.descr()).into());
        };
        let bytes = shape.iter().fold(size as u64, |bytes, &extent| bytes.saturating_mul(extent));
        let present = file.metadata()?.len().saturating_sub(start);
        if present < bytes {
            return Err(
                format!("it is truncated: it has {present} bytes of data, too few for the shape {shape:?}").into()
            );
        }
        Ok(Array { shape, dtype, order: header.order(), start, bytes })
    }

    pub fn read(&self, path: &Path, buffer: BufferInfo<'_>) -> Attempt<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.start))?;
        let mut contents = allocate(buffer)?;
        match (Encoding::of_dtype(&self.dtype), buffer.fields.is_empty()) {
            (Some(encoding), true) => self.read_numbers(&file, encoding, buffer, &mut contents)?,
            (Some(_), false) => return Err(records::needs_fields(buffer)),
            (None, true) => {
                let (dtype, name) = (self.dtype.descr(), buffer.name);
                return Err(
                    format!("its dtype is {dtype}, which is not a real number, and `{name}` holds no structs").into()
                );
            }
            (None, false) => {
                let mut rows = Vec::new();
                read_exactly(&file, self.bytes, &mut rows)?;
                records::read(&rows, &self.dtype, buffer, &mut contents)?;
            }
        }
        if self.order == Order::Fortran && !contents.is_empty() {
            let (mut by_rows, size) = (allocate(buffer)?, contents.len() / self.shape.iter().product::<u64>() as usize);
            transpose(&contents, &self.shape, size, 0, &mut |cell| by_rows.extend(cell));
            return Ok(by_rows);
        }
        Ok(contents)
    }

    fn read_numbers(
        &self,
        file: &File,
        (encoding, is_big_endian): (Encoding, bool),
        buffer: BufferInfo<'_>,
        contents: &mut Vec<u8>,
    ) -> Attempt<()> {
        let read_cells = |bytes, cells: &mut Vec<u8>| -> Attempt<()> {
            read_exactly(file, bytes, cells)?;
            if is_big_endian {
                cells.chunks_exact_mut(encoding.size).for_each(<[u8]>::reverse);
            }
            Ok(())
        };
        if encoding == Encoding::of(buffer.element) {
            return read_cells(self.bytes, contents);
        }
        let (mut chunk, step) = (Vec::new(), NUMBERS_PER_CHUNK * encoding.size);
        for done in (0..self.bytes).step_by(step) {
            read_cells((self.bytes - done).min(step as u64), &mut chunk)?;
            append(contents, encoding.numbers(&chunk), buffer)?;
        }
        Ok(())
    }
}

/// Replaces `into` with the next bytes of the file.
fn read_exactly(file: &File, bytes: u64, into: &mut Vec<u8>) -> Attempt<()> {
    into.clear();
    if file.take(bytes).read_to_end(into)? as u64 != bytes {
        return Err("it became shorter while it was being read".into());
    }
    Ok(())
}

/// Visits the cells of a column-major array in row-major order. `depth` counts the dimensions that are fixed.
fn transpose(bytes: &[u8], shape: &[u64], size: usize, depth: usize, visit: &mut impl FnMut(&[u8])) {
    let Some(&extent) = shape.get(depth) else { return visit(&bytes[..size]) };
    let stride = size * shape[..depth].iter().product::<u64>() as usize;
    (0..extent as usize).for_each(|index| transpose(&bytes[index * stride..], shape, size, depth + 1, visit));
}

/// Refuses a buffer whose header would not be read back.
pub fn check(buffer: BufferInfo<'_>) -> Attempt<()> {
    npy_header::require_room(&records::dtype_of(buffer.fields)?, written_shape(buffer))
}

pub fn write(mut file: impl Write, buffer: BufferInfo<'_>, contents: &[u8]) -> Attempt<()> {
    let (dtype, contents) = match buffer.fields {
        [] => (Encoding::of(buffer.element).dtype()?, Cow::from(contents)),
        _ => records::pack(buffer, contents).map(|(dtype, packed)| (dtype, packed.into()))?,
    };
    WriteOptions::new_header_only().dtype(dtype).shape(written_shape(buffer)).writer(&mut file).write_header_only()?;
    Ok(file.write_all(&contents)?)
}
