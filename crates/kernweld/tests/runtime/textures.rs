//! The same WGSL on kernweld's textures and on wgpu's own, and copies between the two.

use kernweld::interop::wgpu::{self as interop, wgpu};
use kernweld::texture::{Address, Filter, Mips, Sampler, TextureFormat};
use kernweld::{Device, DeviceOptions, ErrorKind, Graph, Role, Wgsl};
use wgpu::util::DeviceExt;
use wgpu::{TextureDimension, TextureUsages};

use crate::{ALL, Outcome, WGPU, assert_fails, cases};

cases![
    loads_agree_with_wgpu on ALL,
    stores_agree_with_wgpu on ALL,
    filters_agree_with_wgpu on ALL,
    the_applications_textures_go_in_and_out on WGPU,
    a_resize_keeps_each_level on ALL,
];

const THREADS: usize = 64;

struct Native {
    device: wgpu::Device,
    queue: wgpu::Queue,
    adapter: wgpu::Adapter,
}

/// A texture's format, shape and levels.
type Kind<'a> = (TextureFormat, &'a [u32], Mips);

impl Native {
    /// `None` where wgpu has no adapter, and so nothing to compare with.
    fn open() -> Option<Native> {
        let backends = wgpu::Backends::PRIMARY;
        let descriptor =
            wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let adapter = pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default())).ok()?;
        let wanted = wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES
            | wgpu::Features::TEXTURE_FORMAT_16BIT_NORM
            | wgpu::Features::BGRA8UNORM_STORAGE
            | wgpu::Features::FLOAT32_FILTERABLE;
        let descriptor =
            wgpu::DeviceDescriptor { required_features: adapter.features() & wanted, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).ok()?;
        Some(Native { device, queue, adapter })
    }

    /// The colour formats that the adapter can use so, and whose loads a default layout can bind.
    fn formats(&self, usage: TextureUsages) -> impl Iterator<Item = TextureFormat> {
        TextureFormat::ALL.iter().copied().filter(move |&format| {
            theirs(format).is_some_and(|format| {
                self.device.features().contains(format.required_features())
                    && self.adapter.get_texture_format_features(format).allowed_usages.contains(usage)
            })
        })
    }

    fn texture(&self, (format, shape, mips): Kind<'_>, usage: TextureUsages, bytes: &[u8]) -> wgpu::Texture {
        let extent = |axis| shape.iter().rev().nth(axis).copied().unwrap_or(1);
        let (Mips::Flat(mip_level_count) | Mips::Volume(mip_level_count)) = mips;
        let descriptor = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: extent(0), height: extent(1), depth_or_array_layers: extent(2) },
            mip_level_count,
            sample_count: 1,
            dimension: if matches!(mips, Mips::Volume(_)) { TextureDimension::D3 } else { TextureDimension::D2 },
            format: theirs(format).unwrap(),
            usage: usage | TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        self.device.create_texture_with_data(&self.queue, &descriptor, wgpu::util::TextureDataOrder::MipMajor, bytes)
    }

    /// Runs `main` with the texture, a buffer that starts as `words`, and perhaps a sampler. Gives the buffer back.
    fn run(&self, source: &str, texture: &wgpu::Texture, words: &[u32], sampler: Option<&wgpu::Sampler>) -> Vec<u32> {
        let device = &self.device;
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let (contents, usage) =
            (bytemuck::cast_slice(words), wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
        let buffer = device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage });
        let view = texture.create_view(&Default::default());
        let resources = [wgpu::BindingResource::TextureView(&view), buffer.as_entire_binding()];
        let resources = resources.into_iter().chain(sampler.map(wgpu::BindingResource::Sampler));
        let entries: &Vec<_> =
            &resources.zip(0..).map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }).collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
        crate::interop::download(device, &self.queue, &buffer)
    }

    /// A texture of one row, which needs no padding.
    fn row(&self, texture: &wgpu::Texture, size: u64) -> Vec<u8> {
        let usage = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
        let buffer = &crate::interop::create(&self.device, size, usage);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let target = wgpu::TexelCopyBufferInfo { buffer, layout: Default::default() };
        encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size());
        self.queue.submit([encoder.finish()]);
        bytemuck::pod_collect_to_vec(&crate::interop::download(&self.device, &self.queue, buffer))
    }
}

