-- Notes that a front end is running, and forgets those that have not said so lately.
local front_ends, SILENCE = KEYS[1], 5000
local now = milliseconds()
redis.call('ZADD', front_ends, now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', front_ends, '-inf', now - SILENCE)
redis.call('PEXPIRE', front_ends, SILENCE)
return has_old_front_end(front_ends) and 1 or 0
