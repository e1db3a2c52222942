//! Matrix products by cuBLAS, which is loaded when a program first has one.

use std::ffi::{c_int, c_longlong, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t as Algorithm, cublasHandle_t as Handle, cublasMath_t as Mode,
    cublasOperation_t as Operation, cublasStatus_t as Status, cudaDataType_t as DataType,
};
use cudarc::driver::sys;
use kernweld_compiler::graph::{BatchAxis, Product};
use kernweld_compiler::plan::{AllocationId, Launch};

use super::OLDEST_CUDA;
use super::call::Addresses;
use super::context::{Context, Owned};
use super::libraries::{CUBLAS, functions};
use super::memory::OnDevice;
use crate::run::driver::Purpose;
use crate::run::driver::memory::{Account, Lease};
use crate::{Element, Error, ErrorKind, Result};

/// With none of ours, cuBLAS would allocate inside a graph, which a loop's body may not. Its manual advises this much,
/// before Hopper and from then on.
const WORKSPACE_BYTES: [u64; 2] = [4 << 20, 32 << 20];

functions!(Functions -> Status {
    cublasCreate_v2(*mut Handle);
    cublasDestroy_v2(Handle);
    cublasSetMathMode(Handle, Mode);
    cublasSetStream_v2(Handle, sys::CUstream);
    cublasSetWorkspace_v2(Handle, *mut c_void, usize);
    cublasGemmEx(
        Handle, Operation, Operation, c_int, c_int, c_int,
        *const c_void, *const c_void, DataType, c_int, *const c_void, DataType, c_int,
        *const c_void, *mut c_void, DataType, c_int, Compute, Algorithm,
    );
    cublasGemmStridedBatchedEx(
        Handle, Operation, Operation, c_int, c_int, c_int,
        *const c_void, *const c_void, DataType, c_int, c_longlong, *const c_void, DataType, c_int, c_longlong,
        *const c_void, *mut c_void, DataType, c_int, c_longlong, c_int, Compute, Algorithm,
    );
});

/// One program's. Its products share the workspace, so they must run one after another.
pub(super) struct Blas {
    session: Session,
    workspace: Lease,
    workspace_bytes: u64,
    /// Nothing runs in it. It only records.
    recorder: Owned<sys::CUstream>,
}

/// A library that has started.
struct Session {
    functions: Functions,
    handle: Handle,
    context: Arc<Context>,
}

// SAFETY: a handle may be used from any thread, and its program uses it from one at a time.
unsafe impl Send for Session {}

impl Session {
    fn start(context: &Arc<Context>) -> Option<Session> {
        // NVRTC's own version is known to suit the GPU and the driver.
        let own = context.nvrtc.version.0;
        let others = (OLDEST_CUDA.0..=context.driver.0).rev().filter(|&major| major != own);
        let majors: Vec<i32> = std::iter::once(own).chain(others).collect();
        CUBLAS.candidates(&majors).find_map(|path| {
            let (functions, mut handle) = (CUBLAS.load(&path).and_then(Functions::new).ok()?, null_mut());
            // SAFETY: the pointer is to a live handle.
            check(unsafe { (functions.cublasCreate_v2)(&raw mut handle) }).ok()?;
            Some(Session { functions, handle, context: Arc::clone(context) })
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // It is leaked if the device is lost, since freeing it would wait for the device.
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: this is the handle's only owner.
            unsafe { (self.functions.cublasDestroy_v2)(self.handle) };
        }
    }
}

fn check(status: Status) -> Result<()> {
    status.result().map_err(|_| Error::new(ErrorKind::Device, format!("cuBLAS failed: {status:?}")))
}

impl Blas {
    /// `None` if no library is installed that starts.
    pub fn new(context: &Arc<Context>, account: &Account) -> Result<Option<Blas>> {
        let _entered = context.enter()?;
        let Some(session) = Session::start(context) else {
            tracing::info!("cuBLAS does not load, so `matmul` runs as a tiled kernel");
            return Ok(None);
        };
        // This allows no TF32, and keeps every partial sum of 16-bit floats in an `f32`.
        let mode = Mode::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is alive.
        check(unsafe { (session.functions.cublasSetMathMode)(session.handle, mode) })?;
        let workspace_bytes = WORKSPACE_BYTES[usize::from(context.capability.0 >= 9)];
        Ok(Some(Blas {
            session,
            workspace: account.take(Purpose::Storage, workspace_bytes)?,
            workspace_bytes,
            recorder: context.stream()?,
        }))
    }

