-- Switches the ledger's manifest, if Redis is as the caller last read it. After the first three,
-- KEYS are the chunks that the new manifest adds, and then those that it drops.
local control, log, front_ends = KEYS[1], KEYS[2], KEYS[3]
local expected, position, format, fingerprint, manifest, added, entries_left, has_news = unpack(ARGV)
-- A front end may be reading the dropped chunks.
local LINGERING = 10000

local stored = redis.call('HGET', control, 'fingerprint') or ''
if stored ~= expected then
  return stored == fingerprint and 1 or 0
end
local stored_format = tonumber(redis.call('HGET', control, 'format')) or 1
local since = position ~= '' and redis.call('XRANGE', log, position, '+')
if stored_format > tonumber(format)
  or (stored_format < tonumber(format) and has_old_front_end(front_ends))
  or (since and not (since[1] and since[1][1] == position)) then
  return 0
end
for n = 4, added + 3 do
  if redis.call('EXISTS', KEYS[n]) == 0 then
    return 0
  end
end

for n = 4, #KEYS do
  if n <= added + 3 then
    redis.call('PERSIST', KEYS[n])
  else
    redis.call('PEXPIRE', KEYS[n], LINGERING)
  end
end
redis.call('HSET', control, 'format', format, 'fingerprint', fingerprint, 'manifest', manifest)
if since then
  redis.call('XTRIM', log, 'MAXLEN', #since + entries_left)
end
if has_news == '1' then
  redis.call('XADD', log, '*', 'c', '')
end
return 1
