//! keepwarm in front of a mock, which it takes for a generic backend.

mod relay;
