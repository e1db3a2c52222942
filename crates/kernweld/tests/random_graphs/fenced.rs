//! Slices beside pages that fault. The pool's blocks have slack, which would hide a vector that reaches past its buffer.

use std::ops::Range;

use kernweld::{BufferInfo, Element, Role, Slices, f16};
use memmap2::MmapMut;

/// A whole number of pages on any system.
const FENCE: usize = 64 << 10;

pub struct Fenced<'g> {
    pub buffer: BufferInfo<'g>,
    pages: MmapMut,
    range: Range<usize>,
}

impl<'g> Fenced<'g> {
    /// It touches the fence after it as nearly as being used in place allows, or else the one before.
    pub fn new(buffer: BufferInfo<'g>, is_at_end: bool) -> Fenced<'g> {
        let len = (buffer.elements() * buffer.element.size()) as usize;
        let end = FENCE + len.next_multiple_of(FENCE);
        let mut pages = MmapMut::map_anon(end + FENCE).unwrap();
        for fence in [0, end] {
            forbid(pages.as_mut_ptr().wrapping_add(fence));
        }
        let start = if is_at_end { end - len.next_multiple_of(8) } else { FENCE };
        Fenced { buffer, pages, range: start..start + len }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.pages[self.range.clone()]
    }

    pub fn lend<'a>(&'a mut self, slices: Slices<'a>) -> Slices<'a> {
        let BufferInfo { name, element, role, .. } = self.buffer;
        macro_rules! lend {
            ($ty:ty) => {
                match bytemuck::cast_slice_mut::<u8, $ty>(self.bytes()) {
                    items if role == Role::Input => slices.input(name, items),
                    items => slices.output(name, items),
                }
            };
        }
        match element {
            Element::F32 => lend!(f32),
            Element::F16 => lend!(f16),
            Element::I32 => lend!(i32),
            _ => lend!(u32),
        }
    }
}

#[cfg(unix)]
fn forbid(fence: *mut u8) {
    unsafe extern "C" {
        fn mprotect(start: *mut std::ffi::c_void, len: usize, protection: i32) -> i32;
    }
    // SAFETY: the pages are a mapping's own, and only a fault of a kernel's would touch them.
    assert_eq!(unsafe { mprotect(fence.cast(), FENCE, 0) }, 0);
}

#[cfg(not(unix))]
fn forbid(_: *mut u8) {}
