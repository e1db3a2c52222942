//! What a kernel says of a texture, and whether the one that it is given fits.

use crate::graph::{Element, Texel, Texture, TextureFormat};

#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Line,
    Plane,
    Layers,
    Volume,
    /// Layers or a volume, whichever it is given.
    Stack,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Sampled(Element),
    Depth,
    Storage { format: TextureFormat, reads: bool, writes: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Declared {
    pub dimension: Dimension,
    pub class: Class,
}

impl Dimension {
    /// The axes that are filtered along.
    pub fn axes(self) -> u32 {
        match self {
            Dimension::Line => 1,
            Dimension::Plane | Dimension::Layers => 2,
            Dimension::Volume | Dimension::Stack => 3,
        }
    }

    fn rank(self) -> usize {
        self.axes() as usize + usize::from(self == Dimension::Layers)
    }
}

impl Declared {
    /// The smallest texture that fits.
    pub fn example(self) -> Texture {
        let format = match self.class {
            Class::Sampled(Element::U32) => TextureFormat::R32Uint,
            Class::Sampled(Element::I32) => TextureFormat::R32Sint,
            Class::Sampled(_) | Class::Depth => TextureFormat::Depth32Float,
            Class::Storage { format, .. } => format,
        };
        Texture::new(format, &vec![1; self.dimension.rank()])
    }

    /// The texture as the kernel sees it. `Err` says what is wrong with it, in words that follow "but the texture".
    pub fn fit(self, given: &Texture) -> Result<Texture, String> {
        let (mut seen, &Texture { format, levels, .. }) = (given.clone(), given);
        // An array may have one layer.
        if self.dimension == Dimension::Layers && given.extents().len() == 2 {
            seen.shape.insert(0, 1);
        }
        match (self.class, self.dimension) {
            _ if seen.extents().len() != self.dimension.rank() => Err(format!("has the shape {:?}", given.extents())),
            (_, Dimension::Layers) if levels > 1 && given.is_volume => Err("is a volume".into()),
            (_, Dimension::Volume) if levels > 1 && !given.is_volume => {
                Err("is an array, whose mip levels keep all its layers: declare it as a volume".into())
            }
            (Class::Sampled(element), _) if element != format.sampled() => {
                Err(format!("is {format}, which a kernel sees as {}", format.sampled()))
            }
            (Class::Depth, _) if !format.is_depth() => Err(format!("is {format}, which is no depth format")),
            (Class::Storage { format: wanted, .. }, _) if wanted != format.linear() => Err(format!("is {format}")),
            (Class::Storage { .. }, _) if levels > 1 => {
                Err(format!("has {levels} mip levels: give it one of them, as in `NAME.mip[0]`"))
            }
            (Class::Storage { format, .. }, _) => Ok(Texture { format, ..seen }),
            _ => Ok(seen),
        }
    }
}
