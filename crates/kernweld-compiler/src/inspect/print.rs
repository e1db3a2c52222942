//! Puts the pieces that threads print together into lines.

use super::moment::Moment;

pub(super) struct Printer<'a> {
    print: &'a mut dyn FnMut(&str),
    /// What each lane has printed of a line.
    lines: Vec<String>,
}

impl<'a> Printer<'a> {
    pub fn new(print: &'a mut dyn FnMut(&str)) -> Printer<'a> {
        Printer { print, lines: Vec::new() }
    }

    pub fn piece(&mut self, moment: Moment<'_>, piece: u32) {
        let (piece, Some(value)) = (&moment.function.kernel.pieces[piece as usize], moment.stored()) else { return };
        self.lines.resize(moment.group.shape.lanes(), String::new());
        for &lane in moment.running {
            self.lines[lane] += &piece.text;
            match piece.style {
                Some(style) => self.lines[lane] += &style.show(moment.access.ty, moment.columns[value][lane]),
                None => (self.print)(&std::mem::take(&mut self.lines[lane])),
            }
        }
    }
}
