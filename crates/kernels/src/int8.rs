//! Our own int8 linear layers, in one table. A new kernel is a module, and a row here.
//!
//! A CPU that has no row gets ONNX Runtime's product, which uses AMX or Arm's dot product.

pub use crate::kernel::{Kernel, Layer};

/// Cached graphs name a kernel by its position, so a new one goes last.
pub const KERNELS: &[Kernel] = &[
    #[cfg(target_arch = "x86_64")]
    crate::vnni::KERNEL,
    #[cfg(target_arch = "x86_64")]
    crate::avx2::KERNEL,
];

/// A position in [`KERNELS`].
pub fn fastest() -> Option<usize> {
    KERNELS.iter().position(|kernel| (kernel.is_fastest)())
}
