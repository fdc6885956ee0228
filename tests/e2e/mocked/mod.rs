//! keepwarm in front of a mock, which it takes for a generic backend.

mod activity;
mod agent;
mod apis;
mod bad_input;
mod branch;
mod fleet;
mod guard;
mod history;
mod keep_alive;
mod keys;
mod mcp;
mod openapi;
mod outage;
mod overflow;
mod page;
mod relay;
mod remote;
mod routes;
mod sdks;
mod startup;
mod steady;
mod telemetry;
mod tenants;
mod tokenizer;
mod transfer;
mod warming;
