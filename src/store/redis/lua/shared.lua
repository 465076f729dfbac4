-- Stores a value if its revision is later than the stored one's, and returns the value that is then stored.
local key, revision, value = KEYS[1], ARGV[1], ARGV[2]
local LIFE = 30 * 86400
if tonumber(revision) > tonumber(redis.call('HGET', key, 'revision') or 0) then
  redis.call('HSET', key, 'revision', revision, 'value', value)
end
-- The life is extended once a day, so that a read is almost never a write to Redis's disk.
if redis.call('TTL', key) < LIFE - 86400 then
  redis.call('EXPIRE', key, LIFE)
end
return redis.call('HGET', key, 'value')
