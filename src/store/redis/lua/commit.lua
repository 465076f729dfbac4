-- Switches the ledger's manifest, if the stored one is the one expected. KEYS are the control hash,
-- the chunks that the new manifest adds, and then those that it drops.
local control = KEYS[1]
local expected, fingerprint, manifest, added = unpack(ARGV)

local stored = redis.call('HGET', control, 'fingerprint') or ''
if stored ~= expected then
  return stored == fingerprint and 1 or 0
end
for n = 2, added + 1 do
  if redis.call('EXISTS', KEYS[n]) == 0 then
    return 0
  end
end
for n = 2, #KEYS do
  redis.call(n <= added + 1 and 'PERSIST' or 'UNLINK', KEYS[n])
end
redis.call('HSET', control, 'fingerprint', fingerprint, 'manifest', manifest)
return 1
