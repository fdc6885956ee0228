//! Whether a text names a folder.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    /// It names something inside the folder.
    Inside,
    Itself,
}

/// `/a/shop` is not named by `/a/shop2`, `/a/shop.old` or `/b/a/shop`.
pub fn mention(text: &str, folder: &str) -> Option<Mention> {
    let goes_on = |c: char| c.is_alphanumeric() || "_-+~@%".contains(c);
    let found = text.match_indices(folder).filter_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + folder.len()..]);
        let is_tail = before.ends_with(|c| goes_on(c) || c == '.' || c == '/') && !before.ends_with("file://");
        let is_longer = |rest: &str| rest.trim_start_matches('.').starts_with(goes_on);
        match after.strip_prefix('/') {
            _ if is_tail || is_longer(after) => None,
            Some(rest) if is_longer(rest) => Some(Mention::Inside),
            _ => Some(Mention::Itself),
        }
    });
    found.max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_path_counts() {
        for text in ["cwd: /a/shop\n", "<cwd>/a/shop</cwd>", "Work in /a/shop.", "`/a/shop/`", "file:///a/shop"] {
            assert_eq!(mention(text, "/a/shop"), Some(Mention::Itself), "{text}");
        }
        for text in ["/a/shop/src", "/a/shop/.env and /a/shop2"] {
            assert_eq!(mention(text, "/a/shop"), Some(Mention::Inside), "{text}");
        }
        for text in ["/a/shop2", "/a/shop.old", "/b/a/shop", "./a/shop", "/a/shop-é", "/a/sho"] {
            assert_eq!(mention(text, "/a/shop"), None, "{text}");
        }
    }
}
