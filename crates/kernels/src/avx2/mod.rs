//! An int8 linear layer for x86 CPUs that have AVX2 but no VNNI.
//!
//! The usual kernel widens each pair of byte products to 32 bits at once, which doubles its
//! multiplications. This one lets 16-bit sums wrap, and widens once per block of inputs. A block's
//! true sum nearly always fits. Two random checksums per token find the rare one that does not, and
//! that token is done again in 32 bits, so the result is the one that VNNI gives. One overflow is
//! always found; several cancel in both checksums about once in 2^30.

use std::arch::x86_64::*;

use crate::kernel::Kernel;
use crate::quantize::{Columns, QuantizedWeights, quantize_rows, rescale};

pub(crate) const KERNEL: Kernel = Kernel {
    is_fastest,
    input_step: 1,
    pack: |weights| (pack(weights), checksums(weights)),
    linear: |layer, input, output| {
        let mut activated = vec![0.0; if layer.after_gelu { input.len() } else { 0 }];
        crate::gelu(input, &mut activated);
        let input = if layer.after_gelu { &activated } else { input };
        linear(input, layer.packed, layer.checksums, layer.columns, output);
    },
    products_alone: |bytes, rows, packed, products| {
        assert!(is_x86_feature_detected!("avx2"));
        // SAFETY: the CPU has AVX2.
        unsafe { multiply(bytes, &vec![128; rows], packed.as_chunks().0.as_chunks().0, products) }
    },
};

/// Outputs per panel: two vectors of eight 32-bit sums.
const PANEL: usize = 16;
/// Steps of four inputs between widenings.
const STEPS: usize = 32;
const BLOCK: usize = 4 * STEPS;
/// Tokens per tile: 6 × 2 sums, 2 weights, 1 input and 1 product fill the 16 registers.
const TILE: usize = 6;

/// Four weights for each output of a panel.
type Line = [u8; 4 * PANEL];
/// Each 16-bit lane's sum of weights, then a line per step.
type Block = [Line; 1 + STEPS];

/// Whether this kernel runs here and beats ONNX Runtime's, which has faster ones for wider CPUs.
fn is_fastest() -> bool {
    is_x86_feature_detected!("avx2")
        && !is_x86_feature_detected!("avxvnni")
        && !is_x86_feature_detected!("avx512bw")
}

/// Lays the weights out in the order in which [`linear`] reads them.
fn pack(weights: &QuantizedWeights) -> Vec<u8> {
    let blocks = weights.inputs.div_ceil(BLOCK);
    let panels = weights.scales.len().div_ceil(PANEL);
    let mut packed: Vec<Block> = vec![[[0; 4 * PANEL]; 1 + STEPS]; panels * blocks];
    for (output, column) in weights.values.chunks_exact(weights.inputs).enumerate() {
        let place = output % PANEL * 4;
        for (block, column) in
            packed[output / PANEL * blocks..].iter_mut().zip(column.chunks(BLOCK))
        {
            let mut lane_sums = [0i16; 2];
            for (input, &weight) in column.iter().enumerate() {
                block[1 + input / 4][place + input % 4] = weight as u8;
                lane_sums[input % 4 / 2] += i16::from(weight);
            }
            block[0][place..place + 4].copy_from_slice(bytemuck::bytes_of(&lane_sums));
        }
    }
    packed.into_flattened().into_flattened()
}

/// Twice over: a random odd factor per output, then per input its weights times those factors.
fn checksums(weights: &QuantizedWeights) -> Vec<i32> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut checksums = Vec::new();
    for _ in 0..2 {
        let mut per_input = vec![0i32; weights.inputs];
        for column in weights.values.chunks_exact(weights.inputs) {
            let factor = random.i32(..) | 1;
            checksums.push(factor);
            for (sum, &weight) in per_input.iter_mut().zip(column) {
                *sum = sum.wrapping_add(factor.wrapping_mul(i32::from(weight)));
            }
        }
        checksums.extend(per_input);
    }
    checksums
}

/// `output = input × weights + biases`, for rows of floats. Returns how many rows were done again.
///
/// # Panics
/// Without AVX2, or if the sizes do not belong together.
fn linear(
    input: &[f32],
    packed: &[u8],
    checksums: &[i32],
    columns: Columns,
    output: &mut [f32],
) -> usize {
    assert!(is_x86_feature_detected!("avx2"));
    // SAFETY: the CPU has AVX2.
    unsafe {
        linear_with_avx2(input, packed.as_chunks().0.as_chunks().0, checksums, columns, output)
    }
}

