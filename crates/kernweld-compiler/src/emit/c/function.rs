//! The function that runs a kernel, and the structs of its scratch memory.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::neighbours::Field;
use crate::emit::lines::Lines;
use crate::emit::spelling::unsigned;
use crate::ir::Memory;

/// A kernel in C. Its arrays are in the thread's scratch memory, since they may be too large for a stack.
pub(super) struct Function {
    pub body: Lines,
    /// The fields that each gang has to itself, and for how many gangs at a time.
    pub frame: Vec<String>,
    pub frames: u32,
    /// The fields that the workgroup shares.
    pub shared: Vec<String>,
    /// The fields of records that it loads. Each needs a function that the prelude has a macro for.
    pub fields: BTreeSet<Field>,
}

impl Function {
    /// Starts the body, with the bindings in scope and room for the kernel's arrays.
    pub fn new(facts: &Facts<'_>, vectors: u32) -> Function {
        let body = Lines::indented();
        let mut function = Function { body, frame: Vec::new(), frames: 1, shared: Vec::new(), fields: BTreeSet::new() };
        for (id, memory) in facts.kernel.memories.iter().filter(|(id, _)| facts.is_accessed[*id]) {
            match *memory {
                Memory::Printer(_) | Memory::Value | Memory::Coordinates => {
                    unreachable!("binding drops what is for show")
                }
                Memory::Binding(slot) => function.body.line(format_args!("void *{id} = launch->bindings[{slot}];")),
                Memory::Workgroup { ty, len, .. } => {
                    function.shared.push(format!("_Alignas(64) {} {id}[{len}];", unsigned(ty)));
                }
                Memory::Private { ty, len } => {
                    function.frame.push(format!("v{} {id}[{vectors}][{len}];", unsigned(ty)))
                }
            }
        }
        function
    }

    pub fn write(mut self, id: &str, code: &mut Lines) {
        self.shared.push(format!("struct {id}_frame frames[{}];", self.frames));
        for (name, fields) in [("frame", &self.frame), ("scratch", &self.shared)] {
            code.open(format_args!("struct {id}_{name}"));
            fields.iter().for_each(|field| code.line(field));
            code.line("};");
        }
        code.open(format_args!("OUTLINE void run_{id}(const Launch *launch, u64 begin, u64 end, void *memory)"));
        code.line(format_args!("struct {id}_scratch *scratch = memory;"));
        code.line(format_args!("struct {id}_frame *frame = scratch->frames;"));
        code.line("const volatile u8 *stop = launch->stop;");
        code.line("const truth streams = launch->streams;");
        code.text += &self.body.text;
        code.line("if (streams) finish_streams();");
        code.close();
    }
}
