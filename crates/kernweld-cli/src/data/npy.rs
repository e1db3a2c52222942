//! NumPy's `.npy` files. npyz handles the header; the data moves in bulk.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use kernweld::BufferInfo;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::encoding::{Encoding, append};
use super::{Attempt, allocate};

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;
/// The header of an array of numbers has two. npyz's parser takes twice as long for each one that is nested.
const MAX_HEADER_BRACKETS: usize = 12;
const NUMBERS_PER_CHUNK: usize = 1 << 16;

/// A file whose header has been read. It is closed meanwhile, since a graph may have thousands of inputs.
pub struct Array {
    pub shape: Vec<u64>,
    encoding: Encoding,
    is_big_endian: bool,
    order: Order,
    /// Where the data lies in the file.
    start: u64,
    bytes: u64,
}

impl Array {
    pub fn open(path: &Path) -> Attempt<Array> {
        let file = File::open(path)?;
        let (header, start) = read_header(&file).map_err(|error| format!("it is not a valid .npy file: {error}"))?;
        let number = match header.dtype() {
            DType::Plain(ty)
                if matches!(ty.type_char(), TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float) =>
            {
                ty
            }
            other => return Err(format!("its dtype is {}, which is not a real number", other.descr()).into()),
        };
        let shape = header.shape().to_vec();
        let bytes = shape.iter().fold(number.size_field(), |bytes, &extent| bytes.saturating_mul(extent));
        let present = file.metadata()?.len().saturating_sub(start);
        if present < bytes {
            return Err(
                format!("it is truncated: it has {present} bytes of data, too few for the shape {shape:?}").into()
            );
        }
        let encoding = Encoding { kind: number.type_char(), size: number.size_field() as usize };
        let is_big_endian = number.endianness() == Endianness::Big;
        Ok(Array { shape, encoding, is_big_endian, order: header.order(), start, bytes })
    }

    pub fn read(&self, path: &Path, buffer: BufferInfo<'_>) -> Attempt<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.start))?;
        let mut contents = allocate(buffer)?;
        if self.encoding == Encoding::of(buffer.element) {
            self.read_cells(&file, self.bytes, &mut contents)?;
        } else {
            let (mut chunk, step) = (Vec::new(), NUMBERS_PER_CHUNK * self.encoding.size);
            for done in (0..self.bytes).step_by(step) {
                self.read_cells(&file, (self.bytes - done).min(step as u64), &mut chunk)?;
                append(&mut contents, self.encoding.numbers(&chunk), buffer)?;
            }
        }
        if self.order == Order::Fortran && !contents.is_empty() {
            let mut by_rows = allocate(buffer)?;
            transpose(&contents, &self.shape, buffer.element.size() as usize, 0, &mut |cell| by_rows.extend(cell));
            return Ok(by_rows);
        }
        Ok(contents)
    }

    /// Replaces `cells` with the next bytes of the file, made little-endian.
    fn read_cells(&self, file: &File, bytes: u64, cells: &mut Vec<u8>) -> Attempt<()> {
        cells.clear();
        if file.take(bytes).read_to_end(cells)? as u64 != bytes {
            return Err("it became shorter while it was being read".into());
        }
        if self.is_big_endian {
            cells.chunks_exact_mut(self.encoding.size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}

/// Gives the header and its length.
fn read_header(file: &File) -> Attempt<(NpyHeader, u64)> {
    let mut head = Vec::new();
    file.take(MAX_HEADER_BYTES).read_to_end(&mut head)?;
    if let [b'\x93', _, _, _, _, _, _, _, low, high, ref rest @ ..] = head[..] {
        let text = rest.iter().take(u16::from_le_bytes([low, high]).into());
        if text.filter(|byte| b"([{".contains(byte)).count() > MAX_HEADER_BRACKETS {
            return Err("its header does not describe a plain array of numbers".into());
        }
    }
    let mut reader = Cursor::new(head);
    Ok((NpyHeader::from_reader(&mut reader)?, reader.position()))
}

/// Visits the cells of a column-major array in row-major order. `depth` counts the dimensions that are fixed.
fn transpose(bytes: &[u8], shape: &[u64], size: usize, depth: usize, visit: &mut impl FnMut(&[u8])) {
    let Some(&extent) = shape.get(depth) else { return visit(&bytes[..size]) };
    let stride = size * shape[..depth].iter().product::<u64>() as usize;
    (0..extent as usize).for_each(|index| transpose(&bytes[index * stride..], shape, size, depth + 1, visit));
}

pub fn write(mut file: impl Write, buffer: BufferInfo<'_>, contents: &[u8]) -> Attempt<()> {
    let Encoding { kind, size } = Encoding::of(buffer.element);
    let dtype = DType::Plain(format!("{}{kind}{size}", if size == 1 { '|' } else { '<' }).parse()?);
    WriteOptions::new_header_only().dtype(dtype).shape(buffer.shape).writer(&mut file).write_header_only()?;
    Ok(file.write_all(contents)?)
}
