struct Trail { head: Particle, ages: array<f32, LENGTH> }

@group(0) @binding(0) var<storage, read> trails: array<Trail>;
@group(0) @binding(1) var<storage, read> particles: array<Particle>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;

@compute @workgroup_size(1)
fn members() {
    dst[0] = trails[0].ages[LENGTH - 1];
    dst[1] = particles[0].position.y * GAIN;
    dst[2] = select(0, f32(particles[0].id), IS_ON);
}
