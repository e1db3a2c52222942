//! A fluid in a window. Drag the mouse to stir it and to dye it.

mod fluid;
mod screen;

use std::sync::Arc;

use anyhow::{Context, Result};
use winit::application::ApplicationHandler;
use winit::event::{MouseButton, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::window::{Window, WindowId};

use fluid::{Fluid, Mouse};
use screen::Screen;

fn main() -> Result<()> {
    let mut app = App::default();
    EventLoop::new().context("cannot open a display")?.run_app(&mut app)?;
    app.failure.map_or(Ok(()), Err)
}

#[derive(Default)]
struct App {
    open: Option<(Screen, Fluid)>,
    mouse: Mouse,
    failure: Option<anyhow::Error>,
}

impl App {
    fn open(&mut self, event_loop: &ActiveEventLoop) -> Result<()> {
        let window = event_loop.create_window(Window::default_attributes().with_title("kernweld"))?;
        let screen = pollster::block_on(Screen::new(Arc::new(window)))?;
        let fluid = Fluid::new(&screen.device, &screen.queue)?;
        self.open = Some((screen, fluid));
        Ok(())
    }

    fn handle(&mut self, event_loop: &ActiveEventLoop, event: WindowEvent) -> Result<()> {
        let Some((screen, fluid)) = &mut self.open else { return Ok(()) };
        match event {
            WindowEvent::RedrawRequested => screen.show(|canvas| Ok(fluid.draw(self.mouse, canvas)?))?,
            WindowEvent::Resized(_) | WindowEvent::Occluded(false) => screen.window.request_redraw(),
            WindowEvent::CursorMoved { position, .. } => {
                let size = screen.window.inner_size();
                let (x, y) = (position.x / f64::from(size.width.max(1)), position.y / f64::from(size.height.max(1)));
                self.mouse.position = [x as f32, 1.0 - y as f32];
            }
            WindowEvent::MouseInput { button: MouseButton::Left, state, .. } => {
                self.mouse.is_pressed = state.is_pressed();
            }
            WindowEvent::CloseRequested => event_loop.exit(),
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, event_loop: &ActiveEventLoop, error: anyhow::Error) {
        self.failure.get_or_insert(error);
        event_loop.exit();
    }
}

impl ApplicationHandler for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        self.open(event_loop).unwrap_or_else(|error| self.fail(event_loop, error));
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        self.handle(event_loop, event).unwrap_or_else(|error| self.fail(event_loop, error));
    }

    /// The surface has to go while its display is still open.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.open = None;
    }
}
