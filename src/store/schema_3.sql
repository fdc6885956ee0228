-- Seconds behind other requests, and seconds for a token at the engine's speed of that time.
ALTER TABLE turns ADD COLUMN queued REAL;
ALTER TABLE turns ADD COLUMN pace REAL;
-- The tokens by which it read less than on the bare engine, and why. Where it read more, there is no cause.
ALTER TABLE turns ADD COLUMN spared INTEGER;
ALTER TABLE turns ADD COLUMN spared_by TEXT;
ALTER TABLE turns ADD COLUMN error TEXT;
