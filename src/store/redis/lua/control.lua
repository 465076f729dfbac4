-- Stores the format and the secret unless there are some, and returns what is stored.
local control = KEYS[1]
redis.call('HSETNX', control, 'format', ARGV[1])
redis.call('HSETNX', control, 'secret', ARGV[2])
return { milliseconds(), unpack(redis.call('HMGET', control, 'format', 'secret')) }
