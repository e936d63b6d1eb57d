//! Prints how many int8 multiply-adds a second our kernel does on all cores with nothing else to
//! do, for the benchmark's bound: `products WIDTH EXPANDED_WIDTH LAYERS`. It prints 0 on a CPU that
//! would use ONNX Runtime's kernel.

use std::time::Instant;

use emb_gam_kernels::{QuantizedWeights, int8};

fn multiply_adds_per_second(width: usize, expanded: usize, layers: usize) -> f64 {
    const TOKENS: usize = 192;
    const ROUNDS: usize = 32;

    let Some(kernel) = int8::fastest().map(|at| &int8::KERNELS[at]) else { return 0.0 };
    let shapes = [[width, 3 * width], [width, width], [width, expanded], [expanded, width]];
    let packed = |&[inputs, outputs]: &[usize; 2]| {
        let weights: Vec<f32> = (0..inputs * outputs).map(|_| fastrand::f32() - 0.5).collect();
        ((kernel.pack)(&QuantizedWeights::new(&weights, inputs)).0, inputs, outputs)
    };
    let matrices: Vec<_> = shapes.iter().cycle().take(shapes.len() * layers).map(packed).collect();
    let bytes: Vec<u8> = (0..TOKENS * expanded).map(|_| fastrand::u8(..)).collect();
    let work = || {
        let mut products = vec![0; TOKENS * expanded.max(3 * width)];
        for (packed, inputs, outputs) in matrices.iter().cycle().take(matrices.len() * ROUNDS) {
            let bytes = &bytes[..TOKENS * inputs];
            let products = std::hint::black_box(&mut products[..TOKENS * outputs]);
            (kernel.products_alone)(bytes, TOKENS, packed, products);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let started = Instant::now();
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let per_token: usize = matrices.iter().map(|(_, inputs, outputs)| inputs * outputs).sum();
    (cores * ROUNDS * TOKENS * per_token) as f64 / started.elapsed().as_secs_f64()
}

fn main() {
    let sizes: Vec<usize> = std::env::args().skip(1).flat_map(|size| size.parse()).collect();
    let [width, expanded, layers] = sizes[..] else { panic!("give three sizes") };
    println!("{}", multiply_adds_per_second(width, expanded, layers));
}