macro_rules! alike {
    ($($name:ident)*) => {
        fn theirs(format: TextureFormat) -> Option<wgpu::TextureFormat> {
            match format {
                $(TextureFormat::$name => Some(wgpu::TextureFormat::$name),)*
                _ => None,
            }
        }
    };
}

alike! {
    R8Unorm R8Snorm R8Uint R8Sint R16Unorm R16Snorm R16Uint R16Sint R16Float Rg8Unorm Rg8Snorm Rg8Uint Rg8Sint R32Uint
    R32Sint R32Float Rg16Unorm Rg16Snorm Rg16Uint Rg16Sint Rg16Float Rgba8Unorm Rgba8UnormSrgb Rgba8Snorm Rgba8Uint
    Rgba8Sint Bgra8Unorm Bgra8UnormSrgb Rgb9e5Ufloat Rgb10a2Uint Rgb10a2Unorm Rg11b10Ufloat Rg32Uint Rg32Sint Rg32Float
    Rgba16Unorm Rgba16Snorm Rgba16Uint Rgba16Sint Rgba16Float Rgba32Uint Rgba32Sint Rgba32Float
}

fn channel_type(format: TextureFormat) -> &'static str {
    [("uint", "u32"), ("sint", "i32")]
        .into_iter()
        .find(|(end, _)| format.name().ends_with(end))
        .map_or("f32", |it| it.1)
}

fn kernel(texture: &str, element: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var t: {texture};
        @group(0) @binding(1) var<storage, read_write> data: array<vec4<{element}>>;
        @group(0) @binding(2) var s: sampler;
        @compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) i: u32) {{ {body} }}"
    )
}

/// As [`Native::run`], with the texture's bytes beside the buffer.
fn ours(
    device: &Device,
    source: &str,
    ((format, shape, mips), bytes): (Kind<'_>, &[u8]),
    words: &[u32],
    sampler: Option<Sampler>,
) -> kernweld::Result<(Vec<u32>, Vec<u8>)> {
    let mut graph = Graph::new("textures");
    let texture = graph.texture_with_mips("t", Role::State, format, shape, mips);
    let data = graph.state::<u8>("data", 4 * words.len());
    let launch = Wgsl::new("k.wgsl", source).entry("main").arg("t", texture).arg("data", data);
    graph.launch(THREADS, sampler.into_iter().fold(launch, |launch, sampler| launch.arg("s", sampler)));
    let mut program = device.compile(&graph)?;
    program.write_bytes("t", bytes)?;
    program.write_bytes("data", bytemuck::cast_slice(words))?;
    program.run()?;
    Ok((bytemuck::pod_collect_to_vec(&program.read_bytes("data")?), program.read_bytes("t")?))
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    (0..bytes).map(|_| random.u8(..)).collect()
}

fn floats_between(low: f32, high: f32) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..4 * THREADS).map(|_| (low + (high - low) * random.f32()).to_bits()).collect()
}

/// The greatest difference. A NaN differs only from a number.
fn distance(ours: &[u32], theirs: &[u32]) -> f32 {
    let pairs = ours.iter().zip(theirs).map(|(&a, &b)| (f32::from_bits(a), f32::from_bits(b)));
    let unequal = pairs.filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    unequal.map(|(a, b)| (a - b).abs().min(f32::MAX)).fold(0.0, f32::max)
}

fn verdict(faults: &[String]) -> Outcome {
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}

fn loads_agree_with_wgpu(device: &Device) -> Outcome {
    let Some(native) = Native::open() else { return Ok(()) };
    let mut faults = Vec::new();
    for format in native.formats(TextureUsages::TEXTURE_BINDING) {
        let (kind, ty) = ((format, &[8, 8][..], Mips::Flat(1)), channel_type(format));
        let source = kernel(&format!("texture_2d<{ty}>"), ty, "data[i] = textureLoad(t, vec2(i % 8, i / 8), 0);");
        let (bytes, zeros) = (noise(THREADS * format.texel_bytes() as usize), [0; 4 * THREADS]);
        let theirs = native.run(&source, &native.texture(kind, TextureUsages::TEXTURE_BINDING, &bytes), &zeros, None);
        let (ours, _) = ours(device, &source, (kind, &bytes), &zeros, None)?;
        // Drivers approximate the sRGB curve, and Mesa multiplies by a rounded reciprocal where we divide.
        let allowed = match format.name() {
            name if name.ends_with("srgb") => 0.004,
            name if name.ends_with("norm") => f32::EPSILON / 2.0,
            _ => 0.0,
        };
        if if ty == "f32" { distance(&ours, &theirs) > allowed } else { ours != theirs } {
            faults.push(format!("{format} is off by {}", distance(&ours, &theirs)));
        }
    }
    verdict(&faults)
}

