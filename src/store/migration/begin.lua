#!lua flags=allow-oom
-- Starts the migration by setting the new format version, after which an older release refuses to start. If a
-- front end has announced itself at or after the time `since`, this changes nothing and returns that front
-- end's description. Otherwise it returns nil.
local control, front_ends = KEYS[1], KEYS[2]
local format, since = ARGV[1], ARGV[2]

if tonumber(redis.call('HGET', control, 'format') or format) < tonumber(format) then
  local running = redis.call('ZRANGE', front_ends, since, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
  if running then
    return running
  end
  redis.call('DEL', front_ends)
  redis.call('HSET', control, 'format', format, 'migrating', 1)
end
return false
