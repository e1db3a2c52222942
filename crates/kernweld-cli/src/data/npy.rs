//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use kernweld::{BufferInfo, Element, Program};
use npyz::{DType, Order, TypeChar, WriteOptions, WriterBuilder};

use super::encoding::{Encoding, append, count_nans};
use super::records::{self, Cells};
use super::{Attempt, PIECE_BYTES, Sink, for_each_piece, fortran, item_bytes, npy_header, written_shape};

/// A file whose header has been read. It is closed meanwhile, since a graph may have thousands of inputs.
#[derive(PartialEq)]
pub struct Array {
    pub shape: Vec<u64>,
    dtype: DType,
    order: Order,
    /// Where the data starts in the file.
    start: u64,
    /// The bytes of one item there.
    size: usize,
}

/// From a file's items to a buffer's.
enum Conversion<'a> {
    Numbers { encoding: Encoding, is_big_endian: bool },
    Records(Cells<'a>),
}

impl Array {
    pub fn open(path: &Path) -> Attempt<Array> {
        Array::of(&File::open(path)?)
    }

    fn of(file: &File) -> Attempt<Array> {
        let (header, start) = npy_header::read(file)?;
        let (dtype, shape) = (header.dtype(), header.shape().to_vec());
        let is_usable = matches!(dtype, DType::Record(_)) || Encoding::of_dtype(&dtype).is_some() || is_bf16(&dtype);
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
        Ok(Array { shape, dtype, order: header.order(), start, size })
    }

    pub fn read(&self, path: &Path, buffer: BufferInfo<'_>, sink: &mut Sink<'_>) -> Attempt<()> {
        let (mut file, conversion) = (File::open(path)?, self.conversion(buffer)?);
        if Array::of(&file)? != *self {
            return Err("it has changed since its shape was read".into());
        }
        if buffer.elements() == 0 {
            return Ok(());
        }
        let (size, mut raw) = (item_bytes(buffer), Vec::new());
        let step = (PIECE_BYTES / size.max(self.size)).max(1);
        let mut read = |first: u64, items: u64, into: &mut Vec<u8>| {
            file.seek(SeekFrom::Start(self.start + first * self.size as u64))?;
            (0..items).step_by(step).try_for_each(|done| {
                raw.resize((items - done).min(step as u64) as usize * self.size, 0);
                file.read_exact(&mut raw).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => "it became shorter while it was being read".to_owned(),
                    _ => error.to_string(),
                })?;
                conversion.apply(&mut raw, buffer, into)
            })
        };
        let mut write = |first: u64, items: &[u8]| Ok(sink(first * size as u64, items)?);
        if self.order == Order::Fortran {
            return fortran::transpose(&self.shape, size, read, write);
        }
        let (items, mut piece) = (self.shape.iter().product(), Vec::new());
        (0..items).step_by(step).try_for_each(|first: u64| {
            piece.clear();
            read(first, (items - first).min(step as u64), &mut piece)?;
            write(first, &piece)
        })
    }

    fn conversion<'a>(&self, buffer: BufferInfo<'a>) -> Attempt<Conversion<'a>> {
        match (Encoding::of_dtype(&self.dtype), buffer.fields.is_empty()) {
            (Some((encoding, is_big_endian)), true) => Ok(Conversion::Numbers { encoding, is_big_endian }),
            (None, true) if is_bf16(&self.dtype) && buffer.element == Element::BF16 => {
                Ok(Conversion::Numbers { encoding: Encoding::BF16, is_big_endian: false })
            }
            (Some(_), false) => Err(records::needs_fields(buffer)),
            (None, true) => {
                let (dtype, name) = (self.dtype.descr(), buffer.name);
                Err(format!("its dtype is {dtype}, which is not a real number, and `{name}` holds no structs").into())
            }
            (None, false) => Cells::new(&self.dtype, buffer).map(Conversion::Records),
        }
    }
}

impl Conversion<'_> {
    /// Appends the buffer's form of some items of the file.
    fn apply(&self, raw: &mut [u8], buffer: BufferInfo<'_>, into: &mut Vec<u8>) -> Attempt<()> {
        let (encoding, is_big_endian) = match *self {
            Conversion::Numbers { encoding, is_big_endian } => (encoding, is_big_endian),
            Conversion::Records(ref cells) => return cells.unpack(raw, into),
        };
        if is_big_endian {
            raw.chunks_exact_mut(encoding.size).for_each(<[u8]>::reverse);
        }
        if encoding != Encoding::of(buffer.element) {
            return append(into, encoding.numbers(raw), buffer);
        }
        into.extend_from_slice(raw);
        Ok(())
    }
}

fn is_bf16(dtype: &DType) -> bool {
    matches!(dtype, DType::Plain(ty) if ty.type_char() == TypeChar::RawData && ty.size_field() == 2)
}

/// Refuses a buffer whose header would not be read back.
pub fn check(buffer: BufferInfo<'_>) -> Attempt<()> {
    npy_header::require_room(&records::dtype_of(buffer.fields)?, written_shape(buffer))
}

/// Gives how many NaNs it wrote. A `bf16` is written as the `f32` of the same value, which NumPy can read.
pub fn write(mut file: impl Write, program: &Program, buffer: BufferInfo<'_>) -> Attempt<u64> {
    let has_structs = !buffer.fields.is_empty();
    let written = if buffer.element == Element::BF16 { Element::F32 } else { buffer.element };
    let dtype = if has_structs { records::dtype_of(buffer.fields)? } else { Encoding::of(written).dtype()? };
    let cells = has_structs.then(|| Cells::new(&dtype, buffer)).transpose()?;
    WriteOptions::new_header_only().dtype(dtype).shape(written_shape(buffer)).writer(&mut file).write_header_only()?;
    let (mut nans, mut packed) = (0, Vec::new());
    for_each_piece(program, buffer, item_bytes(buffer), |piece| {
        packed.clear();
        nans +=
            cells.as_ref().map_or_else(|| count_nans(buffer.element, piece), |cells| cells.pack(piece, &mut packed));
        if written != buffer.element {
            packed.extend(piece.as_chunks().0.iter().flat_map(|&[low, high]| [0, 0, low, high]));
        }
        Ok(file.write_all(if has_structs || written != buffer.element { &packed } else { piece })?)
    })?;
    Ok(nans)
}
