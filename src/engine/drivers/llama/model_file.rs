//! What a model's file says of its cache, without sending the engine any work.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::config::BaseUrl;
use crate::plan::Reuse;

/// A model's settings and vocabulary, in any order, come before its list of tensors and within this many bytes.
const HEADER_BYTES: u64 = 24 << 20;
/// Parts of the names of GGUF settings that only models with a recurrent state have.
const RECURRENT: [&str; 4] = [".ssm.", ".wkv.", ".shortconv.", ".kda."];

pub async fn reuse_if_local(model: &str, engine: &BaseUrl) -> Option<Reuse> {
    let model = engine.is_loopback().then(|| model.to_owned())?;
    tokio::task::spawn_blocking(move || reuse(model.as_ref())).await.ok()?
}

/// `None` if the model's file cannot be read from here. Some files name a window that the engine does not use.
pub fn reuse(model: &Path) -> Option<Reuse> {
    let mut header = Vec::new();
    File::open(model).ok()?.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    reuse_in(&header)
}

fn reuse_in(header: &[u8]) -> Option<Reuse> {
    let header = String::from_utf8_lossy(header.strip_prefix(b"GGUF")?);
    let (settings, _) = header.split_once("token_embd.weight")?;
    Some(match RECURRENT.iter().any(|part| settings.contains(part)) {
        true => Reuse::Checkpoints,
        false if settings.contains(".sliding_window") => Reuse::Window,
        false => Reuse::Anywhere,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_settings_before_the_tensors_tell_the_kind_of_model() {
        assert_eq!(reuse_in(b"GGUF qwen35.ssm.state_size token_embd.weight"), Some(Reuse::Checkpoints));
        assert_eq!(reuse_in(b"GGUF llama.block_count token_embd.weight .ssm."), Some(Reuse::Anywhere));
        assert_eq!(reuse_in(b"GGUF gemma3.attention.sliding_window token_embd.weight"), Some(Reuse::Window));
        assert_eq!([reuse_in(b"GGUF llama.block_count"), reuse_in(b"token_embd.weight")], [None, None]);
    }
}