fn stores_agree_with_wgpu(device: &Device) -> Outcome {
    let Some(native) = Native::open() else { return Ok(()) };
    let mut faults = Vec::new();
    let is_storable = |format: &TextureFormat| !format.name().ends_with("srgb") && !format.name().starts_with("rgb9");
    for format in native.formats(TextureUsages::STORAGE_BINDING).filter(is_storable) {
        let (kind, ty) = ((format, &[1, THREADS as u32][..], Mips::Flat(1)), channel_type(format));
        let source =
            kernel(&format!("texture_storage_2d<{format}, write>"), ty, "textureStore(t, vec2(i, 0), data[i]);");
        let zeros = vec![0; THREADS * format.texel_bytes() as usize];
        // A driver may round a float either way, and wrap or clamp an integer. These values leave it no choice.
        let words: Vec<u32> = match ty {
            "f32" if format.name().ends_with("float") => {
                floats_between(-4.0, 900.0).iter().map(|bits| bits & 0xfffc_0000).collect()
            }
            "f32" => noise(4 * THREADS).iter().map(|&byte| f32::from(byte % 4).mul_add(1.5, -1.5).to_bits()).collect(),
            "i32" => noise(4 * THREADS).iter().map(|&byte| i32::from(byte as i8) as u32).collect(),
            _ => noise(4 * THREADS)
                .iter()
                .zip([255, 255, 255, 3].iter().cycle())
                .map(|(a, b)| u32::from(a & b))
                .collect(),
        };
        let words = format.unit().filter(|_| ty == "f32").map_or(words, |unit| {
            let near = |bits: &u32| ((f32::from_bits(*bits) * unit as f32).round() + 0.25) / unit as f32;
            floats_between(-1.2, 1.2).iter().map(|bits| near(bits).to_bits()).collect()
        });
        let texture = native.texture(kind, TextureUsages::STORAGE_BINDING, &zeros);
        native.run(&source, &texture, &words, None);
        let (theirs, (_, ours)) =
            (native.row(&texture, zeros.len() as u64), ours(device, &source, (kind, &zeros), &words, None)?);
        if let Some(at) = ours.iter().zip(&theirs).position(|(a, b)| a != b) {
            faults.push(format!("byte {at} of {format} is {}, and wgpu's is {}", ours[at], theirs[at]));
        }
    }
    verdict(&faults)
}

