-- Adds an entry to moderation's log, and returns the log's length.
local control, log = KEYS[1], KEYS[2]
if redis.call('HGET', control, 'format') ~= '2' then
  return false
end
redis.call('XADD', log, '*', 'c', ARGV[1])
return redis.call('XLEN', log)
