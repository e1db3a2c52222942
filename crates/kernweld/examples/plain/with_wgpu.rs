//! On the GPU, with `wgpu`.

use wgpu::BufferUsages as Usages;
use wgpu::util::DeviceExt;

use crate::{Contestant, Problem, REACTION, Result};

/// One kernel, launched `steps` times. The launches take turns among `turns`.
pub struct Launches {
    gpu: Gpu,
    pipeline: wgpu::ComputePipeline,
    /// Each bind group, and the buffers that it writes.
    turns: Vec<(wgpu::BindGroup, [wgpu::Buffer; 2])>,
    groups: [u32; 2],
    steps: usize,
    launched: usize,
}

pub fn black_scholes(problem: &Problem) -> Result<Launches> {
    let (gpu, n) = (Gpu::open()?, problem.size("n")?);
    let pipeline = gpu.pipeline(include_str!("black_scholes.wgsl"), &[]);
    let market = gpu.buffer(&problem.params(["rate", "volatility"])?, Usages::UNIFORM);
    let [spot, strike, years] = ["spot", "strike", "years"].map(|name| gpu.input(problem, name));
    let [call, put] = [(); 2].map(|()| gpu.buffer(&vec![0.0; n], Usages::STORAGE | Usages::COPY_SRC));
    let turns = vec![(gpu.bind(&pipeline, [&market, &spot?, &strike?, &years?, &call, &put]), [call, put])];
    // One dimension does not hold enough workgroups.
    let groups = n.div_ceil(256) as u32;
    let across = groups.clamp(1, 1 << 15);
    Ok(Launches { gpu, pipeline, turns, groups: [across, groups.div_ceil(across)], steps: 1, launched: 0 })
}

pub fn gray_scott(problem: &Problem) -> Result<Launches> {
    let (gpu, w, h) = (Gpu::open()?, problem.size("w")? as u32, problem.size("h")? as u32);
    let pipeline = gpu.pipeline(include_str!("gray_scott.wgsl"), &[("W", w.into()), ("H", h.into())]);
    let reaction = gpu.buffer(&problem.params(REACTION)?, Usages::UNIFORM);
    let fields = || Result::Ok([gpu.input(problem, "u")?, gpu.input(problem, "v")?]);
    let (front, back) = (fields()?, fields()?);
    let turns = [(&front, &back), (&back, &front)]
        .map(|([u, v], next)| (gpu.bind(&pipeline, [&reaction, u, v, &next[0], &next[1]]), next.clone()));
    let (groups, steps) = ([w.div_ceil(32), h.div_ceil(8)], problem.size("steps")?);
    Ok(Launches { gpu, pipeline, turns: turns.into(), groups, steps, launched: 0 })
}

impl Contestant for Launches {
    fn run(&mut self) -> Result<()> {
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for launch in self.launched..self.launched + self.steps {
            pass.set_bind_group(0, &self.turns[launch % self.turns.len()].0, &[]);
            pass.dispatch_workgroups(self.groups[0], self.groups[1], 1);
        }
        drop(pass);
        self.launched += self.steps;
        self.gpu.finish(encoder)
    }

    fn results(&self) -> Result<[Vec<f32>; 2]> {
        let (_, [first, second]) = &self.turns[(self.launched + self.turns.len() - 1) % self.turns.len()];
        Ok([self.gpu.read(first)?, self.gpu.read(second)?])
    }
}

struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Gpu {
    fn open() -> Result<Gpu> {
        let everything = wgpu::InstanceDescriptor::new_without_display_handle();
        let instance =
            wgpu::Instance::new(wgpu::InstanceDescriptor { backends: wgpu::Backends::PRIMARY, ..everything });
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = pollster::block_on(instance.request_adapter(&options))?;
        let descriptor = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
        Ok(Gpu { device, queue })
    }

    fn pipeline(&self, source: &str, constants: &[(&str, f64)]) -> wgpu::ComputePipeline {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions { constants, ..Default::default() },
            cache: None,
        })
    }

    fn buffer(&self, values: &[f32], usage: Usages) -> wgpu::Buffer {
        let contents = bytemuck::cast_slice(values);
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    fn input(&self, problem: &Problem, name: &str) -> Result<wgpu::Buffer> {
        Ok(self.buffer(&problem.input(name)?, Usages::STORAGE | Usages::COPY_SRC))
    }

    fn bind<const N: usize>(&self, pipeline: &wgpu::ComputePipeline, buffers: [&wgpu::Buffer; N]) -> wgpu::BindGroup {
        let entries: [_; N] = std::array::from_fn(|i| wgpu::BindGroupEntry {
            binding: i as u32,
            resource: buffers[i].as_entire_binding(),
        });
        let layout = &pipeline.get_bind_group_layout(0);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    fn finish(&self, encoder: wgpu::CommandEncoder) -> Result<()> {
        self.queue.submit([encoder.finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }

    fn read(&self, buffer: &wgpu::Buffer) -> Result<Vec<f32>> {
        let (size, usage) = (buffer.size(), Usages::MAP_READ | Usages::COPY_DST);
        let staging =
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, size);
        // A failure to map shows when the range is asked for.
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., drop);
        self.finish(encoder)?;
        Ok(bytemuck::cast_slice(&staging.get_mapped_range(..)?).to_vec())
    }
}
