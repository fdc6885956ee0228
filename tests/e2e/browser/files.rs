//! What the page shows of a watched folder.

use super::Site;

#[tokio::test]
#[ignore = "needs Chromium and git"]
async fn a_steps_changes_open_to_their_diffs() {
    let (site, mut history) = (Site::start_with(&["--set", "files.wait=1h"]).await, Vec::new());
    let home = &site.proxy.home;
    home.write("shop/index.html", "<p>old</p>\n");
    let shop = home.path("shop").display().to_string();
    site.proxy.cli(&["watch", &shop]).await;
    site.say(&mut history, &format!("<env>cwd: {shop}</env>\nRenew the page")).await;
    home.write("shop/index.html", "<p>new</p>\n");
    site.say(&mut history, "Thanks").await;

    let mut browser = site.browse_latest().await;
    browser.click(".toolbar", "Files").await;
    browser.click(".files", "2 back · 1 file").await;
    browser.sees(".files ins", "+<p>new</p>").await;
    assert_eq!(browser.text(".files b, .files del").await.trim(), "index.html\n-<p>old</p>");
}
