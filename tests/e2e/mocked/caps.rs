//! Caps on tool results and images.

use std::io::Cursor;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::harness::*;

fn log(name: &str) -> String {
    (1..=100).map(|line| format!(" {name} line{line}")).collect::<Vec<_>>().join("\n")
}

/// Adds a step whose result is a long log, and gives the messages that the engine got.
async fn step(name: &str, chat: &mut Chat, proxy: &Proxy, engine: &Mock) -> Vec<Value> {
    let id = format!("call-of-the-{name}-step");
    chat.messages.extend([calling(&[&id]), result(&id, &log(name))]);
    proxy.chat(&chat.body()).await.ok();
    engine.chats().pop().unwrap().json()["messages"].as_array().unwrap().clone()
}

async fn restart_with(proxy: &mut Proxy, setting: &str) {
    proxy.get("/keepwarm/v1/stats").await.ok();
    proxy.args.extend(["--set".into(), setting.into()]);
    proxy.restart().await;
}

#[tokio::test]
async fn a_result_is_judged_once_and_the_rest_can_be_recalled() {
    let (engine, mut chat) = (Mock::start(), Chat::new(1, 10));
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    chat.ask(5);
    let first = step("first", &mut chat, &proxy, &engine).await;
    assert_eq!(first, chat.messages);

    restart_with(&mut proxy, "tool_output.max_lines=4").await;
    let second = step("second", &mut chat, &proxy, &engine).await;
    assert_eq!(second[..4], first);
    let lines: Vec<&str> = second[5]["content"].as_str().unwrap().lines().collect();
    assert_eq!([&lines[..2], &lines[3..]], [[" second line1", " second line2"], [" second line99", " second line100"]]);
    let handle = lines[2].split('`').nth(1).unwrap().rsplit(' ').next().unwrap();
    let (mut handle, mut whole) = (Some(handle.to_owned()), format!("{}\n{}\n", lines[0], lines[1]));
    assert!(proxy.cli(&["recall", "--read", handle.as_ref().unwrap()]).await.lines().count() <= 4);
    while let Some(next) = handle {
        let page = proxy.post("/keepwarm/v1/recall", &json!({"read": next})).await.ok().json;
        whole += page["passages"][0]["text"].as_str().unwrap();
        handle = page["more"].as_str().map(String::from);
    }
    assert_eq!(whole, log("second"));
    proxy.cli(&["recall", "--ask", "What follows line50?"]).await;
    assert_mentions(&engine.chats().pop().unwrap().json().to_string(), &["second line51"]);
    assert_mentions(&proxy.cli(&["recall", "line50"]).await, &["second line50"]);
    assert_mentions(&proxy.cli(&["show"]).await, &["second line50", "messages capped: 1"]);

    restart_with(&mut proxy, "models.local.tool_output.max_lines=1000").await;
    let third = step("third", &mut chat, &proxy, &engine).await;
    assert_eq!((&third[..6], &third[6..]), (&second[..], &chat.messages[6..]));
}

fn picture(width: u32, height: u32, format: ImageFormat) -> Value {
    let mut file = Vec::new();
    RgbImage::from_pixel(width, height, [200, 30, 30].into()).write_to(&mut Cursor::new(&mut file), format).unwrap();
    let url = format!("data:{};base64,{}", format.to_mime_type(), STANDARD.encode(file));
    json!({"type": "image_url", "image_url": {"url": url}})
}

#[tokio::test]
async fn a_wide_image_is_scaled_and_one_that_cannot_be_goes_as_it_came() {
    let engine = Mock::start();
    let mut proxy =
        Proxy::start(&engine.url, &["--set", "image.max_width=40", "--set", "image.max_decoded=100KB"]).await;
    let parts = [
        picture(160, 80, ImageFormat::Png),
        picture(80, 160, ImageFormat::Jpeg),
        picture(80, 80, ImageFormat::WebP),
        picture(40, 80, ImageFormat::Png),
        picture(400, 400, ImageFormat::Png),
        json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
    ];
    let mut chat = Chat::new(1, 10);
    chat.messages.push(json!({"role": "user", "content": parts}));
    let answer = proxy.chat(&chat.body()).await;
    chat.hear(&answer);
    let sent = engine.chats()[0].json()["messages"][1].take();
    let sent_parts = sent["content"].as_array().unwrap();
    for (part, (kind, size)) in sent_parts.iter().zip([("png", (40, 20)), ("jpeg", (40, 80)), ("png", (40, 40))]) {
        let data = part["image_url"]["url"].as_str().unwrap().strip_prefix(&format!("data:image/{kind};base64,"));
        let image = image::load_from_memory(&STANDARD.decode(data.unwrap()).unwrap()).unwrap().into_rgb8();
        assert_eq!(image.dimensions(), size);
        assert!(image.get_pixel(5, 5)[0].abs_diff(200) < 8);
    }
    assert_eq!(sent_parts[3..], parts[3..]);
    assert_mentions(&proxy.cli(&["show"]).await, &["`image.max_decoded`", "not a whole PNG"]);

    restart_with(&mut proxy, "image.max_width=10").await;
    proxy.chat(&chat.ask(5)).await.ok();
    assert_eq!(engine.chats()[1].json()["messages"][1], sent);
}
