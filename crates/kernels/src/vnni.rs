//! An int8 linear layer for x86 CPUs with AVX-512 VNNI.
//!
//! Unlike ONNX Runtime's, it reads the weights where they are mapped, fetches them ahead of use,
//! which keeps small batches fast, and rescales each sum before it leaves the cache.

use std::arch::x86_64::*;

use crate::kernel::Kernel;
use crate::quantize::{Columns, QuantizedWeights, RowScale, quantize_rows};
use crate::{LANES, quantize_gelu};

pub(crate) const KERNEL: Kernel = Kernel {
    is_fastest,
    input_step: 4,
    // It needs no checksums, but a tensor cannot be empty.
    pack: |weights| (pack(weights), vec![0]),
    linear: |layer, input, output| {
        let (mut bytes, mut rows) =
            (vec![0; input.len()], vec![[0.0; 2]; input.len() / layer.inputs]);
        let quantize = if layer.after_gelu { quantize_gelu } else { quantize_rows };
        quantize(input, layer.inputs, &mut bytes, &mut rows);
        linear(&bytes, &rows, layer.packed, layer.columns, output);
    },
    products_alone: |bytes, rows, packed, _| {
        assert!(is_available());
        let discard = |_, _, products: &[[i32; PANEL]]| _ = std::hint::black_box(products);
        // SAFETY: the CPU has VNNI.
        unsafe { multiply::<false>(bytes.as_chunks().0, rows, packed.as_chunks().0, discard) }
    },
};

/// Outputs per panel: four vectors of sixteen 32-bit sums.
pub(crate) const PANEL: usize = 64;
/// Tokens per tile: 6 × 4 sums, 4 weights and an input fit the 32 registers.
const TILE: usize = 6;
const CACHE_LINE: usize = 64;

/// Four bytes of weights for each output of a panel.
pub(crate) type Line = [u8; 4 * PANEL];

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw")
}

/// Whether this kernel runs here and beats ONNX Runtime's, which is faster where it can use AMX.
fn is_fastest() -> bool {
    const AMX_INT8: u32 = 1 << 25;
    is_available() && __cpuid_count(7, 0).edx & AMX_INT8 == 0
}

/// Lays the weights out in the order in which [`linear`] reads them.
fn pack(weights: &QuantizedWeights) -> Vec<u8> {
    let steps = weights.inputs.div_ceil(4);
    let mut packed: Vec<Line> = vec![[0; 4 * PANEL]; weights.scales.len().div_ceil(PANEL) * steps];
    for (output, column) in weights.values.chunks_exact(weights.inputs).enumerate() {
        for (line, four) in packed[output / PANEL * steps..].iter_mut().zip(column.chunks(4)) {
            line[output % PANEL * 4..][..four.len()].copy_from_slice(bytemuck::cast_slice(four));
        }
    }
    packed.into_flattened()
}

/// `output = input × weights + biases`, for an input that [`crate::quantize_rows`] made.
///
/// # Panics
/// Without VNNI, if the inputs do not come in fours, or if the sizes do not belong together.
fn linear(bytes: &[u8], rows: &[RowScale], packed: &[u8], columns: Columns, output: &mut [f32]) {
    assert!(is_available() && bytes.len().is_multiple_of(4 * rows.len()));
    // SAFETY: the CPU has VNNI.
    unsafe { linear_with_vnni(bytes.as_chunks().0, rows, packed.as_chunks().0, columns, output) }
}

#[target_feature(enable = "avx512vnni,avx512bw")]
fn linear_with_vnni(
    fours: &[[u8; 4]],
    rows: &[RowScale],
    packed: &[Line],
    columns: Columns,
    output: &mut [f32],
) {
    let outputs = columns.scales.len();
    assert_eq!(packed.len(), outputs.div_ceil(PANEL) * fours.len() / rows.len());
    assert_eq!([columns.sums.len(), columns.biases.len()], [outputs; 2]);
    assert_eq!(output.len(), rows.len() * outputs);
    let zeros = Vec::from_iter(rows.iter().map(|&[_, zero]| zero as i32));
    multiply::<false>(fours, rows.len(), packed, |first_row, first, tile| {
        let (rows, zeros) = (&rows[first_row..][..tile.len()], &zeros[first_row..][..tile.len()]);
        for vector in 0..(outputs - first).min(PANEL).div_ceil(LANES) {
            let at = first + vector * LANES;
            let lanes = (u32::MAX >> (32 - LANES.min(outputs - at))) as __mmask16;
            // SAFETY: `lanes` stops at `outputs`, the length of each slice and of each output row.
            unsafe {
                let sums = _mm512_maskz_loadu_epi32(lanes, columns.sums.as_ptr().add(at));
                let scales = _mm512_maskz_loadu_ps(lanes, columns.scales.as_ptr().add(at));
                let biases = _mm512_maskz_loadu_ps(lanes, columns.biases.as_ptr().add(at));
                let mut to = output.as_mut_ptr().add(first_row * outputs + at);
                for ((products, &[step, _]), &zero) in tile.iter().zip(rows).zip(zeros) {
                    let products = _mm512_loadu_epi32(products.as_ptr().add(vector * LANES));
                    // The steps of `quantize::rescale`, in its order.
                    let shift = _mm512_mullo_epi32(_mm512_set1_epi32(zero), sums);
                    let centred = _mm512_cvtepi32_ps(_mm512_sub_epi32(products, shift));
                    let scaled =
                        _mm512_mul_ps(_mm512_mul_ps(centred, _mm512_set1_ps(step)), scales);
                    _mm512_mask_storeu_ps(to, lanes, _mm512_add_ps(scaled, biases));
                    to = to.wrapping_add(outputs);
                }
            }
        }
    });
}

