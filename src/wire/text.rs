//! JSON as clients write it. A JavaScript agent that cuts a text inside an emoji sends half a surrogate pair, which is
//! valid JSON but not Rust text.

use serde::de::DeserializeOwned;

/// Any such half is read as U+FFFD.
pub fn read_json<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> serde_json::Result<T> {
    let json = json.as_ref();
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&mended(json)))
}

fn mended(json: &[u8]) -> Vec<u8> {
    const ESCAPE: usize = br"\u0000".len();

    let unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (json.to_vec(), 0);
    while at < json.len() {
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
            Some(0xD800..=0xDFFF) => {
                mended[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                ESCAPE
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_halves_are_replaced() {
        let read: String = read_json(r#""\ude00 \ud83d\ud83d\ude00 \\ud83d \u00e9\ud83d""#).unwrap();
        assert_eq!(read, "\u{fffd} \u{fffd}😀 \\ud83d é\u{fffd}");
        assert!(read_json::<String>(r#""\ud83"#).is_err());
    }
}