#[target_feature(enable = "avx2")]
fn linear_with_avx2(
    input: &[f32],
    packed: &[Block],
    checksums: &[i32],
    columns: Columns,
    output: &mut [f32],
) -> usize {
    let outputs = columns.scales.len();
    let rows = output.len() / outputs;
    let inputs = input.len() / rows;
    let stride = inputs.next_multiple_of(BLOCK);
    assert_eq!(packed.len(), outputs.div_ceil(PANEL) * stride / BLOCK);
    assert_eq!(checksums.len(), 2 * (inputs + outputs));

    let (mut bytes, mut scales) = (vec![0; rows * stride], vec![[0.0; 2]; rows]);
    quantize_rows(input, inputs, &mut bytes, &mut scales);
    let zeros: Vec<i16> = scales.iter().map(|&[_, zero]| zero as i16).collect();
    let products: &mut [i32] = bytemuck::cast_slice_mut(output);
    multiply(&bytes, &zeros, packed, products);

    let mut repeated = 0;
    for (row, products) in products.chunks_exact_mut(outputs).enumerate() {
        let (bytes, zero) = (&bytes[row * stride..][..stride], i32::from(zeros[row]));
        if !checksums.chunks_exact(inputs + outputs).all(|sum| holds(sum, bytes, zero, products)) {
            multiply_widely(bytes, zero, packed, columns.sums, products);
            repeated += 1;
        }
        for (product, (&scale, &bias)) in
            products.iter_mut().zip(columns.scales.iter().zip(columns.biases))
        {
            *product = rescale(*product, scales[row][0], scale, bias).to_bits() as i32;
        }
    }
    repeated
}

#[target_feature(enable = "avx2")]
fn holds(checksum: &[i32], bytes: &[u8], zero: i32, products: &[i32]) -> bool {
    let (factors, per_input) = checksum.split_at(products.len());
    let found = products.iter().zip(factors).map(|(product, factor)| product.wrapping_mul(*factor));
    let due = bytes.iter().zip(per_input).map(|(&b, sum)| (i32::from(b) - zero).wrapping_mul(*sum));
    found.fold(0, i32::wrapping_add) == due.fold(0, i32::wrapping_add)
}

/// `(bytes − zero) × weights`, wrong by a multiple of 2^16 where a block's sum overflows.
#[target_feature(enable = "avx2")]
fn multiply(bytes: &[u8], zeros: &[i16], packed: &[Block], products: &mut [i32]) {
    let (stride, outputs) = (bytes.len() / zeros.len(), products.len() / zeros.len());
    let blocks = stride / BLOCK;
    let lines_per_tile = (blocks * (1 + STEPS)).div_ceil(zeros.len().div_ceil(TILE));
    let negated: Vec<[i16; 2]> = zeros.iter().map(|zero| [-zero; 2]).collect();
    for (index, panel) in packed.chunks_exact(blocks).enumerate() {
        // Weights are read once a batch, so they come from memory: fetch the next panel meanwhile.
        let next = packed.get((index + 1) * blocks..(index + 2) * blocks).unwrap_or_default();
        let mut ahead = next.as_flattened().chunks(lines_per_tile);
        for (tile, negated) in negated.chunks(TILE).enumerate() {
            let place = |row| (tile * TILE + row) * outputs + index * PANEL;
            for line in ahead.next().unwrap_or_default() {
                _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast());
            }
            for row in 0..negated.len() {
                _mm_prefetch::<_MM_HINT_T0>(products[place(row)..].as_ptr().cast());
            }
            let bytes = &bytes[tile * TILE * stride..];
            let mut sums = [[_mm256_setzero_si256(); 2]; TILE];
            match negated.len() {
                1 => multiply_tile::<1>(bytes, negated, panel, &mut sums),
                2 => multiply_tile::<2>(bytes, negated, panel, &mut sums),
                3 => multiply_tile::<3>(bytes, negated, panel, &mut sums),
                4 => multiply_tile::<4>(bytes, negated, panel, &mut sums),
                5 => multiply_tile::<5>(bytes, negated, panel, &mut sums),
                _ => multiply_tile::<TILE>(bytes, negated, panel, &mut sums),
            }
            let width = PANEL.min(outputs - index * PANEL);
            for (row, sums) in sums[..negated.len()].iter().enumerate() {
                store(sums, &mut products[place(row)..][..width]);
            }
        }
    }
}

