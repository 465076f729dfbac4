-- Stores the caller's format number and secret in the control hash, unless it has them already. Returns
-- Redis's time, and the format and secret that are stored.
local control = KEYS[1]
redis.call('HSETNX', control, 'format', ARGV[1])
redis.call('HSETNX', control, 'secret', ARGV[2])
return { milliseconds(), unpack(redis.call('HMGET', control, 'format', 'secret')) }
