//! Random expressions of a given type.

use fastrand::Rng;

use crate::forms::{Accuracy, FORMS, Forms};

/// A scalar or a vector. Its kind is `b` for `bool`, or the suffix of its literals.
#[derive(Clone, Copy, PartialEq)]
pub struct Ty {
    pub kind: char,
    pub lanes: usize,
}

impl Ty {
    pub fn scalar(kind: char) -> Ty {
        Ty { kind, lanes: 1 }
    }

    pub fn is_float(self) -> bool {
        "fh".contains(self.kind)
    }
}

impl std::fmt::Display for Ty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scalar = match self.kind {
            'b' => "bool".to_owned(),
            'h' => "f16".to_owned(),
            kind => format!("{kind}32"),
        };
        if self.lanes == 1 { f.write_str(&scalar) } else { write!(f, "vec{}<{scalar}>", self.lanes) }
    }
}

pub struct Generator {
    pub rng: Rng,
    /// What may be read, with its type. With none, expressions are constant.
    pub places: Vec<(String, Ty)>,
    /// Whether floats are quarters between -4 and 4, whose sums and products do not round.
    pub is_short: bool,
    /// The chance that a literal has no suffix, and so is abstract.
    pub abstract_share: f32,
    /// The chance that an operand has some other type than it should.
    pub mistake_share: f32,
}

const WIDE_INTEGERS: [&str; 9] =
    ["255", "32768", "65535", "16777217", "0x40000000", "0x55aa00ff", "2147483647", "0x80000000", "4294967295"];
