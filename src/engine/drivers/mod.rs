//! What is particular to each engine.

pub mod llama;
pub mod sglang;
