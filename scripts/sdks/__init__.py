"""Uses keepwarm through the official SDKs. tests/e2e/mocked/sdks.rs plays the engine."""