    /// The product of a launch, if cuBLAS can do it. It has `bf16` only from Ampere on.
    pub fn product_of<'a>(&self, launch: &'a Launch) -> Option<&'a Product<AllocationId>> {
        let has_bf16 = self.session.context.capability.0 >= 8;
        launch.product.as_deref().filter(|product| has_bf16 || product.matrices[0].element != Element::BF16)
    }

    /// # Safety
    /// The addresses are of memory that outlives the work.
    pub unsafe fn enqueue(
        &self,
        Product { sides, matrices }: &Product<AllocationId>,
        addresses: &Addresses,
        stream: sys::CUstream,
    ) -> Result<()> {
        let pointer = |address: u64| std::ptr::without_provenance_mut(address as usize);
        let [m, n, k] = [sides.m, sides.n, sides.k].map(|side| side as i32);
        let [of_a, of_b, of_c] = matrices.map(|matrices| match matrices.element {
            Element::F16 => DataType::CUDA_R_16F,
            Element::BF16 => DataType::CUDA_R_16BF,
            Element::F32 => DataType::CUDA_R_32F,
            _ => DataType::CUDA_R_64F,
        });
        let (singles, doubles) = ([1.0_f32, 0.0], [1.0_f64, 0.0]);
        let (compute, [one, zero]) = if matrices[2].element == Element::F64 {
            (Compute::CUBLAS_COMPUTE_64F, doubles.each_ref().map(|factor| std::ptr::from_ref(factor).cast()))
        } else {
            (Compute::CUBLAS_COMPUTE_32F, singles.each_ref().map(|factor| std::ptr::from_ref(factor).cast()))
        };
        // cuBLAS goes by columns, so it sees each matrix transposed, and is asked for the transposed product.
        let (plain, turned, algorithm) =
            (Operation::CUBLAS_OP_N, Operation::CUBLAS_OP_T, Algorithm::CUBLAS_GEMM_DEFAULT);
        let (on_a, pitch_a) = if sides.transposed[0] { (turned, m) } else { (plain, k) };
        let (on_b, pitch_b) = if sides.transposed[1] { (turned, k) } else { (plain, n) };
        let BatchAxis { count, steps } = sides.batch[0];
        let ([step_a, step_b], step_c) = (steps.map(i64::from), i64::from(m) * i64::from(n));
        let (Session { functions, handle, .. }, workspace) =
            (&self.session, pointer(self.workspace.of_driver::<OnDevice>().address()));
        // SAFETY: the handles are alive. Setting the stream resets the workspace.
        unsafe {
            check((functions.cublasSetStream_v2)(*handle, stream))?;
            check((functions.cublasSetWorkspace_v2)(*handle, workspace, self.workspace_bytes as usize))?;
        }
        (0..sides.count()).step_by(count as usize).try_for_each(|first| {
            let [a, b, c] = [0, 1, 2].map(|which| {
                let ((allocation, start), size) = (matrices[which].place, matrices[which].element.size());
                pointer(addresses[allocation] + start + sides.starts(first)[which] * size)
            });
            // SAFETY: the handle is alive, the factors are read before the call returns, and the caller answers for the
            // memory.
            #[rustfmt::skip]
            let status = unsafe {
                if count == 1 {
                    (functions.cublasGemmEx)(
                        *handle, on_b, on_a, n, m, k,
                        one, b, of_b, pitch_b, a, of_a, pitch_a,
                        zero, c, of_c, n, compute, algorithm,
                    )
                } else {
                    (functions.cublasGemmStridedBatchedEx)(
                        *handle, on_b, on_a, n, m, k,
                        one, b, of_b, pitch_b, step_b, a, of_a, pitch_a, step_a,
                        zero, c, of_c, n, step_c, count as i32, compute, algorithm,
                    )
                }
            };
            check(status)
        })
    }

    /// A graph of the kernels that cuBLAS would launch.
    pub fn record(&self, product: &Product<AllocationId>, addresses: &Addresses) -> Result<Owned<sys::CUgraph>> {
        let (context, stream) = (&self.recorder.context, self.recorder.handle);
        // SAFETY: the stream is alive, and nothing runs while it records.
        unsafe {
            context.check(sys::cuStreamBeginCapture_v2(
                stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            ))?;
            let enqueued = self.enqueue(product, addresses, stream);
            let graph = context.own(|graph| sys::cuStreamEndCapture(stream, graph), sys::cuGraphDestroy);
            enqueued.and(graph)
        }
    }
}
