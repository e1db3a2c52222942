struct Particle { position: vec3f, id: u32 }
