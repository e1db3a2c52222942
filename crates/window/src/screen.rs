//! The application's own wgpu device, and the surface of its window.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wgpu::CurrentSurfaceTexture;
use wgpu::util::TextureBlitter;
use winit::window::Window;

pub struct Screen {
    pub window: Arc<Window>,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    instance: wgpu::Instance,
    surface: wgpu::Surface<'static>,
    config: wgpu::SurfaceConfiguration,
    blitter: TextureBlitter,
    /// What a frame is drawn into. It is `None` while the surface needs configuring.
    canvas: Option<wgpu::Texture>,
}

impl Screen {
    pub async fn new(window: Arc<Window>) -> Result<Screen> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let surface = instance.create_surface(window.clone()).context("no GPU driver can draw to the window")?;
        let options = wgpu::RequestAdapterOptions { compatible_surface: Some(&surface), ..Default::default() };
        let adapter = instance.request_adapter(&options).await.context("no GPU can draw to the window")?;
        // kernweld needs no feature, and plans within the limits that the device has.
        let descriptor = wgpu::DeviceDescriptor {
            required_features: kernweld::interop::wgpu::useful_features(&adapter),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.context("cannot open the GPU")?;

        let mut config = surface.get_default_config(&adapter, 1, 1).context("the GPU has no format for the window")?;
        config.present_mode = wgpu::PresentMode::Fifo;
        let blitter = TextureBlitter::new(&device, config.format);
        Ok(Screen { window, device, queue, instance, surface, config, blitter, canvas: None })
    }

    /// Shows what `draw` leaves in a texture of the window's size, and asks for the next frame. A window that
    /// has no size or is occluded gets none until an event says that it is back.
    pub fn show(&mut self, draw: impl FnOnce(&wgpu::Texture) -> Result<()>) -> Result<()> {
        let Some(canvas) = self.fit_canvas() else { return Ok(()) };
        let current = self.surface.get_current_texture();
        if !matches!(current, CurrentSurfaceTexture::Success(_)) {
            self.canvas = None;
        }
        match current {
            CurrentSurfaceTexture::Success(frame) | CurrentSurfaceTexture::Suboptimal(frame) => {
                draw(&canvas)?;
                let [from, to] = [&canvas, &frame.texture].map(|texture| texture.create_view(&Default::default()));
                let mut encoder = self.device.create_command_encoder(&Default::default());
                self.blitter.copy(&self.device, &mut encoder, &from, &to);
                self.queue.submit([encoder.finish()]);
                self.window.pre_present_notify();
                self.queue.present(frame);
            }
            CurrentSurfaceTexture::Lost => {
                self.surface = self.instance.create_surface(self.window.clone()).context("the surface was lost")?;
            }
            CurrentSurfaceTexture::Outdated | CurrentSurfaceTexture::Timeout => {}
            CurrentSurfaceTexture::Occluded => return Ok(()),
            CurrentSurfaceTexture::Validation => bail!("wgpu refused to give the window a frame"),
        }
        self.window.request_redraw();
        Ok(())
    }

    /// Gives the surface and the canvas the window's size. A minimized window may have none.
    fn fit_canvas(&mut self) -> Option<wgpu::Texture> {
        let (size, most) = (self.window.inner_size(), self.device.limits().max_texture_dimension_2d);
        let (width, height) = (size.width.min(most), size.height.min(most));
        if width == 0 || height == 0 {
            return None;
        }
        if self.canvas.is_none() || (width, height) != (self.config.width, self.config.height) {
            (self.config.width, self.config.height) = (width, height);
            self.surface.configure(&self.device, &self.config);
            self.canvas = Some(self.device.create_texture(&wgpu::TextureDescriptor {
                label: Some("canvas"),
                size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
                mip_level_count: 1,
                sample_count: 1,
                dimension: wgpu::TextureDimension::D2,
                format: wgpu::TextureFormat::Rgba8UnormSrgb,
                usage: wgpu::TextureUsages::COPY_DST | wgpu::TextureUsages::TEXTURE_BINDING,
                view_formats: &[],
                texture_binding_view_dimension: None,
            }));
        }
        self.canvas.clone()
    }
}
