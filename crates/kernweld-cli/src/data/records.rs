//! Buffers of structs as NumPy's structured arrays. Fields are matched by name, and files need no padding.

use std::error::Error;

use kernweld::{BufferInfo, Element, Field};
use npyz::DType;

use super::encoding::{Encoding, append_as, count_nans};
use super::{Attempt, item_bytes};

/// One number of a struct, with its offsets in a file's and in the buffer's.
struct Cell<'a> {
    field: &'a str,
    in_file: usize,
    encoding: Encoding,
    is_big_endian: bool,
    in_buffer: usize,
    element: Element,
}

pub fn needs_fields(buffer: BufferInfo<'_>) -> Box<dyn Error> {
    let names: Vec<&str> = buffer.fields.iter().map(|field| &*field.name).collect();
    format!("`{}` holds structs, so its file is a structured .npy with the fields {}", buffer.name, names.join(", "))
        .into()
}

fn bytes_of(dtype: &DType) -> usize {
    dtype.num_bytes().unwrap_or(0)
}

/// Where each number of a struct lies, in a file and in a buffer.
pub struct Cells<'a> {
    cells: Vec<Cell<'a>>,
    /// The bytes of one struct in each.
    in_file: usize,
    in_buffer: usize,
}

impl<'a> Cells<'a> {
    pub fn new(dtype: &DType, buffer: BufferInfo<'a>) -> Attempt<Cells<'a>> {
        let mut cells = Vec::new();
        match_struct(dtype, buffer.fields, "", [0, 0], &mut cells)?;
        Ok(Cells { cells, in_file: bytes_of(dtype), in_buffer: item_bytes(buffer) })
    }

    /// Appends the buffer's form of each of a file's `rows`.
    pub fn unpack(&self, rows: &[u8], contents: &mut Vec<u8>) -> Attempt<()> {
        let (mut number, mut converted) = (Vec::new(), Vec::new());
        for row in rows.chunks_exact(self.in_file) {
            let start = contents.len();
            contents.resize(start + self.in_buffer, 0);
            for &Cell { field, in_file, encoding, is_big_endian, in_buffer, element } in &self.cells {
                row[in_file..][..encoding.size].clone_into(&mut number);
                if is_big_endian {
                    number.reverse();
                }
                if encoding != Encoding::of(element) {
                    converted.clear();
                    append_as(&mut converted, encoding.numbers(&number), element, || format!("field `{field}`"))?;
                    std::mem::swap(&mut number, &mut converted);
                }
                contents[start + in_buffer..][..number.len()].copy_from_slice(&number);
            }
        }
        Ok(())
    }

    /// Appends some of a buffer's structs as [`dtype_of`] has them, with no padding. Gives how many NaNs they hold.
    pub fn pack(&self, contents: &[u8], rows: &mut Vec<u8>) -> u64 {
        let mut nans = 0;
        for item in contents.chunks_exact(self.in_buffer) {
            for cell in &self.cells {
                let number = &item[cell.in_buffer..][..cell.encoding.size];
                nans += count_nans(cell.element, number);
                rows.extend_from_slice(number);
            }
        }
        nans
    }
}

pub fn dtype_of(fields: &[Field]) -> Attempt<DType> {
    let described = |field: &Field| -> Attempt<npyz::Field> {
        let item = field.element.map_or_else(|| dtype_of(&field.fields), |element| Encoding::of(element).dtype())?;
        let dtype = field.dimensions.iter().rfold(item, |item, &(len, _)| DType::Array(len, Box::new(item)));
        Ok(npyz::Field { name: field.name.clone(), dtype })
    };
    fields.iter().map(described).collect::<Attempt<_>>().map(DType::Record)
}

/// Adds the cells of a struct that starts at two offsets, in the file's order. `path` ends with a dot, or is empty.
fn match_struct<'a>(
    dtype: &DType,
    fields: &'a [Field],
    path: &str,
    [mut in_file, in_buffer]: [usize; 2],
    cells: &mut Vec<Cell<'a>>,
) -> Attempt<()> {
    let DType::Record(given) = dtype else {
        return Err(format!("its field `{}` is {}, and not a struct", path.trim_end_matches('.'), dtype.descr()).into());
    };
    let lacking = fields.iter().find(|field| given.iter().all(|given| given.name != field.name));
    for npyz::Field { name, dtype } in given {
        match fields.iter().find(|field| field.name == *name) {
            Some(field) => match_array(
                dtype,
                field,
                0,
                &format!("{path}{name}"),
                [in_file, in_buffer + field.offset as usize],
                cells,
            )?,
            // NumPy writes padding as a field with no name.
            None if name.is_empty() => {}
            None => {
                let instead = lacking.map(|field| format!(", and no `{path}{}`", field.name)).unwrap_or_default();
                return Err(format!("it has the field `{path}{name}`, which the struct has not{instead}").into());
            }
        }
        in_file += bytes_of(dtype);
    }
    lacking.map_or(Ok(()), |field| Err(format!("it lacks the field `{path}{}`", field.name).into()))
}

/// `depth` counts the dimensions that are fixed.
fn match_array<'a>(
    dtype: &DType,
    field: &'a Field,
    depth: usize,
    path: &str,
    [in_file, in_buffer]: [usize; 2],
    cells: &mut Vec<Cell<'a>>,
) -> Attempt<()> {
    match (dtype, field.dimensions.get(depth), field.element) {
        (DType::Array(given, item), Some(&(len, stride)), _) if *given == len => {
            (0..len as usize).try_for_each(|index| {
                match_array(
                    item,
                    field,
                    depth + 1,
                    path,
                    [in_file + index * bytes_of(item), in_buffer + index * stride as usize],
                    cells,
                )
            })
        }
        (DType::Array(..), ..) | (_, Some(_), _) => {
            let shape: Vec<u64> = field.dimensions.iter().map(|&(len, _)| len).collect();
            Err(format!("its field `{path}` does not have the struct's shape, {shape:?}").into())
        }
        (_, None, None) => match_struct(dtype, &field.fields, &format!("{path}."), [in_file, in_buffer], cells),
        (_, None, Some(element)) => {
            let not_real = || format!("its field `{path}` is {}, which is not a real number", dtype.descr());
            let (encoding, is_big_endian) = Encoding::of_dtype(dtype).ok_or_else(not_real)?;
            cells.push(Cell { field: &field.name, in_file, encoding, is_big_endian, in_buffer, element });
            Ok(())
        }
    }
}
