// Answers each line of JSON on standard input with one line: Dawn's error, or the bytes that the kernel leaves.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { create, globals } = createRequire(`${process.cwd()}/`)("webgpu");
Object.assign(globalThis, globals);

// An instance that is collected takes its device with it.
const instances = [];

async function open(backend, requiredFeatures) {
  instances.push(create([`backend=${backend}`, "enable-dawn-features=allow_unsafe_apis"]));
  const adapter = await instances.at(-1).requestAdapter();
  return adapter.requestDevice({ requiredFeatures });
}

// Only the back end that runs nothing has `f16` without a GPU.
const checker = await open("null", ["shader-f16", "subgroups"]);
const runner = await open("vulkan", ["subgroups"]);

function filled(bytes, usage) {
  const buffer = runner.createBuffer({ size: bytes.length, usage: usage | GPUBufferUsage.COPY_DST });
  runner.queue.writeBuffer(buffer, 0, Uint8Array.from(bytes));
  return buffer;
}

async function run(pipeline, { input, out }) {
  const { STORAGE, UNIFORM, COPY_SRC, MAP_READ } = GPUBufferUsage;
  const buffers = [filled(input, STORAGE | UNIFORM), filled(out, STORAGE | COPY_SRC)];
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const [encoder, readable] = [runner.createCommandEncoder(), filled(out, MAP_READ)];
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, runner.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(1);
  pass.end();
  encoder.copyBufferToBuffer(buffers[1], 0, readable, 0, out.length);
  runner.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  const bytes = [...new Uint8Array(readable.getMappedRange())];
  [...buffers, readable].forEach((buffer) => buffer.destroy());
  return bytes;
}

async function answer({ code, buffers }) {
  const device = buffers ? runner : checker;
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  const pipeline = buffers && device.createComputePipeline({ layout: "auto", compute: { module } });
  const error = await device.popErrorScope();
  return error ? { Err: error.message } : { Ok: buffers ? await run(pipeline, buffers) : [] };
}

runner.onuncapturederror = ({ error }) => {
  console.error(error.message);
  process.exit(1);
};
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
process.exit(0);
