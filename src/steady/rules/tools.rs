//! The same tools in another order or spelling; or other tools, where the engine can show the old and allow the new.

use super::spelling::bare;
use super::{Change, Place, Verdict};
use crate::wire::{ChatRequest, tools};

pub fn judge(Change { place, context }: &Change<'_>) -> Option<Verdict> {
    let hold = matches!(place, Place::Tools).then_some(context.patterns.hold)?;
    if same_tools(context.old, context.new) {
        return hold.order.then_some(Verdict::Keep);
    }
    let is_held = hold.tools && context.parts_tools && tools::apart(context.old, context.new).is_some();
    is_held.then_some(Verdict::KeepAndTell)
}

fn same_tools(one: &ChatRequest, other: &ChatRequest) -> bool {
    let sorted = |request: &ChatRequest| {
        let tools =
            request.raw("tools").map_or(Some(None), |raw| serde_json::from_slice::<Option<Vec<_>>>(raw).ok())?;
        let mut tools: Vec<String> = tools.into_iter().flatten().map(|tool| bare(tool, &[]).to_string()).collect();
        tools.sort_unstable();
        Some(tools)
    };
    one.tools() == other.tools() || sorted(one).is_some_and(|tools| Some(tools) == sorted(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_spelling_do_not_count_but_a_description_does() {
        let with =
            |tools: &str| ChatRequest::parse(format!(r#"{{"tools":{tools},"messages":[{{"role":"user"}}]}}"#)).unwrap();
        let old = with(r#"[{"name":"a","description":"A"},{"name":"b"}]"#);
        assert!(same_tools(&old, &with(r#"[{"name":"b","cache_control":{}}, {"description":"A","name":"a"}]"#)));
        assert!(!same_tools(&old, &with(r#"[{"name":"a","description":"B"},{"name":"b"}]"#)));
        assert!(!same_tools(&old, &with(r#"[{"name":"b"}]"#)));
    }
}
