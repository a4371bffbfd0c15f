//! Reduces the vectors of a text's tokens to one vector.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pooling {
    FirstToken,
    LastToken,
    Max,
    Mean,
    /// The sum, divided by the square root of the token count.
    MeanSqrtLength,
}

impl Pooling {
    /// `states` has `width` values for each token, and at least one token. The first `prompt_token_count` tokens are
    /// left out of a maximum or a mean, unless no other token remains.
    pub fn pool_tokens(self, states: &[f32], width: usize, prompt_token_count: usize) -> Vec<f32> {
        let token_count = states.len() / width;
        let rows = states.chunks_exact(width).skip(prompt_token_count.min(token_count - 1));
        let divisor = match self {
            Self::FirstToken => return states[..width].to_vec(),
            Self::LastToken => return states[states.len() - width..].to_vec(),
            Self::Max => 1.0,
            Self::Mean => rows.len() as f32,
            Self::MeanSqrtLength => (rows.len() as f32).sqrt(),
        };
        let mut vector = vec![if self == Self::Max { f32::NEG_INFINITY } else { 0.0 }; width];
        for row in rows {
            for (pooled, &value) in vector.iter_mut().zip(row) {
                *pooled = if self == Self::Max { pooled.max(value) } else { *pooled + value / divisor };
            }
        }
        vector
    }
}

/// Scales `vector` to length 1, unless it is zero.
pub(super) fn normalize_vector(vector: &mut [f32]) {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    if length > 0.0 {
        for value in vector {
            *value /= length;
        }
    }
}