/// Gives `finish` a tile's first row, a panel's first output, and their products. With `IS_WIDE`,
/// four bytes are two signed 16-bit numbers.
#[target_feature(enable = "avx512vnni,avx512bw")]
pub(crate) fn multiply<const IS_WIDE: bool>(
    fours: &[[u8; 4]],
    rows: usize,
    packed: &[Line],
    mut finish: impl FnMut(usize, usize, &[[i32; PANEL]]),
) {
    let steps = fours.len() / rows;
    // Weights are read once a batch, so they come from memory: each tile fetches its share of the
    // next panel meanwhile.
    let pace = size_of::<Line>().div_ceil(rows.div_ceil(TILE)).min(CACHE_LINE);
    let mut sums = [[0; PANEL]; TILE];
    for (index, panel) in packed.chunks_exact(steps).enumerate() {
        let next: *const i8 = panel.as_ptr_range().end.cast();
        for (tile, fours) in fours.chunks(TILE * steps).enumerate() {
            let ahead = (next.wrapping_add(tile * steps * pace), pace);
            let rows = fours.len() / steps;
            match rows {
                1 => multiply_tile::<1, IS_WIDE>(fours, panel, ahead, &mut sums),
                2 => multiply_tile::<2, IS_WIDE>(fours, panel, ahead, &mut sums),
                3 => multiply_tile::<3, IS_WIDE>(fours, panel, ahead, &mut sums),
                4 => multiply_tile::<4, IS_WIDE>(fours, panel, ahead, &mut sums),
                5 => multiply_tile::<5, IS_WIDE>(fours, panel, ahead, &mut sums),
                _ => multiply_tile::<TILE, IS_WIDE>(fours, panel, ahead, &mut sums),
            }
            finish(tile * TILE, index * PANEL, &sums[..rows]);
        }
    }
}

/// In assembly, because the compiler spills. Row N's bytes are at r1N, and its sums in the four
/// registers from zmm(4 × N). Each step fetches at `ahead`, which moves on by `pace`.
#[target_feature(enable = "avx512vnni,avx512bw")]
#[inline]
fn multiply_tile<const ROWS: usize, const IS_WIDE: bool>(
    fours: &[[u8; 4]],
    panel: &[Line],
    (ahead, pace): (*const i8, usize),
    products: &mut [[i32; PANEL]; TILE],
) {
    let steps = panel.len();
    assert!(steps > 0 && fours.len() >= ROWS * steps);
    let row = |row: usize| fours.as_ptr().wrapping_add(row * steps);
    // SAFETY: reads `steps` fours of each of `ROWS` rows and the panel, whose sizes are checked
    // above, and writes `products`. A prefetch may point anywhere.
    unsafe {
        std::arch::asm!(
            ".macro each_row action",
            r"  \action 0, 0, 1, 2, 3", r"\action 1, 4, 5, 6, 7", r"\action 2, 8, 9, 10, 11",
            r"  \action 3, 12, 13, 14, 15", r"\action 4, 16, 17, 18, 19", r"\action 5, 20, 21, 22, 23",
            ".endm",
            ".macro clear_row row, sums:vararg",
            r"  .irp sum, \sums", r"vpxord zmm\sum, zmm\sum, zmm\sum", ".endr",
            ".endm",
            ".macro add_products sum, weights",
            r"  .if {is_wide}", r"vpdpwssd zmm\sum, zmm28, zmm\weights",
            r"  .else", r"vpdpbusd zmm\sum, zmm28, zmm\weights", ".endif",
            ".endm",
            ".macro add_to_row row, s0, s1, s2, s3", r".if \row < {rows}",
            r"  vpbroadcastd zmm28, dword ptr [r1\row + 4 * rax]",
            r"  add_products \s0, 24", r"add_products \s1, 25",
            r"  add_products \s2, 26", r"add_products \s3, 27",
            ".endif", ".endm",
            ".macro store_row row, sums:vararg",
            r"  .irp sum, \sums", r"vmovdqu32 [rdx + 64 * \sum], zmm\sum", ".endr",
            ".endm",
            "each_row clear_row",
            ".p2align 6",
            "2:",
            "vmovdqu32 zmm24, [rdi]", "vmovdqu32 zmm25, [rdi + 64]",
            "vmovdqu32 zmm26, [rdi + 128]", "vmovdqu32 zmm27, [rdi + 192]",
            "prefetcht1 [rsi]",
            "each_row add_to_row",
            "add rdi, 256", "add rsi, r8", "inc rax",
            "cmp rax, rcx",
            "jb 2b",
            "each_row store_row",
            ".purgem each_row", ".purgem clear_row", ".purgem add_to_row", ".purgem store_row",
            ".purgem add_products",
            rows = const ROWS, is_wide = const IS_WIDE as u8,
            in("rax") 0usize, in("rcx") steps, in("rdx") products.as_mut_ptr(),
            in("rdi") panel.as_ptr(), in("rsi") ahead, in("r8") pace,
            in("r10") row(0), in("r11") row(1), in("r12") row(2),
            in("r13") row(3), in("r14") row(4), in("r15") row(5),
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quantize::tests::Case;

    #[test]
    fn any_shape_gives_the_exact_sums_or_a_cpu_without_vnni_is_refused() {
        for case in Case::of_many_shapes(4) {
            let got = std::panic::catch_unwind(|| {
                let mut got = vec![0.0; case.expected.len()];
                linear(&case.bytes, &case.rows, &pack(&case.weights), case.columns(), &mut got);
                got
            });
            assert_eq!(got.ok(), is_available().then_some(case.expected));
        }
    }
}