const WIDE_FLOATS: [&str; 12] = [
    "0.1",
    "1e-3",
    "3.14159265358979",
    ".3e1",
    "0x1.8p3",
    "0x1p-126",
    "1e-40",
    "65504.",
    "16777217.0",
    "2147483648.0",
    "5e9",
    "3.4e38",
];

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { rng: Rng::with_seed(seed), places: vec![], is_short: true, abstract_share: 0.0, mistake_share: 0.0 }
    }

    pub fn chance(&mut self, share: f32) -> bool {
        self.rng.f32() < share
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> T {
        let mut choices: Vec<T> = choices.into_iter().collect();
        choices.swap_remove(self.rng.usize(..choices.len()))
    }

    /// Nothing in it is less than exact, since `floor` or `<` would make a small difference a large one.
    pub fn expression(&mut self, ty: Ty, depth: usize) -> String {
        if self.chance(self.mistake_share) {
            let other = Ty { kind: self.pick("biuf".chars()), lanes: self.pick([1, ty.lanes, 3]) };
            return self.leaf(other);
        }
        if depth == 0 || self.chance(0.15) {
            return self.leaf(ty);
        }
        let is_exact = |accuracy| match accuracy {
            Accuracy::Exact => true,
            Accuracy::Short => self.is_short,
            Accuracy::Rounded => !self.is_short,
            Accuracy::Close => false,
        };
        let fits = |Forms(kinds, lanes, accuracy, _): &&Forms| {
            kinds.contains(ty.kind) && lanes.contains(&ty.lanes) && is_exact(*accuracy)
        };
        let templates: Vec<_> = FORMS.iter().filter(fits).flat_map(|forms| forms.3).collect();
        let template = self.pick(templates);
        self.fill(template, ty, depth - 1)
    }

    /// Replaces each placeholder, which is `$` and a character, for a result of type `ty`.
    pub fn fill(&mut self, template: &str, ty: Ty, depth: usize) -> String {
        let (width, any_width) = (self.rng.usize(2..=4), self.rng.usize(1..=4));
        let (any, number) = (self.pick("biuf".chars()), self.pick("iuf".chars()));
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (letter, rest) in pieces.map(|piece| (char::from(piece.as_bytes()[0]), &piece[1..])) {
            text += &match letter {
                // The result's type; that with its scalar perhaps inferred; that of `u32`s.
                't' => ty.to_string(),
                'v' if self.chance(0.5) => format!("vec{}", ty.lanes),
                'v' => ty.to_string(),
                'x' => Ty { kind: 'u', ..ty }.to_string(),
                // The result's kind: with its lanes, with one, with so many, with several, and with one or several.
                'T' => self.expression(ty, depth),
                'S' => self.expression(Ty::scalar(ty.kind), depth),
                '2'..='4' => self.expression(Ty { lanes: letter as usize - '0' as usize, ..ty }, depth),
                'V' => self.expression(Ty { lanes: width, ..ty }, depth),
                'W' => self.expression(Ty { lanes: any_width, ..ty }, depth),
                // The result's lanes: of any kind, of a kind of number, and of the kind of this letter.
                'A' => self.expression(Ty { kind: any, ..ty }, depth),
                'N' => self.expression(Ty { kind: number, ..ty }, depth),
                'B' | 'I' | 'U' | 'F' => self.expression(Ty { kind: letter.to_ascii_lowercase(), ..ty }, depth),
                // A scalar of this kind; a float that `f16` holds; an index below 2; counts of bits.
                'b' | 'i' | 'u' | 'f' => self.expression(Ty::scalar(letter), depth),
                'e' => self.leaf(Ty::scalar('f')),
                'j' => self.fill_one_of(&["($i & 1)", "($u % 2)", "0", "1u"], ty, depth),
                'k' => self.fill_one_of(&["($u % 17)", "($u % 17)", "($u % 40)"], ty, depth),
                'K' => self.fill_one_of(&["($U % 4)", "($U % 32)", "($U % 70)"], ty, depth),
                // Matrices that take a `$V` on the right, and on the left, and a square one.
                'M' => self.matrix(ty.kind, [width, ty.lanes], depth),
                'm' => self.matrix(ty.kind, [ty.lanes, width], depth),
                'Q' => self.matrix(ty.kind, [width, width], depth),
                _ => panic!("`${letter}` is no placeholder"),
            };
            text += rest;
        }
        text
    }

    pub fn fill_one_of(&mut self, templates: &[&str], ty: Ty, depth: usize) -> String {
        let template = self.pick(templates);
        self.fill(template, ty, depth)
    }

    fn list(&mut self, count: usize, ty: Ty) -> String {
        (0..count).map(|_| self.leaf(ty)).collect::<Vec<_>>().join(", ")
    }

    fn matrix(&mut self, kind: char, [columns, rows]: [usize; 2], depth: usize) -> String {
        let (name, inner) = (format!("mat{columns}x{rows}"), self.rng.usize(2..=4));
        let choice = self.rng.usize(..if depth == 0 { 3 } else { 8 });
        let mut operand = |shape| self.matrix(kind, shape, depth - 1);
        match choice {
            0 => format!("{name}{kind}({})", self.list(columns * rows, Ty::scalar(kind))),
            1 | 2 => format!("{name}({})", self.list(columns, Ty { kind, lanes: rows })),
            3 => format!("transpose({})", operand([rows, columns])),
            4 => format!("({} + {name}{kind}())", operand([columns, rows])),
            5 => format!("({} - {})", operand([columns, rows]), operand([columns, rows])),
            6 => format!("({} * 0.5)", operand([columns, rows])),
            _ => format!("({} * {})", operand([inner, rows]), operand([columns, inner])),
        }
    }

    fn leaf(&mut self, ty: Ty) -> String {
        let places: Vec<_> = self.places.iter().filter(|place| place.1 == ty).map(|place| place.0.clone()).collect();
        if !places.is_empty() && self.chance(0.8) {
            self.pick(places)
        } else if ty.lanes == 1 {
            self.literal(ty.kind)
        } else if self.chance(0.1) {
            format!("{ty}()")
        } else {
            format!("vec{}({})", ty.lanes, self.list(ty.lanes, Ty::scalar(ty.kind)))
        }
    }

    fn literal(&mut self, kind: char) -> String {
        let suffix = if self.chance(self.abstract_share) { String::new() } else { kind.into() };
        // Overflow is an error in a constant, and should not refuse many of the kernels that are meant to run.
        let is_wide = self.places.is_empty() && self.chance(0.1);
        let digits = match kind {
            'b' => return self.rng.bool().to_string(),
            'i' | 'u' if is_wide => self.pick(WIDE_INTEGERS).to_owned(),
            'i' | 'u' => self.rng.usize(usize::from(!self.places.is_empty())..20).to_string(),
            _ if !self.is_short && self.chance(0.5) => self.pick(WIDE_FLOATS).to_owned(),
            _ if self.chance(0.3) => self.rng.usize(..=4).to_string(),
            _ => format!("{:?}", self.rng.u8(..=16) as f32 / 4.0),
        };
        if kind != 'u' && self.chance(0.3) { format!("(-{digits}{suffix})") } else { digits + &suffix }
    }
}
