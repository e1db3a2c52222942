//! All that the application does with kernweld.

use kernweld::interop::wgpu::{adopt_device, copy_to_texture};
use kernweld::{DeviceOptions, Graph, Program, Result};

/// The time that the fluid moves on in one frame, in seconds.
const FRAME: f32 = 1.0 / 60.0;

#[derive(Clone, Copy, Default)]
pub struct Mouse {
    /// From 0 to 1, rightwards and upwards.
    pub position: [f32; 2],
    pub is_pressed: bool,
}

pub struct Fluid {
    program: Program,
    last_mouse: Mouse,
    hue: f32,
}

impl Fluid {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Fluid> {
        let device = adopt_device(device, queue, &DeviceOptions::default())?;
        let graph = Graph::load(concat!(env!("CARGO_MANIFEST_DIR"), "/graph.toml"))?;
        Ok(Fluid { program: device.compile(&graph)?, last_mouse: Mouse::default(), hue: 0.0 })
    }

    /// Moves on by one frame, and leaves its picture in `target`. Nothing passes through the host.
    pub fn draw(&mut self, mouse: Mouse, target: &wgpu::Texture) -> Result<()> {
        // This keeps the particles and their dye, and does nothing if the size is the same.
        self.program.resize(&[("w", target.width() as usize), ("h", target.height() as usize)])?;

        let last = std::mem::replace(&mut self.last_mouse, mouse);
        self.hue = (self.hue + FRAME) % std::f32::consts::TAU;
        self.program.set("mouse", mouse.position)?;
        self.program.set("velocity", [0, 1].map(|axis| (mouse.position[axis] - last.position[axis]) / FRAME))?;
        self.program.set("color", [1.0, 0.5 + 0.4 * self.hue.cos(), 0.4 + 0.4 * self.hue.sin()])?;
        self.program.set("pressed", u32::from(mouse.is_pressed))?;

        self.program.run()?;
        copy_to_texture(&mut self.program, "picture", target)
    }
}
