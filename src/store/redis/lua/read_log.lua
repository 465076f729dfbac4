-- Reads moderation's log from after a position, or from its start if that position has gone.
local control, log = KEYS[1], KEYS[2]
local position, count = ARGV[1], tonumber(ARGV[2])

local format, fingerprint = unpack(redis.call('HMGET', control, 'format', 'fingerprint'))
format, fingerprint = tonumber(format) or 1, fingerprint or ''
if format ~= 2 then
  return { format, fingerprint, 0, false, {} }
end

local found = position ~= '' and redis.call('XRANGE', log, position, '+', 'COUNT', count + 1) or {}
local follows = found[1] and found[1][1] == position
if follows then
  table.remove(found, 1)
else
  -- An evicted log begins again, so that every reader has a position in it.
  if not newest_id(log) then
    redis.call('XADD', log, '*', 'c', '')
  end
  found = redis.call('XRANGE', log, '-', '+', 'COUNT', count)
end
local entries = {}
for n, entry in ipairs(found) do
  position, entries[n] = entry[1], entry[2][2]
end
return { format, fingerprint, follows and 1 or 0, position, entries }
