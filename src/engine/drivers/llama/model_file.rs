//! What a model's file says of its cache, without sending the engine any work.

use std::fs::File;
use std::io::Read;

use crate::plan::Reuse;

/// A model's settings and vocabulary, in any order, come before its list of tensors and within this many bytes.
const HEADER_BYTES: u64 = 24 << 20;
/// Parts of the names of GGUF settings that only models with a recurrent state or a sliding window have.
const CHECKPOINTED: [&str; 5] = [".ssm.", ".wkv.", ".shortconv.", ".kda.", ".sliding_window"];

/// `None` if the model's file cannot be read from here.
pub fn reuse(model: &str) -> Option<Reuse> {
    let mut header = Vec::new();
    File::open(model).ok()?.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    reuse_in(&header)
}

fn reuse_in(header: &[u8]) -> Option<Reuse> {
    let header = String::from_utf8_lossy(header.strip_prefix(b"GGUF")?);
    let (settings, _) = header.split_once("token_embd.weight")?;
    Some(if CHECKPOINTED.iter().any(|part| settings.contains(part)) { Reuse::Checkpoints } else { Reuse::Anywhere })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_settings_before_the_tensors_tell_the_kind_of_model() {
        assert_eq!(reuse_in(b"GGUF qwen35.ssm.state_size token_embd.weight"), Some(Reuse::Checkpoints));
        assert_eq!(reuse_in(b"GGUF llama.block_count token_embd.weight .ssm."), Some(Reuse::Anywhere));
        assert_eq!([reuse_in(b"GGUF llama.block_count"), reuse_in(b"token_embd.weight")], [None, None]);
    }
}
