-- Stores a shard's incidents of one kind (refusals or removals), and keeps only the latest 128. ARGV is pairs
-- of a subject (a host and a slot number) and an incident, which replaces the subject's previous one.
local incidents, order = KEYS[1], KEYS[2]
local KEPT, LIFE = 128, 24 * 3600

local now = milliseconds()
for n = 1, #ARGV, 2 do
  redis.call('HSET', incidents, ARGV[n], ARGV[n + 1])
  redis.call('ZADD', order, now, ARGV[n])
end
for _, oldest in ipairs(redis.call('ZRANGE', order, 0, -KEPT - 1)) do
  redis.call('HDEL', incidents, oldest)
end
redis.call('ZREMRANGEBYRANK', order, 0, -KEPT - 1)
redis.call('EXPIRE', incidents, LIFE)
redis.call('EXPIRE', order, LIFE)
return 1
