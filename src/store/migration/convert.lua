#!lua flags=allow-oom
-- Overwrites each record in KEYS that is still in an old format, which means that its first byte is 0 or 32.
-- ARGV has two values for each key: the converted record and its TTL. The TTL restarts in full, because
-- servers could not send heartbeats during the upgrade.
for n, key in ipairs(KEYS) do
  local first = redis.call('GETRANGE', key, 0, 0)
  if first == '\0' or first == '\32' then
    redis.call('SET', key, ARGV[2 * n - 1], 'PX', ARGV[2 * n])
  end
end
return 1
