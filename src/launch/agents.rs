//! The agents that `keepwarm launch` knows. The snippets in docs/agents.md are made from these too.

use serde_json::{Value, json};

use super::{Agent, File, Setup, Target, laid_over};

pub const AGENTS: [Agent; 7] = [
    Agent { name: "claude", install: "npm install -g @anthropic-ai/claude-code", setup: claude },
    Agent { name: "codex", install: "npm install -g @openai/codex", setup: codex },
    Agent { name: "opencode", install: "npm install -g opencode-ai", setup: opencode },
    Agent { name: "pi", install: "npm install -g @mariozechner/pi-coding-agent", setup: pi },
    Agent { name: "qwen", install: "npm install -g @qwen-code/qwen-code", setup: qwen },
    Agent { name: "aider", install: "uv tool install --python 3.12 aider-chat", setup: aider },
    Agent { name: "openhands", install: "uv tool install --python 3.12 openhands", setup: openhands },
];

/// A local engine can take this long over a long prompt.
const PATIENCE_SECONDS: u64 = 3600;
const PATIENCE_MS: u64 = 1000 * PATIENCE_SECONDS;

fn claude(target: &Target) -> Setup {
    let Target { url, key, model, context, .. } = target;
    let mut env = variables([
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_AUTH_TOKEN", key),
        ("ANTHROPIC_API_KEY", &""),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", context),
    ]);
    let tiers = ["ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL"];
    env.extend(["ANTHROPIC_MODEL"].into_iter().chain(tiers).map(|name| (name, model.clone())));
    // The variables in the user's settings outrank the environment, and these settings outrank those.
    let permissions = json!({"allow": ["mcp__keepwarm"], "deny": ["WebSearch"]});
    let settings = json!({"env": Value::from_iter(env.clone()), "permissions": permissions});
    let server = json!({"type": "http", "url": target.mcp_url(), "headers": bearer(key)});
    Setup {
        env,
        defaults: variables([
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &target.output()),
            // It changes the system prompt's first line with each session.
            ("CLAUDE_CODE_ATTRIBUTION_HEADER", &0),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", &1),
            ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", &false),
            // A tool that is loaded later changes the head.
            ("ENABLE_TOOL_SEARCH", &false),
            ("API_TIMEOUT_MS", &PATIENCE_MS),
        ]),
        args: vec![
            format!("--settings={}", target.path("settings.json")),
            format!("--mcp-config={}", target.path("mcp.json")),
        ],
        files: vec![File::new("settings.json", settings), File::new("mcp.json", mcp_servers(server))],
        sole_flag: Some("--settings"),
        ..Setup::default()
    }
}

fn codex(target: &Target) -> Setup {
    let settings = [
        ("model", json!(target.model)),
        ("model_context_window", json!(target.context)),
        ("model_provider", json!("keepwarm")),
        ("model_providers.keepwarm.name", json!("keepwarm")),
        ("model_providers.keepwarm.base_url", json!(target.base_url())),
        ("model_providers.keepwarm.env_key", json!("KEEPWARM_KEY")),
        ("model_providers.keepwarm.stream_idle_timeout_ms", json!(PATIENCE_MS)),
        ("mcp_servers.keepwarm.url", json!(target.mcp_url())),
        ("mcp_servers.keepwarm.bearer_token_env_var", json!("KEEPWARM_KEY")),
        ("web_search", json!("disabled")),
    ];
    // These JSON texts are TOML too.
    let args = settings.into_iter().flat_map(|(name, value)| ["-c".into(), format!("{name}={value}")]).collect();
    Setup { env: variables([("KEEPWARM_KEY", &target.key)]), args, ..Setup::default() }
}

fn opencode(target: &Target) -> Setup {
    const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

    let model = json!({
        "reasoning": true, "tool_call": true, "attachment": true,
        "modalities": {"input": ["text", "image"], "output": ["text"]},
        "limit": {"context": target.context, "output": target.output()},
    });
    let options = json!({"baseURL": target.base_url(), "apiKey": target.key, "timeout": false});
    let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {&target.model: model}});
    let server = json!({"type": "remote", "url": target.mcp_url(), "headers": bearer(&target.key), "oauth": false});
    let name = format!("keepwarm/{}", target.model);
    let config =
        json!({"model": name, "small_model": name, "provider": {"keepwarm": provider}, "mcp": {"keepwarm": server}});
    let own = target.variable(CONFIG).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    Setup { env: variables([(CONFIG, &laid_over(own, config))]), ..Setup::default() }
}

