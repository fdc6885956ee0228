//! `openapi.json`: what the admin API's handlers declare, and what they all have in common.

use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use utoipa_axum::router::OpenApiRouter;

use super::App;
use super::admin::folds::ORDERS;

pub const BASE: &str = "/keepwarm/v1";
const ORDER_PATH: &str = "/conversations/{id}/{order}";

/// The routes, and one more for their description.
pub fn served(api: OpenApiRouter<Arc<App>>) -> Router<Arc<App>> {
    let (router, declared) = api.split_for_parts();
    let document = Arc::new(complete(json!(declared)));
    router.route("/openapi.json", get(move || std::future::ready(Json(document.clone()))))
}

fn complete(mut document: Value) -> Value {
    document["info"] = json!({
        "title": "keepwarm's admin API",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Moments are seconds since the Unix epoch.",
    });
    document["servers"] = json!([{"url": BASE}]);
    spell_out_orders(&mut document);
    let text = json!({"type": "string"});
    document["components"]["schemas"]["Error"] = json!({
        "type": "object",
        "required": ["error"],
        "properties": {"error": {
            "type": "object",
            "required": ["message"],
            "properties": {"message": text, "type": text, "param": {}, "code": {}},
        }},
    });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(Map::values_mut) {
            for response in operation["responses"].as_object_mut().into_iter().flat_map(Map::values_mut) {
                // The format insists on one.
                response["description"] = json!("Done.");
            }
            operation["responses"]["default"] = json!({
                "description": "The message says what is wrong, and `code` names the cause.",
                "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
            });
        }
        let parameter = |name: &str| {
            let description = (name == "id").then_some("The start of an id, or `latest` for the latest conversation.");
            json!({"name": name, "in": "path", "required": true, "schema": text, "description": description.unwrap_or(name)})
        };
        item["parameters"] =
            path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(parameter).collect();
    }
    document
}

/// One handler serves every order, but each has its own path and its own fields.
fn spell_out_orders(document: &mut Value) {
    let take = |from: &mut Value, name: &str| from.as_object_mut().and_then(|map| map.shift_remove(name));
    let item = take(&mut document["paths"], ORDER_PATH).unwrap_or_default();
    let orders = take(&mut document["components"]["schemas"], "Order").unwrap_or_default();
    for mut fields in orders["oneOf"].as_array().cloned().unwrap_or_default() {
        let tag = take(&mut fields["properties"], "order").unwrap_or_default();
        let Some(name) = ORDERS.iter().find(|name| tag["enum"][0] == **name) else { continue };
        fields["required"].as_array_mut().into_iter().for_each(|names| names.retain(|name| name != "order"));
        let mut item = item.clone();
        item["post"]["operationId"] = json!(name);
        item["post"]["requestBody"]["content"]["application/json"]["schema"] = fields;
        document["paths"][ORDER_PATH.replace("{order}", name)] = item;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_route_is_declared() {
        let (router, declared) = crate::server::admin::routes().split_for_parts();
        // A router lists its paths nowhere else.
        let listing = format!("{router:?}");
        let paths = listing.split('"').filter(|word| word.starts_with('/'));
        let routed: BTreeSet<_> = paths.filter(|path| *path != "/" && !path.contains("fallback")).collect();
        assert_eq!(routed, declared.paths.paths.keys().map(String::as_str).collect());
    }
}
