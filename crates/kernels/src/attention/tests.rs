use super::*;

const BOUNDS: [usize; 5] = [0, 55, 56, 72, 75];
const LONGEST: usize = 55;
const EMBEDDINGS: usize = 32;

fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// `score` takes a head, a query and a key with their positions.
fn assert_plain(
    attention: Attention,
    score: impl Fn(usize, (usize, &[f32]), (usize, &[f32])) -> f32,
) {
    let mut random = fastrand::Rng::with_seed(2);
    let mut floats = |count| (0..count).map(|_| random.f32() * 4.0 - 2.0).collect::<Vec<_>>();
    let (width, size) = (attention.width, attention.width / attention.heads);
    let (keys_values, starts) = (floats(75 * 2 * width), BOUNDS.map(|start| start as i64));
    for rows in [75, 4] {
        let (queries, mut output) = (floats(rows * width), vec![0.0; rows * width]);
        attention.attend(&queries, &keys_values, &starts[..4], &mut output);
        for (at, got) in output.into_iter().enumerate() {
            let (row, dimension) = (at / width, at % width);
            let token = if rows == 4 { BOUNDS[row] } else { row };
            let text = BOUNDS.partition_point(|&start| start <= token) - 1;
            let (head, position) = (dimension / size, token - BOUNDS[text]);
            let query = &queries[row * width + head * size..][..size];
            let own = keys_values.chunks(2 * width).take(BOUNDS[text + 1]).skip(BOUNDS[text]);
            let (mut mixed, mut total) = (0.0, 0.0);
            for (other, pair) in own.enumerate() {
                let is_hidden = attention.is_causal && other > position;
                if !is_hidden && other.abs_diff(position) <= attention.window.unwrap_or(LONGEST) {
                    let score =
                        score(head, (position, query), (other, &pair[head * size..][..size]));
                    let weight = f64::from(score * attention.scale).exp();
                    mixed += weight * f64::from(pair[width + dimension]);
                    total += weight;
                }
            }
            assert!(
                (f64::from(got) - mixed / total).abs() < 2e-5,
                "{got} is not {}",
                mixed / total
            );
        }
    }
}

fn shapes() -> [Attention<'static>; 3] {
    [(3, 8), (2, 26), (1, 64)].map(|(heads, size)| Attention {
        width: heads * size,
        heads,
        scale: 0.2,
        ..Attention::default()
    })
}

fn table(length: usize) -> Vec<f32> {
    (0..length).map(|at| (at as f32 * 1.7).sin()).collect()
}

#[test]
fn a_causal_query_sees_no_later_token() {
    for plain in shapes() {
        let causal = Attention { is_causal: true, ..plain };
        assert_plain(causal, |_, (_, query), (_, key)| dot(query, key));
    }
}

#[test]
fn each_text_gets_plain_attention_over_itself_or_a_window() {
    for (plain, window) in shapes().into_iter().flat_map(|it| [(it, None), (it, Some(9))]) {
        assert_plain(Attention { window, ..plain }, |_, (_, query), (_, key)| dot(query, key));
    }
}

#[test]
fn a_bias_goes_by_head_and_distance() {
    for plain in shapes() {
        let biases = table(plain.heads * (2 * LONGEST - 1));
        let attention = Attention { distances: Distances::Biased(&biases), ..plain };
        assert_plain(attention, |head, (at, query), (other, key)| {
            dot(query, key) + biases[head * (2 * LONGEST - 1) + LONGEST - 1 + other - at]
        });
    }
}

#[test]
fn turned_scores_depend_on_the_distance_alone() {
    for plain in shapes() {
        let half = plain.width / plain.heads / 2;
        let angle = |position: f64, pair: usize| position / (pair + 1) as f64;
        let row = |position: usize| {
            let angles = (0..half).map(move |pair| angle(position as f64, pair));
            angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32)
        };
        let turns: Vec<f32> = (0..LONGEST).flat_map(row).collect();
        let attention =
            Attention { distances: Distances::Rotary(&turns), window: Some(20), ..plain };
        assert_plain(attention, |_, (at, q), (other, k)| {
            let term = |a: usize| {
                let ((sin, cos), b) = (angle(at as f64 - other as f64, a).sin_cos(), a + half);
                cos as f32 * (q[a] * k[a] + q[b] * k[b]) + sin as f32 * (q[a] * k[b] - q[b] * k[a])
            };
            (0..half).map(term).sum()
        });
    }
}

#[test]
fn queries_and_keys_attend_to_embedded_distances() {
    let rows: Vec<i32> = (0..2 * LONGEST as i32 - 1).map(|at| (43 - at / 2).clamp(0, 31)).collect();
    for plain in shapes() {
        let (size, both) = (plain.width / plain.heads, table(2 * plain.width * EMBEDDINGS));
        let (keys, queries) = both.split_at(plain.width * EMBEDDINGS);
        let laid_out = [keys, queries].map(|table| in_vectors(table, size, EMBEDDINGS));
        let embedded = Embedded { rows: &rows, keys: &laid_out[0], queries: &laid_out[1] };
        let attention = Attention { distances: Distances::Disentangled(embedded), ..plain };
        assert_plain(attention, |head, (at, query), (other, key)| {
            let place = head * size * EMBEDDINGS + rows[LONGEST - 1 + other - at] as usize;
            let with = |vector: &[f32], table: &[f32]| -> f32 {
                vector
                    .iter()
                    .zip(table[place..].iter().step_by(EMBEDDINGS))
                    .map(|(a, b)| a * b)
                    .sum()
            };
            dot(query, key) + with(query, keys) + with(key, queries)
        });
    }
}