fn filters_agree_with_wgpu(device: &Device) -> Outcome {
    use wgpu::{AddressMode, FilterMode, MipmapFilterMode};
    let Some(native) = Native::open() else { return Ok(()) };
    let flat = "data[i] = textureSampleLevel(t, s, data[i].xy, data[i].z, vec2(1, -2));";
    let layered = "data[i] = textureSampleLevel(t, s, data[i].xy, i % 3, data[i].z);";
    let kernels: [(&str, &[u32], Mips, usize, &str); 4] = [
        ("texture_2d", &[5, 7], Mips::Flat(3), 35 + 6 + 1, flat),
        ("texture_2d", &[5, 7], Mips::Flat(1), 35, "data[i] = textureGather(2, t, s, data[i].xy);"),
        ("texture_2d_array", &[3, 4, 6], Mips::Flat(2), 72 + 18, layered),
        (
            "texture_3d",
            &[4, 3, 5],
            Mips::Volume(2),
            60 + 4,
            "data[i] = textureSampleLevel(t, s, data[i].xyz, data[i].w);",
        ),
    ];
    let filters = [
        (Filter::Nearest, FilterMode::Nearest, MipmapFilterMode::Nearest),
        (Filter::Linear, FilterMode::Linear, MipmapFilterMode::Linear),
    ];
    let addresses = [
        (Address::ClampToEdge, AddressMode::ClampToEdge),
        (Address::Repeat, AddressMode::Repeat),
        (Address::MirrorRepeat, AddressMode::MirrorRepeat),
    ];
    // Odd multiples of 1/64 stay clear of the edges of texels, which a driver's fixed point may put on either side.
    let snapped = |bits: &u32| (((f32::from_bits(*bits) * 32.0).floor() + 0.5) / 32.0).to_bits();
    let (places, mut faults): (Vec<u32>, _) = (floats_between(-1.5, 2.5).iter().map(snapped).collect(), Vec::new());
    for (ty, shape, mips, texels, body) in kernels {
        let (kind, bytes) = ((TextureFormat::Rgba8Unorm, shape, mips), noise(4 * texels));
        let source = kernel(&format!("{ty}<f32>"), "f32", body);
        let texture = native.texture(kind, TextureUsages::TEXTURE_BINDING, &bytes);
        for ((filter, mag_filter, mipmap_filter), (address, mode)) in
            filters.iter().flat_map(|&it| addresses.map(|address| (it, address)))
        {
            let sampler = native.device.create_sampler(&wgpu::SamplerDescriptor {
                address_mode_u: mode,
                address_mode_v: mode,
                address_mode_w: mode,
                mag_filter,
                min_filter: mag_filter,
                mipmap_filter,
                ..Default::default()
            });
            let (ours, _) = ours(device, &source, (kind, &bytes), &places, Some(Sampler::new(filter, address)))?;
            let off = distance(&ours, &native.run(&source, &texture, &places, Some(&sampler)));
            // Vulkan promises four bits of each weight. Drivers have eight, and may blend in eight.
            if off > 4.0 / 255.0 {
                faults.push(format!("{ty} with {filter:?} and {address:?} is off by {off} in {body}"));
            }
        }
    }
    verdict(&faults)
}

fn the_applications_textures_go_in_and_out(_: &Device) -> Outcome {
    let native = Native::open().ok_or("wgpu has no adapter")?;
    let device = interop::adopt_device(&native.device, &native.queue, &DeviceOptions::default())?;
    let kinds: [Kind<'_>; 5] = [
        (TextureFormat::R8Unorm, &[1, 12], Mips::Flat(1)),
        (TextureFormat::R8Unorm, &[5, 7], Mips::Flat(3)),
        (TextureFormat::Rgba8Unorm, &[3, 64], Mips::Flat(1)),
        (TextureFormat::Rg8Uint, &[3, 9, 131], Mips::Flat(2)),
        (TextureFormat::Rgba16Uint, &[4, 3, 5], Mips::Volume(3)),
    ];
    for kind @ (format, shape, mips) in kinds {
        let mut graph = Graph::new("copies");
        let state = graph.texture_with_mips("t", Role::State, format, shape, mips);
        let mut program = device.compile(&graph)?;
        let zeros = program.read_bytes("t")?;
        let bytes = noise(zeros.len());
        let [source, target] = [&bytes, &zeros].map(|bytes| native.texture(kind, TextureUsages::empty(), bytes));
        interop::copy_from_texture(&mut program, state, &source)?;
        assert_eq!(program.read_bytes("t")?, bytes, "{kind:?}");
        interop::copy_to_texture(&mut program, "t", &target)?;
        program.write_bytes("t", &zeros)?;
        interop::copy_from_texture(&mut program, state, &target)?;
        assert_eq!(program.read_bytes("t")?, bytes, "{kind:?}");

        let other = native.texture((format, &[2, 2], Mips::Flat(1)), TextureUsages::empty(), &[0; 32]);
        assert_fails(interop::copy_to_texture(&mut program, state, &other), ErrorKind::Input, "has [1, 2, 2]");
    }
    Ok(())
}

fn a_resize_keeps_each_level(device: &Device) -> Outcome {
    let (graph, _) = Graph::resizable("levels", [("h", 2), ("w", 4)], |graph, shape| {
        graph.texture_with_mips("t", Role::State, TextureFormat::R8Uint, shape, Mips::Flat(2))
    });
    let mut program = device.compile(&graph)?;
    program.write_bytes("t", &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10])?;
    program.resize(&[("h", 4), ("w", 2)])?;
    assert_eq!(program.read_bytes("t")?, [1, 2, 5, 6, 0, 0, 0, 0, 9, 0]);
    Ok(())
}
