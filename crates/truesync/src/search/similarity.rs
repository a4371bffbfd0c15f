//! Cosine similarity, of exact vectors and of vectors in 16-bit fixed point.

/// The fixed-point value of 1. The dot product of two unit vectors then fits in an `i32`.
const FIXED_POINT_ONE: f32 = i16::MAX as f32;

fn compute_dot_product(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).fold(0.0_f32, |sum, (left, right)| sum.algebraic_add(left * right))
}

/// Returns the factor that scales `vector` to length 1, or 0 if there is none.
fn compute_unit_factor(vector: &[f32]) -> f32 {
    let factor = compute_dot_product(vector, vector).sqrt().recip();
    if factor.is_finite() { factor } else { 0.0 }
}

pub(super) fn normalize_vector(vector: &[f32]) -> Vec<f32> {
    let factor = compute_unit_factor(vector);
    vector.iter().map(|component| component * factor).collect()
}

/// `unit_query` has length 1.
pub(super) fn compute_cosine(unit_query: &[f32], vector: &[f32]) -> f32 {
    compute_dot_product(unit_query, vector) * compute_unit_factor(vector)
}

/// Writes `vector`, scaled to length 1, to `output` in fixed point.
pub(super) fn quantize_vector(vector: &[f32], output: &mut [i16]) {
    let factor = compute_unit_factor(vector) * FIXED_POINT_ONE;
    for (quantized, component) in output.iter_mut().zip(vector) {
        *quantized = (component * factor + 0.5_f32.copysign(*component)) as i16;
    }
}

/// Both vectors come from `quantize_vector`. The error is about 0.00001.
pub(super) fn compute_quantized_cosine(left: &[i16], right: &[i16]) -> f32 {
    let products = left.iter().zip(right).map(|(left, right)| i32::from(*left) * i32::from(*right));
    products.fold(0, i32::wrapping_add) as f32 / (FIXED_POINT_ONE * FIXED_POINT_ONE)
}
