-- Records that the calling front end is running, and removes front ends that have not announced themselves
-- for 5 s. Returns the number of running front ends.
local front_ends, SILENCE = KEYS[1], 5000
local now = milliseconds()
redis.call('ZADD', front_ends, now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', front_ends, '-inf', now - SILENCE)
redis.call('PEXPIRE', front_ends, SILENCE)
return redis.call('ZCARD', front_ends)
