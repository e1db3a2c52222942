//! Matrix products by cuBLAS, which is loaded when a program first has one.

use std::sync::Arc;

use cudarc::cublas::result::{self, CublasError};
use cudarc::cublas::sys::{self as blas, cublasComputeType_t as Compute, cudaDataType_t as DataType};
use cudarc::driver::sys;
use kernweld_compiler::graph::Product;
use kernweld_compiler::plan::AllocationId;

use super::call::Addresses;
use super::context::{Context, Owned};
use super::memory::OnDevice;
use crate::backend::Purpose;
use crate::memory::{Account, Lease};
use crate::{Element, Error, ErrorKind, Result};

/// With none of ours, cuBLAS would allocate inside a graph, which a loop's body may not. Its manual advises this much
/// for most GPUs.
const WORKSPACE_BYTES: u64 = 4 << 20;

/// One program's. Its products share the workspace, so they must run one after another.
pub(super) struct Blas {
    handle: Owned<blas::cublasHandle_t>,
    workspace: Lease,
    /// Nothing runs in it. It only records.
    recorder: Owned<sys::CUstream>,
}

fn failed(error: CublasError) -> Error {
    Error::new(ErrorKind::Device, format!("cuBLAS failed: {:?}", error.0))
}

/// # Safety
/// The handle is alive, and is not used again.
unsafe fn destroy(handle: blas::cublasHandle_t) -> sys::CUresult {
    // SAFETY: the caller answers for the handle.
    _ = unsafe { result::destroy_handle(handle) };
    sys::CUresult::CUDA_SUCCESS
}

impl Blas {
    /// `None` if the library is not installed or does not start.
    pub fn new(context: &Arc<Context>, account: &Account) -> Result<Option<Blas>> {
        context.enter()?;
        // SAFETY: this only tries to load the library. cudarc panics on any other call if that is missing.
        let Some(Ok(created)) = unsafe { blas::is_culib_present() }.then(result::create_handle) else {
            tracing::info!("cuBLAS does not load, so `matmul` runs as a tiled kernel");
            return Ok(None);
        };
        // SAFETY: the handle has just been made, and `destroy` frees it. The mode allows no TF32, and keeps every
        // partial sum of `f16`s in an `f32`.
        let handle = unsafe {
            let adopt = |place: *mut blas::cublasHandle_t| {
                place.write(created);
                sys::CUresult::CUDA_SUCCESS
            };
            let handle = context.own(adopt, destroy)?;
            let mode = blas::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            blas::cublasSetMathMode(created, mode).result().map_err(failed)?;
            handle
        };
        Ok(Some(Blas {
            handle,
            workspace: account.take(Purpose::Storage, WORKSPACE_BYTES)?,
            recorder: context.stream()?,
        }))
    }

    /// # Safety
    /// The addresses are of memory that outlives the work.
    pub unsafe fn enqueue(
        &self,
        product: &Product<AllocationId>,
        addresses: &Addresses,
        stream: sys::CUstream,
    ) -> Result<()> {
        let pointer = |address: u64| std::ptr::without_provenance_mut(address as usize);
        let [a, b, c] = product.matrices.map(|(allocation, start)| pointer(addresses[allocation] + start));
        let [m, n, k] = [product.m, product.n, product.k].map(|side| side as i32);
        let (singles, doubles) = ([1.0_f32, 0.0], [1.0_f64, 0.0]);
        let in_singles = singles.each_ref().map(|factor| std::ptr::from_ref(factor).cast());
        let (ty, compute, [one, zero]) = match product.element {
            Element::F16 => (DataType::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F, in_singles),
            Element::F32 => (DataType::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F, in_singles),
            _ => (
                DataType::CUDA_R_64F,
                Compute::CUBLAS_COMPUTE_64F,
                doubles.each_ref().map(|factor| std::ptr::from_ref(factor).cast()),
            ),
        };
        let (handle, workspace) = (self.handle.handle, pointer(self.workspace.of_driver::<OnDevice>().address()));
        let (plain, algorithm) = (blas::cublasOperation_t::CUBLAS_OP_N, blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        // SAFETY: the handles are alive, the factors are read before the call returns, and the caller answers for the
        // memory. Setting the stream resets the workspace. cuBLAS goes by columns, so it sees each matrix transposed.
        unsafe {
            result::set_stream(handle, stream.cast()).map_err(failed)?;
            blas::cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES as usize).result().map_err(failed)?;
            result::gemm_ex(handle, plain, plain, n, m, k, one, b, ty, n, a, ty, k, zero, c, ty, n, compute, algorithm)
                .map_err(failed)
        }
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
