-- Notes that a front end is running, and returns all that have said so lately.
local front_ends, SILENCE = KEYS[1], 5000
local now = milliseconds()
redis.call('ZADD', front_ends, now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', front_ends, '-inf', now - SILENCE)
redis.call('PEXPIRE', front_ends, SILENCE)
return redis.call('ZRANGE', front_ends, 0, -1)
