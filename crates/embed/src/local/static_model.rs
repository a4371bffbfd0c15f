//! A static (Model2Vec) model: a text's vector is the mean of its tokens' vectors.

use std::path::Path;

use super::tensors::{Tensor, TensorFile, get_token_row};
use crate::error::EmbedError;

pub(super) struct StaticModel {
    table: Tensor,
    width: usize,
    /// Each token's row of `table`, if tokens share rows.
    row_indexes: Option<Tensor>,
    token_weights: Option<Tensor>,
}

impl StaticModel {
    pub fn load(path: &Path) -> Result<Self, EmbedError> {
        let file = TensorFile::open(path)?;
        // Model2Vec uses the first name, and sentence-transformers the second.
        let name = if file.has_tensor("embeddings") { "embeddings" } else { "embedding.weight" };
        let [row_count, width] = file.get_shape(name)?;
        let load_optional = |name| {
            if !file.has_tensor(name) {
                return Ok(None);
            }
            file.load_tensor(name, &file.get_shape::<1>(name)?).map(Some)
        };
        Ok(Self {
            table: file.load_tensor(name, &[row_count, width])?,
            width,
            row_indexes: load_optional("mapping")?,
            token_weights: load_optional("weights")?,
        })
    }

    /// Returns the zero vector if `token_ids` is empty.
    pub fn compute_vector(&self, token_ids: &[u32]) -> Result<Vec<f32>, EmbedError> {
        let (table, mut vector) = (&*self.table, vec![0.0; self.width]);
        for &token_id in token_ids {
            let (mut row_index, mut weight) = (token_id as usize, 1.0 / token_ids.len() as f32);
            if let Some(token_weights) = &self.token_weights {
                weight *= get_token_row(token_weights, 1, row_index)?[0];
            }
            if let Some(row_indexes) = &self.row_indexes {
                row_index = get_token_row(row_indexes, 1, row_index)?[0] as usize;
            }
            for (sum, value) in vector.iter_mut().zip(get_token_row(table, self.width, row_index)?) {
                *sum += value * weight;
            }
        }
        Ok(vector)
    }
}