/// Adds a tile's products to `sums`. In assembly, because the compiler spills when it unrolls.
///
/// Row N's bytes are at r1N, and its 16-bit sums in ymmN and ymm1N. Those start each block at
/// `−zero × weights`, so that what must fit is the small centred sum.
#[target_feature(enable = "avx2")]
#[inline]
fn multiply_tile<const ROWS: usize>(
    bytes: &[u8],
    negated_zeros: &[[i16; 2]],
    panel: &[Block],
    sums: &mut [[__m256i; 2]; TILE],
) {
    let stride = panel.len() * BLOCK;
    assert!(stride > 0 && bytes.len() >= ROWS * stride && negated_zeros.len() == ROWS);
    let row = |row: usize| bytes.as_ptr().wrapping_add(row * stride);
    // SAFETY: reads `stride` bytes of each of `ROWS` rows, `ROWS` zeros and the panel, whose sizes
    // are checked above, and writes `ROWS` of the `TILE` sums.
    unsafe {
        std::arch::asm!(
            "2:",
            ".irp row, 0, 1, 2, 3, 4, 5", r".if \row < {rows}",
            r"  vpbroadcastd ymm8, dword ptr [rsi + 4 * \row]",
            r"  vpmullw ymm\row, ymm8, [rdi]",
            r"  vpmullw ymm1\row, ymm8, [rdi + 32]",
            ".endif", ".endr",
            "add rdi, 64",
            "3:",
            ".irp step, 0, 1, 2, 3, 4, 5, 6, 7",
            r"  vmovdqu ymm6, [rdi + 64 * \step]",
            r"  vmovdqu ymm7, [rdi + 64 * \step + 32]",
            "  .irp row, 0, 1, 2, 3, 4, 5", r".if \row < {rows}",
            r"    vpbroadcastd ymm8, dword ptr [r1\row + rax + 4 * \step]",
            "     vpmaddubsw ymm9, ymm8, ymm6",
            "     vpmaddubsw ymm8, ymm8, ymm7",
            r"    vpaddw ymm\row, ymm\row, ymm9",
            r"    vpaddw ymm1\row, ymm1\row, ymm8",
            "  .endif", ".endr",
            ".endr",
            "add rdi, 64 * 8",
            "add rax, 4 * 8",
            "test rax, {block} - 1",
            "jnz 3b",
            "vpcmpeqw ymm6, ymm6, ymm6",
            "vpabsw ymm6, ymm6",
            ".irp row, 0, 1, 2, 3, 4, 5", r".if \row < {rows}",
            r"  vpmaddwd ymm8, ymm\row, ymm6",
            r"  vpmaddwd ymm9, ymm1\row, ymm6",
            r"  vpaddd ymm8, ymm8, [rdx + 64 * \row]",
            r"  vpaddd ymm9, ymm9, [rdx + 64 * \row + 32]",
            r"  vmovdqu [rdx + 64 * \row], ymm8",
            r"  vmovdqu [rdx + 64 * \row + 32], ymm9",
            ".endif", ".endr",
            "cmp rax, rcx",
            "jb 2b",
            rows = const ROWS,
            block = const BLOCK,
            in("rax") 0usize, in("rcx") stride, in("rdx") sums.as_mut_ptr(),
            in("rsi") negated_zeros.as_ptr(), in("rdi") panel.as_ptr(),
            in("r10") row(0), in("r11") row(1), in("r12") row(2),
            in("r13") row(3), in("r14") row(4), in("r15") row(5),
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}

/// One row's products, widened at every step so that nothing overflows.
#[target_feature(enable = "avx2")]
fn multiply_widely(bytes: &[u8], zero: i32, packed: &[Block], sums: &[i32], products: &mut [i32]) {
    for (panel, products) in
        packed.chunks_exact(bytes.len() / BLOCK).zip(products.chunks_mut(PANEL))
    {
        let mut wide = [_mm256_setzero_si256(); 2];
        for (block, bytes) in panel.iter().zip(bytes.chunks_exact(BLOCK)) {
            for (line, four) in block[1..].iter().zip(bytes.as_chunks().0) {
                let four = _mm256_set1_epi32(i32::from_ne_bytes(*four));
                for (wide, weights) in wide.iter_mut().zip(load(line)) {
                    *wide = widen_into(*wide, _mm256_maddubs_epi16(four, weights));
                }
            }
        }
        store(&wide, products);
    }
    products.iter_mut().zip(sums).for_each(|(product, sum)| *product -= zero * sum);
}

#[target_feature(enable = "avx2")]
#[inline]
fn widen_into(wide: __m256i, narrow: __m256i) -> __m256i {
    _mm256_add_epi32(wide, _mm256_madd_epi16(narrow, _mm256_set1_epi16(1)))
}

#[inline(always)]
fn load(line: &Line) -> [__m256i; 2] {
    bytemuck::cast(*line)
}

/// Stores a panel's sums, or as many as fit.
#[inline(always)]
fn store(sums: &[__m256i; 2], products: &mut [i32]) {
    let sums: &[i32; PANEL] = bytemuck::cast_ref(sums);
    match products.first_chunk_mut() {
        Some(whole) => *whole = *sums,
        None => products.copy_from_slice(&sums[..products.len()]),
    }
}

#[cfg(test)]
mod tests;
