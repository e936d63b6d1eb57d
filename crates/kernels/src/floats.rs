//! Products of small `f32` matrices, for the student. Nothing is packed, so rows may overlap.

/// The right matrix's columns must be a multiple of this.
pub const COLUMN_STEP: usize = 16;
/// How much of the right matrix's height stays in the first-level cache.
const DEPTH_STEP: usize = 192;

/// A matrix that is read through any two strides.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub values: &'a [f32],
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> Strided<'a> {
    /// A stride shorter than a row makes windows, and the product a convolution.
    pub fn rows(values: &'a [f32], row_stride: usize) -> Self {
        Self { values, row_stride, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

/// `sums += left × right`, where `sums` and `right` are whole rows of `columns` numbers.
pub fn add_product(sums: &mut [f32], left: Strided<'_>, right: &[f32], columns: usize) {
    let Some(product) = Product::checked(sums, left, right, columns) else { return };
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the CPU has AVX-512.
        return unsafe { x86::with_avx512(product) };
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the CPU has both.
        return unsafe { x86::with_avx2(product) };
    }
    // SAFETY: arrays need nothing of the CPU.
    unsafe { product.run::<[f32; 8], 4, 2>() }
}

struct Product<'a> {
    sums: &'a mut [f32],
    left: Strided<'a>,
    right: &'a [f32],
    rows: usize,
    depth: usize,
    columns: usize,
}

impl<'a> Product<'a> {
    /// `None` if there is nothing to add.
    fn checked(
        sums: &'a mut [f32],
        left: Strided<'a>,
        right: &'a [f32],
        columns: usize,
    ) -> Option<Self> {
        assert!(columns.is_multiple_of(COLUMN_STEP));
        let (rows, depth) = (sums.len() / columns, right.len() / columns);
        let last =
            rows.checked_sub(1)? * left.row_stride + depth.checked_sub(1)? * left.column_stride;
        assert!(last < left.values.len(), "the left matrix is too small");
        Some(Self { sums, left, right, rows, depth, columns })
    }

    /// In tiles of `ROWS` by `VECTORS`. The CPU must have `V`.
    #[inline(always)]
    unsafe fn run<V: Vector, const ROWS: usize, const VECTORS: usize>(mut self) {
        for start in (0..self.depth).step_by(DEPTH_STEP) {
            let depths = (start, self.depth.min(start + DEPTH_STEP));
            let mut column = 0;
            // SAFETY: each strip lies within the columns, which are a multiple of `V::LANES`.
            unsafe {
                while column + VECTORS * V::LANES <= self.columns {
                    self.strip::<V, ROWS, VECTORS>(column, depths);
                    column += VECTORS * V::LANES;
                }
                while column < self.columns {
                    self.strip::<V, ROWS, 1>(column, depths);
                    column += V::LANES;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn strip<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        column: usize,
        depths: (usize, usize),
    ) {
        let mut row = 0;
        // SAFETY: each tile lies within the rows.
        unsafe {
            while row + ROWS <= self.rows {
                self.tile::<V, ROWS, VECTORS>(row, column, depths);
                row += ROWS;
            }
            while row + 3 <= self.rows {
                self.tile::<V, 3, VECTORS>(row, column, depths);
                row += 3;
            }
            while row < self.rows {
                self.tile::<V, 1, VECTORS>(row, column, depths);
                row += 1;
            }
        }
    }

    /// Each sum takes its terms in order, so the tile's shape does not change its bits.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Closures would lose the caller's CPU features.
    unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        row: usize,
        column: usize,
        (start, end): (usize, usize),
    ) {
        let Strided { values, row_stride, column_stride } = self.left;
        // SAFETY: `checked` bounded all three matrices, and the caller keeps the tile inside.
        unsafe {
            let sums = self.sums.as_mut_ptr().add(row * self.columns + column);
            let mut tile = [[V::splat(0.0); VECTORS]; ROWS];
            for down in 0..ROWS {
                for across in 0..VECTORS {
                    tile[down][across] = V::load(sums.add(down * self.columns + across * V::LANES));
                }
            }
            for depth in start..end {
                let left = values.as_ptr().add(row * row_stride + depth * column_stride);
                let right = self.right.as_ptr().add(depth * self.columns + column);
                for down in 0..ROWS {
                    let factor = V::splat(*left.add(down * row_stride));
                    for across in 0..VECTORS {
                        let other = V::load(right.add(across * V::LANES));
                        tile[down][across] = factor.mul_add(other, tile[down][across]);
                    }
                }
            }
            for down in 0..ROWS {
                for across in 0..VECTORS {
                    tile[down][across].store(sums.add(down * self.columns + across * V::LANES));
                }
            }
        }
    }
}

/// Every method needs a CPU that has the vector, and pointers to `LANES` numbers.
trait Vector: Copy {
    const LANES: usize = size_of::<Self>() / size_of::<f32>();

    unsafe fn splat(value: f32) -> Self;
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

impl Vector for [f32; 8] {
    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        [value; 8]
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        std::array::from_fn(|lane| self[lane].mul_add(factor[lane], term[lane]))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Product, Vector};

    macro_rules! vector {
        ($vector:ty, $splat:ident, $mul_add:ident) => {
            impl Vector for $vector {
                #[inline(always)]
                unsafe fn splat(value: f32) -> Self {
                    // SAFETY: the caller's promise.
                    unsafe { $splat(value) }
                }

                #[inline(always)]
                unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                    // SAFETY: the caller's promise.
                    unsafe { $mul_add(self, factor, term) }
                }
            }
        };
    }
    vector!(__m512, _mm512_set1_ps, _mm512_fmadd_ps);
    vector!(__m256, _mm256_set1_ps, _mm256_fmadd_ps);

    #[target_feature(enable = "avx512f")]
    pub(super) fn with_avx512(product: Product<'_>) {
        // SAFETY: this function is only run with the feature.
        unsafe { product.run::<__m512, 8, 2>() }
    }

    #[target_feature(enable = "avx2,fma")]
    pub(super) fn with_avx2(product: Product<'_>) {
        // SAFETY: this function is only run with the features.
        unsafe { product.run::<__m256, 6, 2>() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_gives_the_bits_of_a_plain_loop() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..40 {
            let (rows, depth) = (random.usize(1..20), random.usize(1..400));
            let columns = COLUMN_STEP * random.usize(1..5);
            let mut numbers = |count| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
            let (values, right) = (numbers(7 * (rows + depth)), numbers(depth * columns));
            let start = numbers(rows * columns);
            for left in [Strided::rows(&values, 7), Strided::rows(&values, 7).transposed()] {
                let plain = (0..start.len()).map(|at| {
                    (0..depth).fold(start[at], |sum, k| {
                        let factor =
                            values[at / columns * left.row_stride + k * left.column_stride];
                        factor.mul_add(right[k * columns + at % columns], sum)
                    })
                });
                let plain: Vec<f32> = plain.collect();
                let check = |run: &dyn Fn(Product<'_>)| {
                    let mut sums = start.clone();
                    run(Product::checked(&mut sums, left, &right, columns).unwrap());
                    assert_eq!(sums, plain);
                };
                check(&|product| add_product(product.sums, left, &right, columns));
                // SAFETY: arrays need nothing of the CPU.
                check(&|product| unsafe { product.run::<[f32; 8], 4, 2>() });
                #[cfg(target_arch = "x86_64")]
                if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
                    // SAFETY: the CPU has both.
                    check(&|product| unsafe { x86::with_avx2(product) });
                }
            }
        }
    }
}
