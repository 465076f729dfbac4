-- Records that the calling front end is running, and returns the number of running front ends. A front end that
-- has not announced itself for 5 s is moved to the silent ones, of which the latest 32 are kept for an hour.
local front_ends, silent = KEYS[1], KEYS[2]
local SILENCE, MOST_SILENT, SILENT_LIFE = 5000, 32, 3600 * 1000
local now = milliseconds()
redis.call('ZADD', front_ends, now, ARGV[1])
-- The second argument is what the caller was before, if it has just found itself nearer or farther.
redis.call('ZREM', front_ends, ARGV[2])
redis.call('ZREM', silent, ARGV[1], ARGV[2])
local gone = redis.call('ZRANGE', front_ends, '-inf', now - SILENCE, 'BYSCORE', 'WITHSCORES')
for n = 1, #gone, 2 do
  redis.call('ZREM', front_ends, gone[n])
  redis.call('ZADD', silent, gone[n + 1], gone[n])
  redis.call('ZREMRANGEBYRANK', silent, 0, -MOST_SILENT - 1)
  redis.call('PEXPIRE', silent, SILENT_LIFE)
end
redis.call('ZREMRANGEBYSCORE', silent, '-inf', now - SILENT_LIFE)
redis.call('PEXPIRE', front_ends, SILENCE)
return redis.call('ZCARD', front_ends)
