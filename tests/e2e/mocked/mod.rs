//! keepwarm in front of a mock, which it takes for a generic backend.

mod bad_input;
mod guard;
mod history;
mod keys;
mod outage;
mod relay;
mod routes;
mod startup;
mod telemetry;
