struct Particle {
    position: vec3f,
    velocity: vec3f,
    // Relative to that at rest.
    density: f32,
    // The layer of the block that it started in.
    layer: u32,
}