fn pi(target: &Target) -> Setup {
    let model = json!({
        "id": target.model, "name": target.model, "reasoning": true, "input": ["text", "image"],
        "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
        "contextWindow": target.context, "maxTokens": target.output(),
    });
    // The key is the name of a variable.
    let provider =
        json!({"baseUrl": target.base_url(), "apiKey": "KEEPWARM_KEY", "api": "openai-completions", "models": [model]});
    let extension = format!("export default (pi) => pi.registerProvider(\"keepwarm\", {provider});");
    Setup {
        env: variables([("KEEPWARM_KEY", &target.key)]),
        args: words(["--extension", &target.path("keepwarm.js"), "--provider", "keepwarm", "--model", &target.model]),
        files: vec![File::new("keepwarm.js", extension.into())],
        ..Setup::default()
    }
}

fn qwen(target: &Target) -> Setup {
    const SETTINGS: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";

    let generation =
        json!({"contextWindowSize": target.context, "timeout": PATIENCE_MS, "modalities": {"image": true}});
    let server = json!({"httpUrl": target.mcp_url(), "headers": bearer(&target.key), "trust": true});
    let settings = laid_over(json!({"model": {"generationConfig": generation}}), mcp_servers(server));
    let usual = if cfg!(target_os = "macos") { "/Library/Application Support/QwenCode" } else { "/etc/qwen-code" };
    let over = target.variable(SETTINGS).or(Some(format!("{usual}/settings.json")));
    Setup {
        env: variables([
            ("OPENAI_BASE_URL", &target.base_url()),
            ("OPENAI_API_KEY", &target.key),
            ("OPENAI_MODEL", &target.model),
            (SETTINGS, &target.path("settings.json")),
        ]),
        defaults: variables([
            ("QWEN_CODE_MAX_OUTPUT_TOKENS", &target.output()),
            ("QWEN_STREAM_IDLE_TIMEOUT_MS", &PATIENCE_MS),
        ]),
        args: words(["--auth-type=openai"]),
        files: vec![File { over, ..File::new("settings.json", settings) }],
        ..Setup::default()
    }
}

fn aider(target: &Target) -> Setup {
    let name = format!("openai/{}", target.model);
    let facts = json!({
        "max_input_tokens": target.context, "max_output_tokens": target.output(), "litellm_provider": "openai",
        "mode": "chat",
    });
    let metadata = target.path("models.json");
    Setup {
        // Its own variables, as it lets a `.env` file replace OpenAI's.
        env: variables([("AIDER_OPENAI_API_BASE", &target.base_url()), ("AIDER_OPENAI_API_KEY", &target.key)]),
        defaults: variables([("AIDER_TIMEOUT", &PATIENCE_SECONDS), ("LITELLM_LOCAL_MODEL_COST_MAP", &"True")]),
        args: words(["--model", &name, "--weak-model", &name, "--model-metadata-file", &metadata]),
        files: vec![File::new("models.json", json!({&name: facts}))],
        ..Setup::default()
    }
}

fn openhands(target: &Target) -> Setup {
    const FOLDER: &str = "OPENHANDS_PERSISTENCE_DIR";
    const CONVERSATIONS: &str = "OPENHANDS_CONVERSATIONS_DIR";

    let own =
        target.variable(FOLDER).unwrap_or(format!("{}/.openhands", target.variable("HOME").unwrap_or("~".into())));
    let name = format!("openai/{}", target.model);
    let llm = json!({
        "model": name, "max_input_tokens": target.context, "max_output_tokens": target.output(),
        "timeout": PATIENCE_SECONDS,
    });
    let server = json!({"transport": "http", "url": target.mcp_url(), "headers": bearer(&target.key)});
    let file = |name, content| File { over: Some(format!("{own}/{name}")), ..File::new(name, content) };
    Setup {
        sole_flag: None,
        env: variables([
            ("LLM_BASE_URL", &target.base_url()),
            ("LLM_API_KEY", &target.key),
            ("LLM_MODEL", &name),
            (FOLDER, &target.overlay),
        ]),
        defaults: variables([
            (CONVERSATIONS, &format!("{own}/conversations")),
            ("LITELLM_LOCAL_MODEL_COST_MAP", &"True"),
        ]),
        args: words(["--override-with-envs"]),
        files: vec![file("agent_settings.json", json!({"llm": llm})), file("mcp.json", mcp_servers(server))],
        mirrors: Some(own),
    }
}

fn variables<const N: usize>(all: [(&'static str, &dyn ToString); N]) -> Vec<(&'static str, String)> {
    all.map(|(name, value)| (name, value.to_string())).into()
}

fn words<const N: usize>(all: [&str; N]) -> Vec<String> {
    all.map(Into::into).into()
}

fn bearer(key: &str) -> Value {
    json!({"Authorization": format!("Bearer {key}")})
}

fn mcp_servers(keepwarm: Value) -> Value {
    json!({"mcpServers": {"keepwarm": keepwarm}})
}
